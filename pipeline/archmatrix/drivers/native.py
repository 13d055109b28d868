"""What the drivers share that compile with a backend's own toolchain."""

from __future__ import annotations

from archmatrix.drivers.base import Driver
from archmatrix.engine.artifact import checks
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job, Tools
from archmatrix.engine.workspace import Workspace
from archmatrix.frameworks import known as frameworks
from archmatrix.matrix.units import Unit
from archmatrix.toolchain import choose
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.solver import Solver


class NativeDriver(Driver):
    def prepare(self, workspace: Workspace) -> Tools:
        framework = frameworks.for_build(self.matrix, self.build)
        toolchain = workspace.toolchain or choose.for_build(
            self.matrix,
            self.build,
            constrain=framework.constrain,
            named=workspace.options.toolchain,
            may_fetch=workspace.options.may_fetch,
        )
        return Tools(toolchain, framework.prepare(toolchain))

    def check(
        self,
        job: Job,
        kernels: list[Unit],
        compiled: Compiled,
        contents: Contents,
        result: AuditResult,
    ) -> None:
        checks.check_linked_code(job, kernels, compiled, contents, result)

    def parts_to_lock(self, lock: Lock | None) -> list[Part]:
        build = self.build
        if build.settings.variables.get(f"CMAKE_{build.backend.language}_COMPILER"):
            return []
        framework = frameworks.for_build(self.matrix, build, Solver(lock))
        needs = framework.constrain(Needs.of_build(self.matrix, build))
        parts = []
        if recipe := needs.best_recipe(lock):
            parts += needs.parts_to_build(recipe)
            parts += needs.parts_to_run(recipe)
        if host_gcc := needs.host_gcc():
            part, _ = host_gcc
            parts.append(part)
        return parts
