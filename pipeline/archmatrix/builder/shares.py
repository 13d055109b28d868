"""Gives each driver its share of a build's kernels."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from archmatrix.drivers import known
from archmatrix.drivers.base import Driver
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job, Tools
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.units import Unit
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console


class Shares:
    """The drivers of one build, and the job in which they all work."""

    def __init__(self, workspace: Workspace, build: Build, log: Path) -> None:
        """Have each driver choose or fetch its tools. Those of the first are the job's."""
        self._drivers = known.for_build(workspace.matrix, build)
        first, *others = self._drivers
        # The others go ahead, since they fail quickly where the first may download for minutes.
        other_tools = [driver.prepare(workspace) for driver in others]
        tools = first.prepare(workspace)
        if not workspace.options.quiet:
            console.say(f"{build.id}: building with {_in_words(tools, other_tools)}")
        advisers = [driver.advice for driver in self._drivers]
        self.job = Job.create(workspace, build, log, tools, advisers)

    def compile(self, selection: Selection, staging: Path) -> Compiled:
        compiled = Compiled()
        for driver, share in self._divide(selection):
            compiled.add(driver.compile(self.job, share, staging))
        return compiled

    def check(self, selection: Selection, compiled: Compiled, contents: Contents) -> AuditResult:
        """Read back what will be shipped. Raises BuildError for a fault."""
        self.job.show("auditing")
        result = AuditResult(enforced=self.job.audit_mode != "none")
        for driver, share in self._divide(selection):
            driver.check(self.job, share.kernels, compiled, contents, result)
        if not result.enforced:
            result.unverified = ["the matrix says `audit: none`"]
        return result

    def describe(self, selection: Selection, manifest: Manifest) -> None:
        for driver, _ in self._divide(selection):
            driver.describe(manifest)

    def _divide(self, selection: Selection) -> list[tuple[Driver, Selection]]:
        """Return each driver that has work to do, with its share."""
        shares = []
        for driver in self._drivers:
            units = [unit for unit in selection.units if self._is_for(driver, unit)]
            left_out = [each for each in selection.left_out if self._is_for(driver, each.unit)]
            builds_own_project = self.job.own_project and driver.name == self.job.backend.driver
            if units or builds_own_project:
                shares.append(
                    (driver, dataclasses.replace(selection, units=units, left_out=left_out))
                )
        return shares

    def _is_for(self, driver: Driver, unit: Unit) -> bool:
        return known.name_for(self.job.backend, unit) == driver.name


def _in_words(tools: Tools, others: list[Tools]) -> str:
    text = f"{tools.toolchain} ({tools.toolchain.origin})"
    for other in others:
        text += f" and {other.toolchain}"
    if tools.sdk.description:
        text += f", against {tools.sdk.description}"
    return text
