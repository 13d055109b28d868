"""Judges a build and its test. Nothing counts unless it is about the code as it is now."""

from __future__ import annotations

from dataclasses import dataclass

from archmatrix.engine.attempts import CaseEntry, Record
from archmatrix.engine.inputs.provenance import CANNOT_BE_JUDGED, Provenance
from archmatrix.engine.inputs.resolved import resolve
from archmatrix.engine.inputs.verdict import why_stale
from archmatrix.engine.options import Options
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build
from archmatrix.report.collect import Results
from archmatrix.report.document import Case, TestVerdict, Verdict
from archmatrix.report.states import RAN
from archmatrix.runtime.manifest import Manifest, ToolchainVersion

_OVERRIDDEN = "it was built with settings from the command line, not the matrix's alone"


@dataclass(frozen=True)
class JudgedBuild:
    verdict: Verdict
    manifest: Manifest | None = None
    """The manifest to show, which need not be current."""

    @property
    def current_manifest(self) -> Manifest | None:
        return self.manifest if self.verdict["status"] == "built" else None


def verdict(status: str, message: str = "", record: Record | None = None) -> Verdict:
    """Return a verdict, with the time that the record's attempt took."""
    seconds = record["seconds"] if record else None
    return {"status": status, "message": message, "seconds": seconds}


def name_and_version(toolchain: ToolchainVersion) -> ToolchainVersion:
    """Return a toolchain's entry without its other fields."""
    return {"name": toolchain["name"], "version": toolchain["version"]}


def why_outdated(matrix: Matrix, build: Build, manifest: Manifest) -> str | None:
    """Return why the manifest is not of the build that the matrix asks for now, if it is not."""
    wanted = resolve(matrix, build, Options())
    return why_stale(wanted.portable_parts(), Provenance(matrix, build, manifest))


def judge_build(
    matrix: Matrix, build: Build | None, name: str, results: Results, *, check: bool
) -> JudgedBuild:
    """Judge the build with the id `name`. `build` is None where the matrix can't make it."""
    record = results.latest.get(("build", name))
    if record and record["status"] == "failed":
        return JudgedBuild(verdict("failed", record["message"], record))

    found = [record["manifest"]] if record else _unrecorded_manifests(name, results)
    if not found:
        return JudgedBuild(verdict("missing", "no job reported this build"))
    if not check:
        return JudgedBuild(verdict("built", record=record), found[0])
    if not build:
        return JudgedBuild(verdict("stale", "the matrix no longer has this build"))

    reasons = [why_outdated(matrix, build, manifest) for manifest in found]
    if None in reasons:
        current = found[reasons.index(None)]
        return JudgedBuild(verdict("built", record=record), current)
    if reasons[0] == CANNOT_BE_JUDGED:
        # What it holds is still known, and is shown.
        return JudgedBuild(verdict("stale", CANNOT_BE_JUDGED, record), found[0])
    if record and record.get("overrides"):
        return JudgedBuild(verdict("stale", _OVERRIDDEN))
    return JudgedBuild(verdict("stale", reasons[0] or ""))


def _unrecorded_manifests(name: str, results: Results) -> list[Manifest]:
    """Return the manifests of a build that has no record: its artifacts', then its test's."""
    found = list(results.artifacts.get(name, ()))
    test = results.latest.get(("test", name))
    if test and "manifest" in test:
        found.append(test["manifest"])
    return found


def judge_test(
    build: Build | None, name: str, manifest: Manifest | None, results: Results
) -> TestVerdict:
    """Judge the test of the build with the id `name`, given its manifest if that is current."""
    record = _test_record(name, manifest, results)
    if not record or _failed_before_build(record, results.latest.get(("build", name))):
        if build and build.settings.runner and manifest:
            return _untested("missing", "its test was never reported")
        return _untested("none")

    tested = record.get("manifest")
    if tested:
        if not manifest or not _is_test_of(record, manifest):
            return _untested("stale", "its last test was of another build")
        if name_and_version(tested["toolchain"]) != name_and_version(manifest["toolchain"]):
            return _untested("stale", "its last test was of a build with another toolchain")

    return {
        **verdict(record["status"], record["message"], record),
        "cases": [_case(case) for case in record.get("cases", ())],
        "venue": _venue(record),
        "complete": record["kind"] == "test" and not record.get("stopped_early"),
        "lacking": record.get("lacking", {}),
    }


def _test_record(name: str, manifest: Manifest | None, results: Results) -> Record | None:
    """Return the last run of the whole suite, or a narrowed run of this build that failed since.

    A failure of the whole suite on this build stands in either case.
    """
    whole = results.latest.get(("test", name))
    narrowed = results.latest.get(("narrowed-test", name))
    if not manifest or not narrowed or not _is_test_of(narrowed, manifest):
        return whole
    if not whole:
        return narrowed
    if whole["started"] > narrowed["started"]:
        return whole
    if whole["status"] == "failed" and _is_test_of(whole, manifest):
        return whole
    return narrowed


def _is_test_of(test: Record, manifest: Manifest) -> bool:
    return "manifest" in test and test["manifest"]["source_digest"] == manifest["source_digest"]


def _failed_before_build(test: Record, built: Record | None) -> bool:
    """Return whether a test had no artifact, and so says nothing of one that was built later."""
    if test.get("manifest") or not built:
        return False
    return built["started"] > test["started"]


def _untested(status: str, message: str = "") -> TestVerdict:
    return {
        **verdict(status, message),
        "cases": [],
        "venue": None,
        "complete": False,
        "lacking": {},
    }


def _venue(test: Record) -> str | None:
    """Return where a test ran, or None if it did not."""
    for venue in RAN:
        if venue in (test["status"], test.get("venue")):
            return venue
    return None


def _case(case: CaseEntry) -> Case:
    return {
        "case": case["name"],
        "suite": case["suite"],
        "outcome": case["outcome"],
        "seconds": case["seconds"],
        "message": case["message"],
        "kernel": case["kernel"],
    }
