"""Runs Nox with the given arguments, and writes the seconds of a build's phases to phases.json."""

from __future__ import annotations

import importlib
import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from nox.__main__ import main

seconds: defaultdict[str, float] = defaultdict(float)


def add_up(owner: object, name: str, phase: str) -> None:
    """Count the time in a function towards a phase."""
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        seconds[phase] += time.perf_counter() - started
        return result

    setattr(owner, name, timed)


def load_archmatrix() -> None:
    started = time.perf_counter()
    importlib.import_module("archmatrix.sessions")
    from archmatrix.system import garbage

    garbage.collect_seldom()  # as `register` does
    for name in ("cli.build", "builder.build"):
        importlib.import_module(f"archmatrix.{name}")
    seconds["imports"] = time.perf_counter() - started

    from archmatrix.builder.shares import Shares
    from archmatrix.drivers.cmake import compiling

    add_up(compiling, "_run_ninja", "ninja")
    add_up(Shares, "check", "audit")


if __name__ == "__main__":
    load_archmatrix()
    try:
        main()
    finally:
        Path("phases.json").write_text(json.dumps(seconds))
