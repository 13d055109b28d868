"""Warns of device functions that do nothing, or only trap, on one of a build's targets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from archmatrix.audit import read, symbols
from archmatrix.audit.code import Binary, Hollow
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job

_MEANT_TO_BE_EMPTY = re.compile(r"(?i)empty|noop|no_op|dummy|warm_?up")  # as CUB's EmptyKernel
# Such a kernel is made for every type, and most types have nothing to destroy.
_RUNS_DESTRUCTORS = re.compile(r"(?i)destroy|destruct")


def check(
    job: Job, compiled: Compiled, objects: list[Binary], shipped: list[Binary], result: AuditResult
) -> None:
    """Warn of each such function, unless it is meant to be so on every target."""
    if not job.backend.device_code:
        return
    for target in job.build.targets:
        empty: set[str] = set()
        trapping: set[str] = set()
        for function in _hollow_on(job, shipped, target):
            if _MEANT_TO_BE_EMPTY.search(function.name):
                continue
            if function.traps:
                trapping.add(function.name)
            elif not _RUNS_DESTRUCTORS.search(function.name):
                empty.add(function.name)
        if empty:
            empty -= _same_on_every_chip(job, compiled, objects)
        for names, what in ((empty, "empty"), (trapping, "only a trap")):
            if names:
                shown = _some_functions(sorted(names))
                result.warnings.append(
                    f"{shown}: {what} on {target}, as when an architecture guard leaves a body out"
                )


def _hollow_on(job: Job, binaries: list[Binary], target: str) -> Iterator[Hollow]:
    """Yield the functions that are hollow in the form that a device would choose."""
    scheme = job.backend.scheme
    for binary in binaries:
        for piece in binary.pieces:
            if piece.scheme != job.backend.target_scheme:
                continue
            for function in piece.hollow:
                rank = scheme.rank(function.form, target)
                if rank and rank == scheme.best_rank(piece.forms, target):
                    yield function


def _same_on_every_chip(job: Job, compiled: Compiled, objects: list[Binary]) -> set[str]:
    """Return the functions that this build compiled, if none of its files asks for the chip.

    Of a prebuilt function we can't tell.
    """
    tests = [name.encode() for name in job.dialect.chip_tests]
    if not tests:
        return set()
    for path in compiled.inputs:
        if not os.path.isfile(path) or job.is_toolchains(path) or read.is_binary(Path(path)):
            continue
        text = Path(path).read_bytes()
        if any(test in text for test in tests):
            return set()
    return {function.name for function in read.functions(objects)}


def _some_functions(names: list[str]) -> str:
    """Return the first few names, demangled and cut short, and how many others there are."""
    return some(name[:120] for name in symbols.demangled(names))
