"""The driver for Triton kernels. Each one's function runs in a child process, once for each chip."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from archmatrix.engine.compiled import Compiled, Specialisation
from archmatrix.engine.drivers.triton import runs
from archmatrix.engine.drivers.triton.child.protocol import Result
from archmatrix.engine.job import Job
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.units import Unit
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection
from archmatrix.runtime.manifest import MisfitEntry
from archmatrix.system import threads


def check_machine(workspace: Workspace, build: Build) -> None:
    """Do nothing: Triton brings its own compilers."""


def compile_units(job: Job, selection: Selection, prefixes: list[Path], staging: Path) -> Compiled:
    compiled, scheme = Compiled(), job.backend.scheme
    if job.options.configure_only:
        return compiled
    pairs = [
        (unit, chip)
        for unit in selection.units
        for chip in dict.fromkeys(map(scheme.chip, unit.targets or ()))
    ]
    results = threads.each(lambda pair: _launch(job, *pair), pairs, job.budget.jobs)
    for (unit, chip), result in zip(pairs, results, strict=True):
        _collect(job, unit, chip, result, staging, compiled)
    reached = {place for result in results for place in result["reached"]}
    imported = {place: name for result in results for place, name in result["imported"].items()}
    compiled.unreached = sorted(
        f"{name} ({job.shown(place)})" for place, name in imported.items() if place not in reached
    )
    return compiled


def _launch(job: Job, unit: Unit, chip: str) -> Result:
    path, _, function = unit.triton.rpartition(":")
    file = os.path.normpath(job.matrix.source(job.backend) / path)
    try:
        result = runs.run(job, unit.name, file, function, chip)
    except BuildError:
        if reason := runs.why_unknown(job, chip):
            raise MachineError(reason, "Name a later one under triton.version.") from None
        raise
    if not result["compiled"]:
        raise BuildError(
            f"kernel {unit.name}: {unit.triton} launched no Triton kernel on {chip}",
            "It must call the kernels as their users do. Look for a branch that takes another path, as for a CPU.",
        )
    return result


def _collect(
    job: Job, unit: Unit, chip: str, result: Result, staging: Path, compiled: Compiled
) -> None:
    """Copy one run's binaries into the artifact, and note all that it read."""
    for entry in result["compiled"]:
        name = f"triton/{unit.name}/{chip}/{os.path.basename(entry['binary'])}"
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(entry["binary"], staging / name)
        compiled.roles[name] = "triton"
        compiled.specialisations.append(
            Specialisation(
                unit.name,
                chip,
                name,
                entry["about"],
                entry["shared_bytes"],
                runs.spills(job, entry),
            )
        )
    compiled.misfits += [
        MisfitEntry(kernel=unit.name, target=chip, specialisation=about, reason=reason)
        for about, reason in result["misfits"].items()
    ]
    compiled.add(Compiled(inputs=runs.inputs_of(result)))
