"""Makes one report of all results, with an entry for each build and each floor."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import cast

from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import Error
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.report import cells, floors, verdicts
from archmatrix.report.cleaning import clean
from archmatrix.report.collect import Results
from archmatrix.report.document import FORMAT, BuildEntry, Report
from archmatrix.report.states import STATES
from archmatrix.runtime.manifest import Manifest


def merge(matrix: Matrix, results: Results, *, check: bool = True) -> Report:
    """Compare the results with the matrix and the sources, and return the report.

    Without `check` the results are taken as they stood in their day, as a baseline's must be.
    """
    entries = _entries(matrix, results, check=check)
    kernels = list(matrix.kernels)
    counts: Counter[str] = Counter()
    for entry in entries:
        kernels += entry["kernels"].keys()
        counts.update(cell["state"] for cell in entry["kernels"].values())

    report: Report = {
        "format": FORMAT,
        "project": matrix.name,
        "kernels": list(dict.fromkeys(kernels)),
        "counts": {state: counts[state] for state in STATES},
        "builds": entries,
        "floors": floors.entries(matrix, results, check=check),
        "worse": None,
    }
    return cast(Report, clean(report))


def _entries(matrix: Matrix, results: Results, *, check: bool) -> list[BuildEntry]:
    """Return an entry for each of the matrix's builds, then for each other that has results."""
    listed = {build.id: build for build in builds.all_builds(matrix)}
    entries = []
    for name, build in listed.items():
        entries.append(_entry(matrix, name, build.backend.name, build, results, check=check))
    for name, backend in sorted(_backends_by_build(results).items()):
        if name not in listed:
            entries.append(_entry(matrix, name, backend, None, results, check=check))
    return entries


def _backends_by_build(results: Results) -> dict[str, str]:
    backends = {name: found[0]["backend"] for name, found in results.artifacts.items()}
    for record in results.latest.values():
        if record["kind"] in ("build", "test"):
            backends[record["id"]] = record["backend"]
    return backends


def _find_unlisted(matrix: Matrix, name: str, backend: str) -> Build | None:
    """Return the build with this id, where the matrix does not list it but can make it."""
    for text in (name, f"{backend}/{name}"):
        with suppress(Error):
            build = builds.find(matrix, text)
            if build.id == name:
                return build
    return None


def _entry(
    matrix: Matrix, name: str, backend: str, listed: Build | None, results: Results, *, check: bool
) -> BuildEntry:
    build = listed or _find_unlisted(matrix, name, backend)
    built = verdicts.judge_build(matrix, build, name, results, check=check)
    test = verdicts.judge_test(build, name, built.current_manifest, results)
    entry: BuildEntry = {
        "id": name,
        "backend": backend,
        "targets": [],
        "in_matrix": bool(listed),
        "build": built.verdict,
        "test": test,
        "toolchain": None,
        "source_digest": None,
        "audit": None,
        "unverified": [],
        "unchecked_budgets": [],
        "warnings": [],
        "compiler_warnings": [],
        "kernel_archs": {},
        "inexact_code": [],
        "triton": None,
        "kernels": cells.by_kernel(matrix, build, built, test),
        "functions": [],
    }
    if built.manifest:
        _fill_from_manifest(entry, built.manifest)
    if build:
        entry["targets"] = list(build.targets)
    return entry


def _fill_from_manifest(entry: BuildEntry, manifest: Manifest) -> None:
    entry["targets"] = manifest["targets"]
    entry["toolchain"] = verdicts.name_and_version(manifest["toolchain"])
    entry["source_digest"] = manifest["source_digest"]
    entry["audit"] = manifest["audit"]
    entry["unverified"] = manifest["unverified"]
    entry["unchecked_budgets"] = manifest["unchecked_budgets"]
    entry["warnings"] = manifest["warnings"]
    entry["compiler_warnings"] = manifest["compiler_warnings"]
    entry["kernel_archs"] = manifest["kernel_archs"]
    entry["inexact_code"] = manifest["inexact_code"]
    entry["triton"] = manifest.get("triton")
    entry["functions"] = manifest["functions"]
