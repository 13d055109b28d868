"""Checks that a build's device code is for its targets, and notes where it is only a second best."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from archmatrix.audit import judge, read, symbols
from archmatrix.audit.code import Binary, Piece
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Unit
from archmatrix.runtime.manifest import InexactEntry

_MEANT_TO_BE_EMPTY = re.compile(r"(?i)empty|noop|no_op|dummy|warm_?up")  # as CUB's EmptyKernel


def check(
    job: Job, kernels: list[Unit], objects: list[Binary], shipped: list[Binary], result: AuditResult
) -> None:
    """Fail unless all code is for the build's targets."""
    backend, targets, mode = job.backend, job.build.targets, job.audit_mode
    asked = list(dict.fromkeys([targets, *(unit.targets for unit in kernels if unit.targets)]))
    # A project may make one code object for each of many chips, and load the right one itself.
    standalone = [
        binary for binary in shipped if not binary.machine and binary.pieces and not binary.unread
    ]
    embedded = [binary for binary in shipped if binary.machine]

    # Objects come first: they name the source at fault, and a device link may pass over a wrong one in silence.
    judged = [binary for binary in (*objects, *embedded) if binary.machine]
    result.fail(
        (fault for binary in judged for fault in judge.wrong_targets(binary, backend, asked, mode)),
        _hard_coded(job),
    )

    if backend.accelerator and not backend.device_code:
        result.unverified.append(
            f"there is no reader for {backend.name} code, so its target was not read back"
        )
        return
    result.unverified += [reason for binary in shipped for reason in binary.unread]
    if not backend.device_code:
        return
    if not result.unverified and not _pieces(job, embedded):
        _require_some_code(job, shipped, standalone, result)
    result.inexact_code = [
        *_inexact_binaries(job, embedded),
        *_inexact_code_objects(job, standalone, result),
    ]
    found = [
        f"{each['path']}: {each['kind']} for {each['target']}: it holds {', '.join(each['holds'])}"
        for each in result.inexact_code
    ]
    if mode == "native":
        result.fail(found, f"{_hard_coded(job)} To accept it, say `audit: compatible`.")
    result.warnings += found
    _warn_of_hollow_functions(job, shipped, result)


def _hard_coded(job: Job) -> str:
    """Return the remedy for code that is for other targets than the build's."""
    variables = job.backend.toolchain.variables
    given = [name for name, value in variables.items() if value == "{cmake_archs}"]
    return (
        "The project seems to hard-code its architecture. "
        f"Let it take {' or '.join(given) or 'the target'} as given, "
        "pass the target to its own variable with {cmake_archs}, "
        "or drop the flag with remove_flags."
    )


def forms_of(job: Job, binaries: Iterable[Binary]) -> list[list[str]]:
    """Return each distinct set of forms that some device function was compiled to."""
    return [
        list(forms)
        for forms in sorted(
            {tuple(sorted(set(piece.forms))) for piece in _with_code(job, binaries)}
        )
    ]


def _pieces(job: Job, binaries: Iterable[Binary]) -> list[Piece]:
    return [
        piece
        for binary in binaries
        for piece in binary.pieces
        if piece.scheme == job.backend.target_scheme
    ]


def _with_code(job: Job, binaries: Iterable[Binary]) -> list[Piece]:
    return [piece for piece in _pieces(job, binaries) if piece.functions or piece.opaque]


def _joined(job: Job, binaries: Iterable[Binary]) -> Piece:
    return Piece(
        job.backend.target_scheme,
        tuple(form for piece in _pieces(job, binaries) for form in piece.forms),
        (),
    )


def _unserved(job: Job, standalone: Sequence[Binary]) -> list[str]:
    forms = _joined(job, standalone).forms
    return [
        target for target in job.build.targets if not job.backend.scheme.best_rank(forms, target)
    ]


def _require_some_code(
    job: Job, shipped: list[Binary], standalone: list[Binary], result: AuditResult
) -> None:
    if unserved := _unserved(job, standalone):
        found = ", ".join(read.spell(_joined(job, standalone).forms)) or "no device code"
        names = ", ".join(binary.name for binary in (standalone or shipped)[:5])
        remedy = (
            _hard_coded(job) if standalone else "Check that the project builds its GPU sources."
        )
        result.fail([f"{names}: asked for {', '.join(unserved)}, found {found}"], remedy)


def _inexact(job: Job, name: str, pieces: list[Piece]) -> Iterable[InexactEntry]:
    for target in job.build.targets:
        by_kind: dict[str, list[str]] = {}
        for piece in pieces:
            if kind := judge.shortfall(job.backend.scheme, piece, target):
                by_kind.setdefault(kind, []).extend(piece.forms)
        for kind, forms in by_kind.items():
            yield {"path": name, "target": target, "kind": kind, "holds": read.spell(forms)}


def _inexact_binaries(job: Job, binaries: list[Binary]) -> list[InexactEntry]:
    return [
        entry
        for binary in binaries
        for entry in _inexact(job, binary.name, _with_code(job, [binary]))
    ]


def _inexact_code_objects(
    job: Job, standalone: list[Binary], result: AuditResult
) -> list[InexactEntry]:
    """Judge the code objects together, since any of them may be the one that the program loads."""
    if not _pieces(job, standalone):
        return []
    names, joined = some(binary.name for binary in standalone), _joined(job, standalone)
    if unserved := _unserved(job, standalone):
        fault = (
            f"{names}: asked for {', '.join(unserved)}, found {', '.join(read.spell(joined.forms))}"
        )
        result.fail([fault] if job.audit_mode in ("native", "exact") else [], _hard_coded(job))
        result.warnings.append(fault)
    return list(_inexact(job, standalone[0].name, [joined]))


def _warn_of_hollow_functions(job: Job, binaries: list[Binary], result: AuditResult) -> None:
    scheme = job.backend.scheme
    for target in job.build.targets:
        # Only the form that the device would choose counts.
        hollow = [
            function
            for piece in _pieces(job, binaries)
            for function in piece.hollow
            if (rank := scheme.rank(function.form, target))
            and rank == scheme.best_rank(piece.forms, target)
        ]
        for traps, what in ((False, "empty"), (True, "only a trap")):
            names = sorted(
                {
                    each.name
                    for each in hollow
                    if each.traps == traps and not _MEANT_TO_BE_EMPTY.search(each.name)
                }
            )
            if names:
                shown = some([*(name[:120] for name in symbols.demangled(names[:3])), *names[3:]])
                result.warnings.append(
                    f"{shown}: {what} on {target}, as when an architecture guard leaves a body out"
                )
