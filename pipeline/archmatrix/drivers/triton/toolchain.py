"""Chooses the Triton for a build: the installed one, or one that the matrix names and we fetch."""

from __future__ import annotations

import dataclasses
import importlib.util
import os
import re
import shutil
import sys
from dataclasses import dataclass

from packaging.utils import parse_wheel_filename

from archmatrix.matrix.objects import OLDEST_TRITON, Matrix
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.system import files
from archmatrix.toolchain import parts, store
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.solver import Solver

_LINKER = Part(
    name="lld", description="the linker that Triton needs before 3.5", conda=("lld==20.1.8",)
)
_LINKER_PROGRAM = "bin/ld.lld"
_LINKS_BY_ITSELF = "3.5"


@dataclass(frozen=True, kw_only=True)
class Triton(Toolchain):
    """One release of Triton, which brings its own compilers. Its `root` is its package's folder."""

    name: str = "triton"
    compiler: str = sys.executable
    version: str
    from_index: bool
    linker: str = ""

    @property
    def is_fetched(self) -> bool:
        return self.from_index


def for_backend(matrix: Matrix, backend: Backend) -> Triton:
    """Return the Triton to compile with, fetching it where need be."""
    solver = Solver.for_matrix(matrix)
    triton = _named(matrix.triton.version, solver) if matrix.triton.version else installed()
    if not triton:
        raise MachineError(
            "Triton is not installed",
            'Install it, or name one to fetch: `triton: {version: "3.7"}`.',
        )
    _check_floors(backend, triton)
    if _needs_linker(backend, triton.version):
        return dataclasses.replace(triton, linker=_linker(solver))
    return triton


def installed() -> Triton | None:
    spec = importlib.util.find_spec("triton")
    if not spec or not spec.origin:
        return None
    return _read(os.path.dirname(spec.origin), from_index=False)


def parts_to_lock(matrix: Matrix, backend: Backend) -> list[Part]:
    wanted = []
    version = matrix.triton.version
    if version:
        wanted.append(_part(version))
    elif triton := installed():
        version = triton.version
    if version and _needs_linker(backend, version):
        wanted.append(_LINKER)
    return wanted


def _read(folder: str, *, from_index: bool) -> Triton | None:
    text = files.read_text(f"{folder}/__init__.py")
    found = re.search(r"""^__version__ = ['"]([\d.]+)""", text, re.M)
    return Triton(version=found[1], root=folder, from_index=from_index) if found else None


def _named(version: str, solver: Solver) -> Triton | None:
    """Return the release that the matrix names: the installed one, or else a fetched one."""
    part = _part(version)
    if solver.lock:
        wheel = solver.packages(part)[0]
        _, locked_version, _, _ = parse_wheel_filename(wheel.file)
        version = locked_version.public
    triton = installed()
    if triton and versions.meets(triton.version, f"=={version}"):
        return triton
    folder = store.fetch(part, part.for_this_python(solver.packages(part)), "triton")
    return _read(str(folder / "triton"), from_index=True)


def _part(version: str) -> Part:
    requirement = parts.requirement("triton", version)
    return Part(name=f"triton {version}", wheel=requirement, machine=os.uname().machine)


def _check_floors(backend: Backend, triton: Triton) -> None:
    floors = {
        "archmatrix": OLDEST_TRITON,
        f"backends.{backend.name}.floors.triton": backend.floors.get("triton", ""),
    }
    for who, floor in floors.items():
        if not versions.meets(triton.version, floor):
            message = f"{who} needs Triton {versions.spell(floor)}, found {triton.version}"
            raise MachineError(message, "Name another under triton.version.")


def _needs_linker(backend: Backend, version: str) -> bool:
    assert backend.triton
    return backend.triton.backend == "hip" and not versions.meets(version, _LINKS_BY_ITSELF)


def _linker(solver: Solver) -> str:
    if not solver.lock and (found := shutil.which("ld.lld")):
        return found
    folder = store.fetch(_LINKER, solver.packages(_LINKER), _LINKER_PROGRAM)
    return str(folder / _LINKER_PROGRAM)
