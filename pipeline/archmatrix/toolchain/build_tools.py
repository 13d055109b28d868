"""The programs that drive a build: our dependencies' own, without pip's scripts in front."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from pathlib import Path

from archmatrix.model.errors import MachineError
from archmatrix.system import files, process

_REMEDY = "Install archmatrix again, with its dependencies."


@functools.cache
def cmake(program: str = "cmake") -> str:
    spec = importlib.util.find_spec("cmake")
    if spec and spec.origin:
        path = Path(spec.origin).parent / "data" / "bin" / program
        if path.exists():
            return str(path)
    raise MachineError("the Python package cmake is not installed", _REMEDY)


@functools.cache
def cmake_version() -> str:
    return process.run([cmake(), "--version"]).stdout.split()[2]


@functools.cache
def python() -> str:
    """Return this interpreter's path.

    It is the same whether that was started as python or as python3, so commands stay the same.
    """
    plain = os.path.join(os.path.dirname(sys.executable), "python")
    return plain if os.path.realpath(plain) == os.path.realpath(sys.executable) else sys.executable


@functools.cache
def program(name: str) -> str:
    """Return the path of the program that our dependency of the same name installs."""
    in_environment = os.path.join(sys.prefix, "bin", name)
    # Under pip's isolation, our dependencies lie elsewhere than this Python's own packages.
    is_ours = sys.prefix != sys.base_prefix and files.within(cmake(), sys.prefix)
    if is_ours and os.path.exists(in_environment):
        return in_environment
    from importlib import metadata  # slow to import, and not needed in a virtual environment

    for distribution in metadata.distributions(name=name):
        for file in distribution.files or ():
            if file.name == name and os.path.isfile(file.locate()):
                return os.path.normpath(file.locate())
    raise MachineError(f"the Python package {name} has lost its program", _REMEDY)


def ninja() -> str:
    return program("ninja")
