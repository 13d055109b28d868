"""The Pythons of `python.versions`: the one that is running, or else a fetched one."""

from __future__ import annotations

import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.runtime import torch_builds
from archmatrix.toolchain import build_tools, store
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.solver import Solver

_PROGRAM = "bin/python"


@dataclass(frozen=True, kw_only=True)
class Python:
    program: str
    abi: str
    """As wheels spell it, such as cp312 or cp313t."""
    include_dirs: tuple[str, ...]

    @property
    def is_running(self) -> bool:
        return self.abi == torch_builds.python_abi()


def running() -> Python:
    folders = (sysconfig.get_path("include"), sysconfig.get_path("platinclude"))
    return Python(
        program=build_tools.python(),
        abi=torch_builds.python_abi(),
        include_dirs=tuple(dict.fromkeys(folders)),
    )


def get(matrix: Matrix, version: str | None) -> Python:
    """Return the Python of this version, fetching it if need be. With none, it is this one."""
    if not version or versions.python_abi(version) == torch_builds.python_abi():
        return running()
    part = _part(version)
    root = store.fetch(part, Solver.for_matrix(matrix).packages(part), _PROGRAM)
    return Python(
        program=str(root / _PROGRAM),
        abi=versions.python_abi(version),
        include_dirs=(str(root / "include" / f"python{version}"),),
    )


def parts_of(matrix: Matrix) -> list[Part]:
    """Return the part of each listed Python. A lock has all, as it may be used under any."""
    return [_part(version) for version in matrix.python.versions]


def _part(version: str) -> Part:
    series = version.removesuffix("t")
    packages = (f"python {series}.*", f"python_abi {series}.* *_{versions.python_abi(version)}")
    return Part(f"Python {version}", conda=packages)


def headers(python: Python) -> dict[str, Path]:
    """Return its headers, by the names under which sources include them."""
    found = {}
    for folder in python.include_dirs:
        for path in Path(folder).rglob("*.h"):
            found[os.path.relpath(path, folder)] = path
    return found
