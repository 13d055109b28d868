"""Checks that a build's device code is for its targets, and notes where it is a second best."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from archmatrix.audit import judge, read
from archmatrix.audit.code import Binary, Piece, joined
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.asked import Asked
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.job import Job
from archmatrix.runtime.manifest import InexactEntry


def check(
    job: Job,
    asked: Asked,
    objects: Mapping[Path, list[Binary]],
    shipped: list[Binary],
    result: AuditResult,
) -> None:
    """Fail unless all code is for the targets asked for."""
    backend = job.backend
    embedded = [binary for binary in shipped if binary.machine]
    # A project may make one code object for each of many chips, and load the right one itself.
    standalone = [binary for binary in shipped if _is_code_object(binary)]

    _check_targets(job, asked, objects, embedded, result)

    if backend.accelerator and not backend.device_code:
        result.unverified.append(
            f"there is no reader for {backend.name} code, so its target was not read back"
        )
        return
    for binary in shipped:
        result.unverified += binary.unread
    if not backend.device_code:
        return
    if not result.unverified and not _pieces(job, embedded):
        _require_some_code(job, shipped, standalone, result)
    _check_exactness(job, asked, embedded, standalone, result)


def _is_code_object(binary: Binary) -> bool:
    """Return whether a binary is device code alone, and could be read."""
    return not binary.machine and bool(binary.pieces) and not binary.unread


def _check_targets(
    job: Job,
    asked: Asked,
    objects: Mapping[Path, list[Binary]],
    embedded: list[Binary],
    result: AuditResult,
) -> None:
    """Fail for host binaries whose device code is for other targets than were asked for."""
    if not result.enforced:
        return
    faults: list[str] = []
    # Objects come first: they name the source at fault, and a device link may pass over a wrong
    # one in silence.
    for path, binaries in objects.items():
        for binary in binaries:
            faults += asked.faults_of_object(path, binary)
    for binary in embedded:
        faults += asked.faults_of_shipped(binary)
    remedy = _hard_coded(job)
    if asked.has_own_archs and job.own_project:
        remedy += " A kernel gets its 'archs' from archmatrix_add_kernels."
    result.fail(faults, remedy)


def _hard_coded(job: Job) -> str:
    """Return the remedy for code that is for other targets than the build's."""
    variables = job.backend.toolchain.variables
    given = [name for name, value in variables.items() if value == "{cmake_archs}"]
    setting = " or ".join(given) or "the target"
    return (
        "The project seems to hard-code its architecture. "
        f"Let it take {setting} as given, "
        "pass the target to its own variable with {cmake_archs}, "
        "or drop the flag with remove_flags."
    )


def forms_of(job: Job, binaries: Iterable[Binary]) -> list[list[str]]:
    """Return each distinct set of forms that some device function was compiled to."""
    distinct = set()
    for piece in _with_code(job, binaries):
        forms = sorted(set(piece.forms))
        distinct.add(tuple(forms))
    return [list(each) for each in sorted(distinct)]


def _pieces(job: Job, binaries: Iterable[Binary]) -> list[Piece]:
    """Return the binaries' device code for the build's backend."""
    pieces = []
    for binary in binaries:
        pieces += [piece for piece in binary.pieces if piece.scheme == job.backend.target_scheme]
    return pieces


def _with_code(job: Job, binaries: Iterable[Binary]) -> list[Piece]:
    return [piece for piece in _pieces(job, binaries) if piece.functions or piece.opaque]


def _as_one_piece(job: Job, binaries: Iterable[Binary]) -> Piece:
    return joined(job.backend.target_scheme, _pieces(job, binaries))


def _unserved(job: Job, piece: Piece) -> list[str]:
    """Return the build's targets on which no form of the piece runs."""
    scheme = job.backend.scheme
    return [target for target in job.build.targets if not scheme.best_rank(piece.forms, target)]


def _mismatch(names: str, unserved: Sequence[str], found: str) -> str:
    return f"{names}: asked for {', '.join(unserved)}, found {found}"


def _require_some_code(
    job: Job, shipped: list[Binary], standalone: list[Binary], result: AuditResult
) -> None:
    """Fail unless the code objects serve every target. No binary has device code of its own."""
    code = _as_one_piece(job, standalone)
    unserved = _unserved(job, code)
    if not unserved:
        return
    if standalone:
        at_fault = standalone
        remedy = _hard_coded(job)
    else:
        at_fault = shipped
        remedy = "Check that the project builds its GPU sources."
    names = ", ".join(binary.name for binary in at_fault[:5])
    found = ", ".join(read.spell_targets(code.forms)) or "no device code"
    result.fail([_mismatch(names, unserved, found)], remedy)


def _check_exactness(
    job: Job, asked: Asked, embedded: list[Binary], standalone: list[Binary], result: AuditResult
) -> None:
    """Note the code that is a second best for a target, and under `audit: native` fail for it."""
    entries: list[InexactEntry] = []
    for binary in embedded:
        # What a kernel's `archs` name is no second best: it is what the matrix asks for.
        pieces = [piece for piece in _with_code(job, [binary]) if not asked.is_of_own_archs(piece)]
        entries += _inexact(job, binary.name, pieces)
    entries += _inexact_code_objects(job, standalone, result)
    result.inexact_code = entries

    findings = []
    for entry in entries:
        holds = ", ".join(entry["holds"])
        findings.append(f"{entry['path']}: {entry['kind']} for {entry['target']}: it holds {holds}")
    if job.audit_mode == "native":
        result.fail(findings, f"{_hard_coded(job)} To accept it, say `audit: compatible`.")
    result.warnings += findings


def _inexact(job: Job, name: str, pieces: list[Piece]) -> Iterator[InexactEntry]:
    for target in job.build.targets:
        by_kind: dict[str, list[str]] = {}
        for piece in pieces:
            kind = judge.shortfall(job.backend.scheme, piece, target)
            if kind:
                by_kind.setdefault(kind, []).extend(piece.forms)
        for kind, forms in by_kind.items():
            yield {"path": name, "target": target, "kind": kind, "holds": read.spell_targets(forms)}


def _inexact_code_objects(
    job: Job, standalone: list[Binary], result: AuditResult
) -> list[InexactEntry]:
    """Judge the code objects together, since any of them may be the one that the program loads."""
    if not _pieces(job, standalone):
        return []
    code = _as_one_piece(job, standalone)
    unserved = _unserved(job, code)
    if unserved:
        names = some(binary.name for binary in standalone)
        found = ", ".join(read.spell_targets(code.forms))
        fault = _mismatch(names, unserved, found)
        if job.audit_mode in ("native", "exact"):
            result.fail([fault], _hard_coded(job))
        result.warnings.append(fault)
    return list(_inexact(job, standalone[0].name, [code]))
