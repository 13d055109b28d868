"""What a probe finds, and what it has to work with."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...model.errors import UsageError

if TYPE_CHECKING:
    from ...system.process import Result

DEFAULT_TIMEOUT = 5.0


class Device(NamedTuple):
    name: str
    target: str | None
    modes: str = ""
    """Features that are on or off for this device, spelt as they follow a target: `:xnack-`."""
    uuid: str = ""
    real_target: str | None = None
    """Set where the environment makes the device pass for another."""

    @property
    def exact(self) -> str | None:
        return self.target and self.target + self.modes


class Findings(NamedTuple):
    devices: tuple[Device, ...] = ()
    problems: tuple[str, ...] = ()
    driver: str | None = None
    runtime: str | None = None
    """The newest toolkit release that the driver supports, where it says."""
    broken: bool = False
    """There is hardware, and its driver does not work."""
    is_final: bool = False
    """The driver or the kernel itself has answered, so a tool could only add advice."""


def timeout(configured: float | None = None) -> float:
    text = os.environ.get("ARCHMATRIX_PROBE_TIMEOUT")
    if not text:
        return configured or DEFAULT_TIMEOUT
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise UsageError(
            f"ARCHMATRIX_PROBE_TIMEOUT is '{text}'", "Set it to a number of seconds, such as 5."
        )
    return float(text)


class Machine(NamedTuple):
    """Runs programs and reads files for one detection, within its time limit."""

    env: Mapping[str, str]
    seconds: float = DEFAULT_TIMEOUT
    cwd: Path | None = None
    deadline: float = math.inf
    """When the whole detection must be over, by `time.monotonic`."""

    @property
    def seconds_left(self) -> float:
        return min(self.seconds, round(max(self.deadline - time.monotonic(), 0.1), 1))

    def find(self, program: str, folders: Sequence[str] = ()) -> str | None:
        """Return a program's path, or None.

        An unexecutable file counts as found: that is a fault to report, and absence is not.
        """
        import shutil  # here, to keep `load` quick

        if "/" in program:
            path = os.path.join(self.cwd or "", program)
            return path if os.path.isfile(path) else None
        search = os.pathsep.join(
            [self.env.get("PATH", os.defpath), *filter(None, map(self.expand, folders))]
        )
        return shutil.which(program, path=search) or shutil.which(program, os.F_OK, search)

    def run(self, command: Sequence[str]) -> Result:
        from ...system import (
            process,
        )  # with subprocess, which would slow every `load` that runs no tool

        return process.run(
            command, env=self.env, cwd=self.cwd, timeout=self.seconds_left, limit=4 << 20
        )

    def expand(self, path: str) -> str | None:
        """Return the path with a leading `$NAME` replaced from the environment, or None where that is not set."""
        if not path.startswith("$"):
            return os.path.expanduser(path)
        name, slash, rest = path[1:].partition("/")
        return self.env[name] + slash + rest if self.env.get(name) else None


def json_in(text: str) -> Any:
    """Return the first JSON value that starts a line, since tools print warnings before it. None if there is none."""
    start = 0
    for line in text.splitlines(keepends=True)[:50]:
        if line.lstrip().startswith(("[", "{")):
            try:
                return json.JSONDecoder().raw_decode(text[start:].lstrip())[0]
            except (ValueError, RecursionError):
                pass
        start += len(line)
    return None
