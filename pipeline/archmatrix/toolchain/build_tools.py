"""The programs that drive a build: those of our own dependencies, without pip's scripts in front."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from pathlib import Path

from archmatrix.model.errors import MachineError
from archmatrix.system import process

_REMEDY = "Install archmatrix again, with its dependencies."


@functools.cache
def cmake(program: str = "cmake") -> str:
    spec = importlib.util.find_spec("cmake")
    if (
        not spec
        or not spec.origin
        or not (path := Path(spec.origin).parent / "data" / "bin" / program).exists()
    ):
        raise MachineError("the Python package cmake is not installed", _REMEDY)
    return str(path)


@functools.cache
def cmake_version() -> str:
    return process.run([cmake(), "--version"]).stdout.split()[2]


@functools.cache
def python() -> str:
    """Return one name for this interpreter, started as python or as python3, so that commands stay the same."""
    plain = os.path.join(os.path.dirname(sys.executable), "python")
    return plain if os.path.realpath(plain) == os.path.realpath(sys.executable) else sys.executable


@functools.cache
def program(name: str) -> str:
    """Return the path of the program that our dependency of the same name installs."""
    if sys.prefix != sys.base_prefix and os.path.exists(
        path := os.path.join(sys.prefix, "bin", name)
    ):
        return path
    from importlib import metadata  # slow to import, and not needed in a virtual environment

    listed = (
        file
        for each in metadata.distributions(name=name)
        for file in each.files or ()
        if file.name == name
    )
    if not (
        found := next(
            (str(file.locate()) for file in listed if os.path.isfile(file.locate())), None
        )
    ):
        raise MachineError(f"the Python package {name} has lost its program", _REMEDY)
    return os.path.normpath(found)


def ninja() -> str:
    return program("ninja")
