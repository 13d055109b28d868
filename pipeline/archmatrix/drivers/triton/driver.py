"""The driver for Triton kernels. Each one's function runs in a child process, once per chip."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archmatrix.drivers.base import Driver
from archmatrix.drivers.triton import checks, runs, toolchain
from archmatrix.drivers.triton.checks import Specialisation
from archmatrix.drivers.triton.child.protocol import Result
from archmatrix.drivers.triton.runs import Runner
from archmatrix.drivers.triton.toolchain import Triton
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job, Tools
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.units import Unit
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.plan.selection import Selection
from archmatrix.runtime.manifest import Manifest, MisfitEntry, TritonEntry
from archmatrix.system import threads
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part


@dataclass(frozen=True)
class _Launch:
    """One run of a kernel's function, as if on one chip."""

    unit: Unit
    chip: str


class TritonDriver(Driver):
    name = "triton"

    # What the last `compile` made:
    _specialisations: list[Specialisation]
    _entry: TritonEntry

    @classmethod
    def claims(cls, unit: Unit) -> bool:
        return bool(unit.triton)

    @cached_property
    def triton(self) -> Triton:
        return toolchain.for_backend(self.matrix, self.build.backend)

    def prepare(self, workspace: Workspace) -> Tools:
        return Tools(self.triton)

    def compile(self, job: Job, selection: Selection, staging: Path) -> Compiled:
        compiled = Compiled()
        if job.options.configure_only:
            return compiled
        runner = Runner(job, self.triton)
        launches = _launches(job, selection.units)
        results = threads.each(lambda launch: _run(runner, launch), launches, job.budget.jobs)

        self._specialisations = []
        misfits = []
        caught = []
        for launch, result in zip(launches, results, strict=True):
            self._specialisations += _copy_binaries(runner, launch, result, staging)
            misfits += _misfits(launch, result)
            caught += _caught(job, launch, result)
            compiled.add(Compiled(inputs=runs.inputs_of(result)))
        compiled.roles = {each.path: "triton" for each in self._specialisations}
        self._entry = TritonEntry(
            version=self.triton.version,
            kernels=[unit.name for unit in selection.kernels],
            misfits=misfits,
            unreached=_unreached(job, results),
        )
        if caught:
            self._entry["caught"] = caught
        return compiled

    def check(
        self,
        job: Job,
        kernels: list[Unit],
        compiled: Compiled,
        contents: Contents,
        result: AuditResult,
    ) -> None:
        checks.check(job.backend, kernels, self._specialisations, contents.folder, result)

    def describe(self, manifest: Manifest) -> None:
        manifest["triton"] = self._entry

    def parts_to_lock(self, lock: Lock | None) -> list[Part]:
        return toolchain.parts_to_lock(self.matrix, self.build.backend)


def _launches(job: Job, units: list[Unit]) -> list[_Launch]:
    launches = []
    for unit in units:
        chips = [job.backend.scheme.chip(target) for target in unit.targets or ()]
        launches += [_Launch(unit, chip) for chip in dict.fromkeys(chips)]
    return launches


def _run(runner: Runner, launch: _Launch) -> Result:
    job, unit = runner.job, launch.unit
    path, _, function = unit.triton.rpartition(":")
    file = os.path.normpath(job.matrix.source(job.backend) / path)
    try:
        result = runner.run(unit.name, file, function, launch.chip)
    except BuildError:
        if reason := runner.why_unknown(launch.chip):
            raise MachineError(reason, "Name a later one under triton.version.") from None
        raise
    if not result["compiled"]:
        message = f"kernel {unit.name}: {unit.triton} launched no Triton kernel on {launch.chip}"
        for each in _misfits(launch, result) + _caught(job, launch, result):
            message += f"\n    it caught the failure of {each['specialisation']}: {each['reason']}"
        raise BuildError(
            message,
            "It must call the kernels as their users do. "
            "Look for a branch that takes another path, as for a CPU.",
        )
    return result


def _copy_binaries(
    runner: Runner, launch: _Launch, result: Result, staging: Path
) -> list[Specialisation]:
    """Copy one run's binaries into the artifact, and return what they are."""
    folder = f"triton/{launch.unit.name}/{launch.chip}"
    (staging / folder).mkdir(parents=True, exist_ok=True)
    copied = []
    for entry in result["compiled"]:
        path = f"{folder}/{os.path.basename(entry['binary'])}"
        shutil.copyfile(entry["binary"], staging / path)
        specialisation = Specialisation(
            kernel=launch.unit.name,
            chip=launch.chip,
            path=path,
            about=entry["about"],
            shared_bytes=entry["shared_bytes"],
            spills=runner.spills(entry),
        )
        copied.append(specialisation)
    return copied


def _misfits(launch: _Launch, result: Result) -> list[MisfitEntry]:
    kernel, chip = launch.unit.name, launch.chip
    return [
        MisfitEntry(kernel=kernel, target=chip, specialisation=about, reason=reason)
        for about, reason in result["misfits"].items()
    ]


def _caught(job: Job, launch: _Launch, result: Result) -> list[MisfitEntry]:
    """Return the launches whose errors the project caught, other than those that do not fit."""
    entries = []
    for each in result["caught"]:
        entry = MisfitEntry(
            kernel=launch.unit.name,
            target=launch.chip,
            specialisation=each["about"],
            reason=f"{job.shown(each['place'])}: {each['reason']}",
        )
        entries.append(entry)
    return entries


def _unreached(job: Job, results: list[Result]) -> list[str]:
    """Return the project's Triton kernels that were imported, and never launched or called."""
    imported: dict[str, str] = {}
    reached: set[str] = set()
    for result in results:
        imported.update(result["imported"])
        reached.update(result["reached"])
    places = imported.keys() - reached
    return sorted(f"{imported[place]} ({job.shown(place)})" for place in places)
