"""The state of each kernel in one build: a row of the report's grid."""

from __future__ import annotations

from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix
from archmatrix.model.venues import Venue
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import select
from archmatrix.report import triton
from archmatrix.report.document import Case, Cell, TestVerdict, Verdict
from archmatrix.report.states import WHOLE_PROJECT
from archmatrix.report.verdicts import JudgedBuild
from archmatrix.runtime.manifest import ExcludedEntry
from archmatrix.simulator.guest.findings import NOT_SIMULATED


def by_kernel(
    matrix: Matrix, build: Build | None, built: JudgedBuild, test: TestVerdict
) -> dict[str, Cell]:
    """Return the cells. The kernels are the current manifest's, or else the matrix's."""
    manifest = built.current_manifest
    kernels: list[str] = []
    excluded: list[ExcludedEntry] = []
    archs: dict[str, list[str]] = {}
    if manifest:
        kernels = manifest["kernels"]
        excluded = manifest["excluded"]
        archs = manifest["kernel_archs"]
    elif build:
        own_project = sources.has_own_project(matrix, build.backend)
        selection = select(matrix, build, None, judge_floors=False, own_project=own_project)
        kernels = [unit.name for unit in selection.kernels]
        excluded = selection.excluded()

    # Where every kernel is left out, the cells would otherwise hide that the build failed for it.
    if not kernels and (manifest or built.verdict["status"] == "failed" or not excluded):
        kernels = [WHOLE_PROJECT]

    why_left_out = {entry["kernel"]: entry["reason"] for entry in excluded}
    cells = {name: Cell(state="left-out", reason=why) for name, why in why_left_out.items()}
    for name in kernels:
        if manifest:
            cell = _tested(name, test, in_library=name not in triton.kernels(manifest))
        else:
            cell = _not_built(built.verdict)
        cells[name] = _with_short_reason(cell, archs.get(name), why_left_out.get(name))
    return cells


def _not_built(built: Verdict) -> Cell:
    if built["status"] == "failed":
        return Cell(state="failed", reason="the build failed")
    return Cell(state=built["status"], reason=built["message"])


def _tested(kernel: str, test: TestVerdict, *, in_library: bool) -> Cell:
    """Return what the test shows of a kernel that is built."""
    if kernel in test["lacking"]:
        return Cell(state="built", reason=f"not tested: {test['lacking'][kernel]}")
    cases = test["cases"]
    venue = test["venue"]
    # Unless some cases name their kernels, each counts for the whole library. None counts for a
    # kernel outside the library without naming it.
    cases_name_kernels = any(case["kernel"] for case in cases)
    must_be_named = not in_library or (kernel != WHOLE_PROJECT and cases_name_kernels)

    if test["status"] == "failed":
        failed = [case for case in cases if case["outcome"] == "failed"]
        if not failed:
            return Cell(state="failed", reason=test["message"])
        if must_be_named:
            # A failure that names no kernel could be any kernel's.
            failed = [case for case in failed if case["kernel"] in (None, kernel)]
        if failed:
            return Cell(state="failed", reason=_describe_failures(failed))
    elif not venue:
        return Cell(state="built", reason=test["message"])

    if must_be_named:
        cases = [case for case in cases if case["kernel"] == kernel]
    left_out = _describe_not_simulated(cases)
    if not any(case["outcome"] == "passed" for case in cases):
        return Cell(state="built", reason=left_out or "no test of this kernel ran")
    if not in_library and venue == Venue.EMULATED.value:
        return Cell(state="built", reason="it has not run on a device")
    if not test["complete"]:
        return Cell(state="built", reason="only a part of the suite ran")
    if not venue:
        return Cell(state="built", reason="its own tests passed, in a run that failed")
    return Cell(state=venue, reason=left_out)


def _describe_not_simulated(cases: list[Case]) -> str:
    messages = [case["message"] for case in cases if case["message"].startswith(NOT_SIMULATED)]
    if not messages:
        return ""
    return f"{len(messages)} of {len(cases)} tests {messages[0]}"


def _describe_failures(failed: list[Case]) -> str:
    first, *others = failed
    if others:
        return f"{first['case']} failed, and {len(others)} more"
    return f"{first['case']} failed"


def _with_short_reason(cell: Cell, archs: list[str] | None, why_left_out: str | None) -> Cell:
    """Cut a cell's reason to its first line, and add which targets have and lack the kernel."""
    reasons = []
    first_line = cell["reason"].partition("\n")[0]
    if first_line:
        reasons.append(first_line)
    if archs:
        reasons.append(f"compiled for {', '.join(archs)}")
    if why_left_out is not None:
        reasons.append(f"left out in part: {why_left_out}")
    return Cell(state=cell["state"], reason="; ".join(reasons))
