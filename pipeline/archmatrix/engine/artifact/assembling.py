"""Assembles the portable code that is shipped without machine code, as a user's driver will.

Until then nothing has checked it against a chip's limits, nor the inline assembly in it.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit.code import Binary, Piece, Portable
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.job import Job
from archmatrix.model.errors import raise_if_disk_full
from archmatrix.system import memo, process, threads

_REMEDY = "The driver would refuse this code when it is loaded. Mend the source."
_MOST_ERRORS = 3


@dataclass(frozen=True)
class _Task:
    portable: Portable
    chip: str


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    errors: str = ""
    """What the assembler has against the code."""
    obstacle: str = ""
    """Why the assembler gave no verdict."""


def check(
    job: Job, objects: Mapping[Path, list[Binary]], shipped: list[Binary], result: AuditResult
) -> None:
    """Fail for portable code that a target would run, and that its assembler refuses."""
    if not result.enforced or not job.backend.device_code:
        return
    names = dict(_tasks(job, shipped))
    for binaries in objects.values():  # these go by the names of their sources
        names |= {task: name for task, name in _tasks(job, binaries) if task in names}
    if not names:
        return
    toolchain = job.toolchain.identity()
    outcomes = threads.each(
        lambda task: _assemble(job, toolchain, task), list(names), job.budget.jobs
    )

    faults = []
    for (task, name), outcome in zip(names.items(), outcomes, strict=True):
        code = f"{name}: its {job.backend.scheme.portable_name}"
        if outcome.errors:
            faults.append(f"{code} does not assemble for {task.chip}: {outcome.errors}")
        elif outcome.obstacle:
            result.unverified.append(f"{code} was not assembled: {outcome.obstacle}")
    result.fail(faults, _REMEDY)


def _tasks(job: Job, binaries: list[Binary]) -> Iterator[tuple[_Task, str]]:
    """Yield what there is to assemble, each with the name of its binary."""
    for binary in binaries:
        for piece in binary.pieces:
            if piece.unassembled and piece.scheme == job.backend.target_scheme:
                for task in _tasks_of_piece(job, piece):
                    yield task, binary.name


def _tasks_of_piece(job: Job, piece: Piece) -> Iterator[_Task]:
    """Yield the portable code that a driver would choose for one of the build's targets."""
    scheme = job.backend.scheme
    known = [form for form in piece.forms if scheme.known(form)]
    portable_forms = [form for form in known if scheme.is_portable(form)]
    for target in job.build.targets:
        # A target that names portable code is also meant for later chips, which get only that.
        reaches_further = any(scheme.is_portable(form) for form in scheme.forms(target))
        chosen = scheme.best_for(portable_forms if reaches_further else known, scheme.chip(target))
        for portable in piece.unassembled:
            if portable.form in chosen:
                yield _Task(portable, scheme.chip(target))


def _assemble(job: Job, toolchain: str, task: _Task) -> _Outcome:
    """Assemble some code, unless it has passed before with the toolchain of this identity."""
    portable = task.portable
    digest = hashlib.sha256(portable.code.data).hexdigest()
    key = (toolchain, task.chip, portable.is_relocatable, digest)
    if memo.recall("assembled", key):
        return _Outcome()
    with job.slots(job.weight()), tempfile.TemporaryDirectory(dir=job.tree) as scratch:
        outcome = _run_assembler(job, task, Path(scratch))
    if outcome == _Outcome():
        memo.remember("assembled", key, {"passed": True})
    return outcome


def _run_assembler(job: Job, task: _Task, scratch: Path) -> _Outcome:
    source = scratch / "code"
    source.write_bytes(task.portable.code.unpacked().rstrip(b"\0"))
    commands = job.dialect.assembler_commands(
        source.name, task.portable.form, task.chip, is_relocatable=task.portable.is_relocatable
    )
    folders = os.pathsep.join([f"{job.toolchain.root}/bin", os.environ.get("PATH", os.defpath)])
    outcome = _Outcome(obstacle=f"{job.toolchain.name} has no assembler that we know")
    for name, *arguments in commands:
        done = process.run([shutil.which(name, path=folders) or name, *arguments], cwd=scratch)
        if done.code == 0:
            return _Outcome()
        raise_if_disk_full(done.output)
        errors = job.dialect.assembler_errors(done.output)
        if errors:
            outcome = _Outcome(errors="; ".join(errors[:_MOST_ERRORS]))
        else:
            outcome = _Outcome(obstacle=f"{name} {done.describe()}")
    return outcome
