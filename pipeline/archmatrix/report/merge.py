"""Compares results with the matrix and the sources. Nothing counts unless it is about the code as it is now."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from contextlib import suppress
from typing import Any, cast

from archmatrix.engine.attempts import CaseEntry, Record, build_kind, floor_area, floor_name
from archmatrix.engine.inputs.provenance import CANNOT_BE_JUDGED, Provenance
from archmatrix.engine.inputs.resolved import resolve
from archmatrix.engine.inputs.verdict import why_stale
from archmatrix.engine.options import Options
from archmatrix.matrix import sources
from archmatrix.matrix.objects import PROVABLE_FLOORS, Matrix
from archmatrix.model.errors import Error
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import select
from archmatrix.report.collect import Results
from archmatrix.report.document import (
    FORMAT,
    BuildEntry,
    Case,
    Cell,
    FloorEntry,
    Report,
    TestVerdict,
    Verdict,
)
from archmatrix.report.states import STATES, WHOLE_PROJECT
from archmatrix.runtime.manifest import ExcludedEntry, Manifest, ToolchainVersion
from archmatrix.system.secrets import redacted

_UNPRINTABLE = re.compile(
    "\x1b\\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
)
_LONGEST_TEXT = 8000


def clean(value: Any, key: str = "") -> Any:
    """Return the value without secrets, and without the characters that XML forbids or a terminal would obey."""
    if isinstance(value, dict):
        return {clean(name): clean(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item, key) for item in value]
    if not isinstance(value, str):
        return value
    text = _UNPRINTABLE.sub("", value)
    return (
        redacted(text)
        if key in ("message", "reason", "case", "unverified", "warnings", "compiler_warnings")
        else text
    )[:_LONGEST_TEXT]


def _verdict(status: str, message: str = "", record: Record | None = None) -> Verdict:
    return {"status": status, "message": message, "seconds": record["seconds"] if record else None}


def _why_stale(matrix: Matrix, build: Build, manifest: Manifest) -> str | None:
    wanted = resolve(matrix, build, Options())
    return why_stale(wanted.portable_parts(), Provenance(matrix, build, manifest))


def _judge_build(
    matrix: Matrix, build: Build | None, name: str, results: Results, check: bool
) -> tuple[Verdict, Manifest | None]:
    record, test = results.latest.get(("build", name)), results.latest.get(("test", name))
    if record and record["status"] == "failed":
        return _verdict("failed", record["message"], record), None
    tested = [test["manifest"]] if test and "manifest" in test else []
    found = [record["manifest"]] if record else [*results.artifacts.get(name, ()), *tested]
    if not found:
        return _verdict("missing", "no job reported this build"), None
    if not check:
        return _verdict("built", "", record), found[0]
    if not build:
        return _verdict("stale", "the matrix no longer has this build"), None
    reasons = [_why_stale(matrix, build, manifest) for manifest in found]
    if None in reasons:
        return _verdict("built", "", record), found[reasons.index(None)]
    if reasons[0] == CANNOT_BE_JUDGED:  # what it holds is still known, and is shown
        return _verdict("stale", CANNOT_BE_JUDGED, record), found[0]
    if record and record.get("overrides"):
        return _verdict(
            "stale", "it was built with settings from the command line, not the matrix's alone"
        ), None
    return _verdict("stale", reasons[0] or ""), None


def _test_record(name: str, manifest: Manifest | None, results: Results) -> Record | None:
    """Return the last run of the whole suite, unless it passed and a narrowed run of this build has failed since."""

    def is_current(record: Record) -> bool:
        return bool(
            manifest
            and "manifest" in record
            and record["manifest"]["source_digest"] == manifest["source_digest"]
        )

    whole, narrowed = (
        results.latest.get(("test", name)),
        results.latest.get(("narrowed-test", name)),
    )
    if not narrowed or not is_current(narrowed):
        return whole
    stands = whole and (
        whole["started"] > narrowed["started"]
        or (whole["status"] == "failed" and is_current(whole))
    )
    return whole if stands else narrowed


def _judge_test(
    build: Build | None, name: str, manifest: Manifest | None, results: Results
) -> TestVerdict:
    def not_run(status: str, message: str = "") -> TestVerdict:
        return {**_verdict(status, message), "cases": [], "venue": None, "complete": False}

    record, built = _test_record(name, manifest, results), results.latest.get(("build", name))
    # One that failed before it had an artifact says nothing about an artifact that was built later.
    if not record or (
        not record.get("manifest") and built and built["started"] > record["started"]
    ):
        expected = build and build.settings.runner and manifest
        return not_run("missing", "its test was never reported") if expected else not_run("none")
    if tested := record.get("manifest"):
        if not manifest or tested["source_digest"] != manifest["source_digest"]:
            return not_run("stale", "its last test was of another build")
        if _version(tested["toolchain"]) != _version(manifest["toolchain"]):
            return not_run("stale", "its last test was of a build with another toolchain")
    venue = next(
        (way for way in ("hardware", "emulated") if way in (record["status"], record.get("venue"))),
        None,
    )
    cases = list(map(_case, record.get("cases", ())))
    complete = record["kind"] == "test" and not record.get("stopped_early")
    return {
        **_verdict(record["status"], record["message"], record),
        "cases": cases,
        "venue": venue,
        "complete": complete,
    }


def _case(case: CaseEntry) -> Case:
    return {
        "case": case["name"],
        "suite": case["suite"],
        "outcome": case["outcome"],
        "seconds": case["seconds"],
        "message": case["message"],
        "kernel": case["kernel"],
    }


def _version(toolchain: ToolchainVersion) -> ToolchainVersion:
    return {"name": toolchain["name"], "version": toolchain["version"]}


def _how_it_ran(kernel: str, test: TestVerdict, *, is_triton: bool) -> tuple[str, str]:
    cases = test["cases"]
    # A Triton kernel is no part of the library, so a test that doesn't name it says nothing about it.
    named = is_triton or (kernel != WHOLE_PROJECT and any(case["kernel"] for case in cases))
    if test["status"] == "failed":
        failed = [case for case in cases if case["outcome"] == "failed"]
        # A failure that names no kernel could be any kernel's.
        if own := [case for case in failed if not named or case["kernel"] in (None, kernel)]:
            return "failed", f"{own[0]['case']} failed" + (
                f", and {len(own) - 1} more" if own[1:] else ""
            )
        if not failed:
            return "failed", test["message"]
    elif not test["venue"]:
        return "built", test["message"]
    if not any(
        case["outcome"] == "passed" and (not named or case["kernel"] == kernel) for case in cases
    ):
        return "built", "no test of this kernel ran"
    if is_triton and test["venue"] == "emulated":
        return "built", "it has not run on a device"
    if not test["complete"]:
        return "built", "only a part of the suite ran"
    return (
        (test["venue"], "")
        if test["venue"]
        else ("built", "its own tests passed, in a run that failed")
    )


def _cells(
    matrix: Matrix,
    build: Build | None,
    manifest: Manifest | None,
    built: Verdict,
    test: TestVerdict,
) -> dict[str, Cell]:
    kernels: list[str] = []
    excluded: list[ExcludedEntry] = []
    if manifest:
        kernels, excluded = manifest["kernels"], manifest["excluded"]
    elif build:
        own_project = sources.has_own_project(matrix, build.backend)
        selection = select(matrix, build, None, judge_floors=False, own_project=own_project)
        kernels, excluded = [unit.name for unit in selection.kernels], selection.excluded()
    triton = manifest["triton"]["kernels"] if manifest and "triton" in manifest else []
    reasons = {entry["kernel"]: entry["reason"] for entry in excluded}
    cells = {name: Cell(state="left-out", reason=reason) for name, reason in reasons.items()}
    # Where every kernel is left out, the cells would otherwise hide that the build failed for it.
    if not kernels and (manifest or built["status"] == "failed" or not excluded):
        kernels = [WHOLE_PROJECT]
    for name in kernels:
        state, reason = (
            _how_it_ran(name, test, is_triton=name in triton)
            if manifest
            else (built["status"], built["message"])
        )
        if not manifest and state == "failed":
            reason = "the build failed"
        partly = f"left out in part: {reasons[name]}" if name in reasons else ""
        cells[name] = {
            "state": state,
            "reason": "; ".join(filter(None, (reason.partition("\n")[0], partly))),
        }
    return cells


def _unlisted(matrix: Matrix, name: str, backend: str) -> Build | None:
    for text in (name, f"{backend}/{name}"):
        with suppress(Error):
            if (build := builds.find(matrix, text)).id == name:
                return build
    return None


def _entry(
    matrix: Matrix, name: str, backend: str, listed: Build | None, results: Results, check: bool
) -> BuildEntry:
    build = listed or _unlisted(matrix, name, backend)
    built, manifest = _judge_build(matrix, build, name, results, check)
    current = manifest if built["status"] == "built" else None
    test = _judge_test(build, name, current, results)
    return {
        "id": name,
        "backend": backend,
        "targets": list(build.targets) if build else manifest["targets"] if manifest else [],
        "in_matrix": bool(listed),
        "build": built,
        "test": test,
        "toolchain": _version(manifest["toolchain"]) if manifest else None,
        "source_digest": manifest["source_digest"] if manifest else None,
        "audit": manifest["audit"] if manifest else None,
        "unverified": manifest["unverified"] if manifest else [],
        "unchecked_budgets": manifest["unchecked_budgets"] if manifest else [],
        "warnings": manifest["warnings"] if manifest else [],
        "compiler_warnings": manifest["compiler_warnings"] if manifest else [],
        "inexact_code": manifest["inexact_code"] if manifest else [],
        "triton": manifest.get("triton") if manifest else None,
        "kernels": _cells(matrix, build, current, built, test),
        "functions": manifest["functions"] if manifest else [],
    }


def _floors(matrix: Matrix, results: Results, check: bool) -> list[FloorEntry]:
    entries: list[FloorEntry] = []
    for (name, backend), of in itertools.product(matrix.backends.items(), PROVABLE_FLOORS):
        floor, record = (
            backend.floors.get(of, ""),
            results.latest.get(("floor", floor_name(name, of))),
        )
        if not record and not (of in matrix.floors_to_prove(backend) and matrix.targets[name]):
            continue
        if not record:
            verdict = _verdict("missing", "no job reported this floor")
        elif check and (change := _since_floor(matrix.for_floor(backend, of), of, record, results)):
            verdict, record = _verdict("stale", change), None
        else:
            verdict = _verdict(record["status"], record["message"], record)
        toolchain = record.get("toolchain") if record else None
        entries.append(
            {
                "backend": name,
                "of": of,
                "floor": floor,
                **verdict,
                "toolchain": _version(toolchain) if toolchain else None,
                "covered": record.get("covered", []) if record else [],
                "uncovered": record.get("uncovered", []) if record else [],
            }
        )
    return entries


def _since_floor(matrix: Matrix, of: str, record: Record, results: Results) -> str | None:
    """Return what has changed, if anything, since a floor was proved."""
    backend = matrix.backends.get(record["backend"])
    if not backend or record.get("floor", backend.floors.get(of, "")) != backend.floors.get(of, ""):
        return "the floor has changed since it was last tried"
    targets = {target.name: target for target in matrix.targets[backend.name]}
    for name in record.get("covered", ()) if record["status"] != "failed" else ():
        built = results.latest.get((build_kind(floor_area(of)), name))
        manifest = built.get("manifest") if built else None
        if manifest and name in targets:
            reason = _why_stale(matrix, builds.for_floor(matrix, backend, targets[name]), manifest)
            if reason:
                return f"its proof is of another build of {name}: {reason}"
    return None


def merge(matrix: Matrix, results: Results, *, check: bool = True) -> Report:
    """Make one report of all results.

    Without `check` the results are taken as they stood in their day, as a baseline's must be.
    """
    listed = {build.id: build for build in builds.all_builds(matrix)}
    others = {name: found[0]["backend"] for name, found in results.artifacts.items()}
    others |= {
        name: record["backend"]
        for (kind, name), record in results.latest.items()
        if kind in ("build", "test")
    }
    backends = {name: build.backend.name for name, build in listed.items()}
    backends |= {name: others[name] for name in sorted(others) if name not in listed}
    entries = [
        _entry(matrix, name, backend, listed.get(name), results, check)
        for name, backend in backends.items()
    ]
    counts = Counter(cell["state"] for entry in entries for cell in entry["kernels"].values())
    report: Report = {
        "format": FORMAT,
        "project": matrix.name,
        "kernels": list(
            dict.fromkeys([*matrix.kernels, *(name for e in entries for name in e["kernels"])])
        ),
        "counts": {state: counts[state] for state in STATES},
        "builds": entries,
        "floors": _floors(matrix, results, check),
        "worse": None,
    }
    return cast(Report, clean(report))
