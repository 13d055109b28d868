"""Proves `floors.triton`."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from archmatrix.drivers.base import Floor
from archmatrix.drivers.triton import toolchain
from archmatrix.drivers.triton.runs import Runner
from archmatrix.drivers.triton.toolchain import Triton
from archmatrix.engine.job import Job, Tools
from archmatrix.engine.workspace import Workspace
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import possible_units
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part


class TritonFloor(Floor):
    """Its matrix has only the Triton kernels, and names the floor's own version."""

    key = "triton"

    def oldest_toolchain(self) -> Triton:
        return toolchain.for_backend(self.matrix, self.backend)

    def obstacle(self, workspace: Workspace, build: Build, log: Path) -> str | None:
        if not possible_units(self.matrix, build):
            return "it has no Triton kernel"
        triton = workspace.toolchain
        assert isinstance(triton, Triton)
        job = Job.create(workspace, build, log, Tools(triton))
        job.options = dataclasses.replace(job.options, quiet=True)
        runner = Runner(job, triton)
        reasons = []
        for target in build.targets:
            if reason := runner.why_unknown(self.backend.scheme.chip(target)):
                reasons.append(reason)
        return "; ".join(reasons) or None

    def parts_to_lock(self, lock: Lock | None) -> list[Part]:
        return toolchain.parts_to_lock(self.matrix, self.backend)
