"""Chooses the driver for each kernel, and has each driver compile its share of a build."""

from __future__ import annotations

from pathlib import Path

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.drivers import command
from archmatrix.engine.drivers.cmake import dependencies
from archmatrix.engine.drivers.cmake import driver as cmake
from archmatrix.engine.drivers.protocol import Driver
from archmatrix.engine.drivers.triton import driver as triton
from archmatrix.engine.job import Job
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection, drivers

DRIVERS: dict[str, Driver] = {"cmake": cmake, "command": command, "triton": triton}


def drivers_for(matrix: Matrix, build: Build) -> list[Driver]:
    return [DRIVERS[name] for name in drivers(matrix, build)]


def compile_all(job: Job, selection: Selection, staging: Path) -> Compiled:
    """Install the dependencies, then compile every selected unit into `staging`."""
    prefixes, compiled = dependencies.install_all(job) if job.is_native else ([], Compiled())
    for name in drivers(job.matrix, job.build):
        units = [
            unit
            for unit in selection.units
            if ("triton" if unit.triton else job.backend.driver) == name
        ]
        left_out = [
            entry
            for entry in selection.left_out
            if ("triton" if entry.unit.triton else job.backend.driver) == name
        ]
        if units or (name == "cmake" and job.own_project):
            compiled.add(
                DRIVERS[name].compile_units(job, Selection(units, left_out), prefixes, staging)
            )
    return compiled
