"""The drivers, and which of them compiles what."""

from __future__ import annotations

from archmatrix.drivers.base import Driver, Floor
from archmatrix.drivers.cmake.driver import CMakeDriver
from archmatrix.drivers.command import CommandDriver
from archmatrix.drivers.toolkit_floor import ToolkitFloor
from archmatrix.drivers.triton.driver import TritonDriver
from archmatrix.drivers.triton.floor import TritonFloor
from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.units import Unit
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import possible_units

DRIVERS: list[type[Driver]] = [CMakeDriver, CommandDriver, TritonDriver]
FLOORS: dict[str, type[Floor]] = {kind.key: kind for kind in (ToolkitFloor, TritonFloor)}


def name_for(backend: Backend, unit: Unit) -> str:
    """Return the name of the driver that compiles a unit."""
    for kind in DRIVERS:
        if kind.claims(unit):
            return kind.name
    return backend.driver


def for_build(matrix: Matrix, build: Build) -> list[Driver]:
    """Return the drivers that a build needs, whatever its toolkit. The backend's own is first."""
    backend = build.backend
    needed = {name_for(backend, unit) for unit in possible_units(matrix, build)}
    if not needed or sources.has_own_project(matrix, backend):
        needed.add(backend.driver)
    kinds = [kind for kind in DRIVERS if kind.name in needed]
    kinds.sort(key=lambda kind: kind.name != backend.driver)
    return [kind(matrix, build) for kind in kinds]
