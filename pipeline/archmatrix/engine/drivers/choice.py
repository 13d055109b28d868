"""Chooses the driver for each kernel, and has each driver compile its share of a build."""

from __future__ import annotations

from pathlib import Path

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.drivers import command
from archmatrix.engine.drivers.cmake import dependencies
from archmatrix.engine.drivers.cmake import driver as cmake
from archmatrix.engine.drivers.protocol import Driver
from archmatrix.engine.job import Job
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sources import has_own_project
from archmatrix.model.spec import Backend
from archmatrix.plan.selection import Selection

DRIVERS: dict[str, Driver] = {"cmake": cmake, "command": command}


def drivers_for(matrix: Matrix, backend: Backend) -> list[Driver]:
    """Return the drivers that the backend's kernels and its own CMake project need."""
    own = ["cmake"] if has_own_project(matrix, backend) else []
    names = [*own, *(unit.driver(backend) for unit in matrix.units(backend))]
    return [DRIVERS[name] for name in dict.fromkeys(names)]


def compile_all(job: Job, selection: Selection, staging: Path) -> Compiled:
    """Install the dependencies, then compile every selected unit into `staging`."""
    prefixes, compiled = dependencies.install_all(job)
    for driver in drivers_for(job.matrix, job.backend):
        units = [unit for unit in selection.units if DRIVERS[unit.driver(job.backend)] is driver]
        compiled.add(driver.compile_units(job, selection._replace(units=units), prefixes, staging))
    return compiled
