"""Chooses the Triton for a build: the installed one, or the one that the matrix names, fetched into the user cache."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from archmatrix.matrix.objects import OLDEST_TRITON, Matrix
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.system import files
from archmatrix.toolchain import parts, store
from archmatrix.toolchain.parts import Package, Part

_LINKER = Part("lld", "the linker that Triton needs before 3.5", conda=("lld==20.1.8",))
_LINKS_BY_ITSELF = "3.5"
Solver = Callable[[Part], list[Package]]


class Triton(NamedTuple):
    version: str
    folder: str
    """That of its package."""
    fetched: bool
    linker: str = ""

    def __str__(self) -> str:
        return f"triton {self.version}"


def _read(folder: str, *, fetched: bool) -> Triton | None:
    found = re.search(
        r"""^__version__ = ['"]([\d.]+)""", files.read_text(f"{folder}/__init__.py"), re.M
    )
    return Triton(found[1], folder, fetched) if found else None


def installed() -> Triton | None:
    spec = importlib.util.find_spec("triton")
    return _read(os.path.dirname(spec.origin), fetched=False) if spec and spec.origin else None


def _part(version: str) -> Part:
    return Part(
        f"triton {version}", wheel=parts.requirement("triton", version), machine=os.uname().machine
    )


def _needs_linker(backend: Backend, version: str) -> bool:
    is_for_amd = backend.triton is not None and backend.triton.backend == "hip"
    return is_for_amd and not versions.meets(version, _LINKS_BY_ITSELF)


def parts_to_lock(matrix: Matrix, backend: Backend) -> list[Part]:
    named, here = matrix.triton.version, installed()
    version = named or (here and here.version)
    return [
        *([_part(named)] if named else []),
        *([_LINKER] if version and _needs_linker(backend, version) else []),
    ]


def for_backend(matrix: Matrix, backend: Backend, solve: Solver, *, is_locked: bool) -> Triton:
    """Return the Triton to compile with, fetching it where need be."""
    named, triton = matrix.triton.version, installed()
    if named:
        part = _part(named)
        wanted = parse_wheel_filename(solve(part)[0].file)[1].public if is_locked else named
        if not triton or not versions.meets(triton.version, f"=={wanted}"):
            triton = _read(
                str(store.fetch(part, part.for_this_python(solve(part)), "triton") / "triton"),
                fetched=True,
            )
    if not triton:
        raise MachineError(
            "Triton is not installed",
            'Install it, or name one to fetch: `triton: {version: "3.7"}`.',
        )
    floors = {
        "archmatrix": OLDEST_TRITON,
        f"backends.{backend.name}.floors.triton": backend.floors.get("triton", ""),
    }
    for key, floor in floors.items():
        if not versions.meets(triton.version, floor):
            message = f"{key} needs Triton {versions.spell(floor)}, found {triton.version}"
            raise MachineError(message, "Name another under triton.version.")
    if not _needs_linker(backend, triton.version):
        return triton
    found = None if is_locked else shutil.which("ld.lld")
    return triton._replace(
        linker=found or str(store.fetch(_LINKER, solve(_LINKER), "bin/ld.lld") / "bin/ld.lld")
    )


def chip_facts(backend: Backend, chip: str) -> dict[str, int]:
    """Return a chip's limits and sizes. Of the patterns that match it, a later one wins."""
    facts: dict[str, int] = {}
    chips = backend.triton.chips if backend.triton else {}
    for pattern, given in chips.items():
        if backend.scheme.matches(pattern, chip):
            facts |= given
    return facts
