"""Judges the proofs of the backends' floors."""

from __future__ import annotations

from archmatrix.engine.attempts import Record, build_kind, floor_area, floor_name
from archmatrix.matrix.objects import PROVABLE_FLOORS, Matrix
from archmatrix.plan import builds
from archmatrix.report.collect import Results
from archmatrix.report.document import FloorEntry
from archmatrix.report.verdicts import name_and_version, verdict, why_outdated


def entries(matrix: Matrix, results: Results, *, check: bool) -> list[FloorEntry]:
    """Return an entry for each floor that was tried, or should have been."""
    found = []
    for name, backend in matrix.backends.items():
        for of in PROVABLE_FLOORS:
            record = results.latest.get(("floor", floor_name(name, of)))
            if record or (of in matrix.floors_to_prove(backend) and matrix.targets[name]):
                found.append(_entry(matrix, name, of, results, check=check))
    return found


def _entry(matrix: Matrix, name: str, of: str, results: Results, *, check: bool) -> FloorEntry:
    """Judge the floor with the key `of`, of the backend `name`."""
    backend = matrix.backends[name]
    entry: FloorEntry = {
        "backend": name,
        "of": of,
        "floor": backend.floors.get(of, ""),
        **verdict("missing", "no job reported this floor"),
        "toolchain": None,
        "covered": [],
        "uncovered": [],
    }
    record = results.latest.get(("floor", floor_name(name, of)))
    if not record:
        return entry
    if check:
        change = _change_since_proof(matrix.for_floor(backend, of), of, record, results)
        if change:
            return {**entry, **verdict("stale", change)}

    toolchain = record.get("toolchain")
    return {
        **entry,
        **verdict(record["status"], record["message"], record),
        "toolchain": name_and_version(toolchain) if toolchain else None,
        "covered": record.get("covered", []),
        "uncovered": record.get("uncovered", []),
    }


def _change_since_proof(matrix: Matrix, of: str, record: Record, results: Results) -> str | None:
    """Return what has changed, if anything, since a floor was tried."""
    backend = matrix.backends.get(record["backend"])
    if not backend or ("floor" in record and record["floor"] != backend.floors.get(of, "")):
        return "the floor has changed since it was last tried"
    if record["status"] == "failed":
        return None

    targets = {target.name: target for target in matrix.targets[backend.name]}
    kind = build_kind(floor_area(of))
    for name in record.get("covered", ()):
        built = results.latest.get((kind, name))
        if not built or "manifest" not in built or name not in targets:
            continue
        build = builds.for_floor(matrix, backend, targets[name])
        reason = why_outdated(matrix, build, built["manifest"])
        if reason:
            return f"its proof is of another build of {name}: {reason}"
    return None
