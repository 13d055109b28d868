"""What the engine asks of a driver. A driver is a module with these two functions."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.engine.workspace import Workspace
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection


class Driver(Protocol):
    def check_machine(self, workspace: Workspace, build: Build) -> None:
        """Raise MachineError where the driver's own tools can't do the build. Runs before a toolchain is fetched."""

    def compile_units(
        self, job: Job, selection: Selection, prefixes: list[Path], staging: Path
    ) -> Compiled:
        """Compile the selected units into the folder `staging`. `prefixes` hold the installed dependencies.

        Under --configure-only, it only writes compile_commands.json.
        """
