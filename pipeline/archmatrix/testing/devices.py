"""Finds the devices for a test just as `load` would in the test's own process.

Where that means asking the driver, a child process with the test's environment runs this module.
Unlike `load`, it can afford to start the driver, and so notices one that will not start.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from archmatrix.model.data import frozen
from archmatrix.model.spec import Backend
from archmatrix.runtime import fitness
from archmatrix.runtime.probe.findings import Device, Findings, json_in
from archmatrix.system import files, process


def look(backend: Backend, seconds: float | None, cwd: Path, env: Mapping[str, str]) -> Findings:
    if not backend.runtime.detect:
        return fitness.look(backend, seconds=seconds, cwd=cwd, env=env)
    request = files.to_json([backend.name, backend.for_loading(), seconds])
    result = process.run([sys.executable, "-m", __name__, request], env=env, cwd=cwd)
    answer = json_in(result.stdout)
    if not answer:
        problem = f"the process that asks the driver {result.describe()}"
        return Findings(problems=(problem,), broken=True)
    listed, problems, *others = answer
    devices = tuple(Device(*fields) for fields in listed)
    return Findings(devices, tuple(problems), *others)


def _main(request: str) -> None:
    name, definition, seconds = json.loads(request)
    backend = Backend.parse(name, frozen(definition))
    found = fitness.look(backend, seconds=seconds, cwd=Path.cwd(), may_start_driver=True)
    print(json.dumps(found))


if __name__ == "__main__":
    _main(sys.argv[1])
