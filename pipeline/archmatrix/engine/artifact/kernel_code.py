"""Checks that each kernel has code for its targets, within its budget."""

from __future__ import annotations

from archmatrix.audit import judge
from archmatrix.audit.faults import fail
from archmatrix.engine.artifact.attribution import Share
from archmatrix.engine.artifact.result import OVER_BUDGET, AuditResult, function_entry
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Unit

_NO_FUNCTION = (
    "A kernel's sources must be compiled, and on a GPU instantiate a kernel function. "
    "List others under 'support'."
)


def check(job: Job, kernels: list[Unit], shares: list[Share], result: AuditResult) -> None:
    """Fail for a kernel that has no code or is over its budget, and list each one's functions."""
    _check_for_code(job, shares, result)
    _check_budgets(job, shares, result)

    for share in shares:
        name = share.unit.name
        result.functions += [function_entry(function, name) for function in share.functions]
    for unit in kernels:
        if unit.budget and not unit.sources:
            result.unchecked_budgets.append(f"kernel {unit.name}: it lists no sources")
        if unit.archs and not unit.sources:
            result.unverified.append(
                f"kernel {unit.name}: it lists no sources, so its archs were not read back"
            )


def _check_for_code(job: Job, shares: list[Share], result: AuditResult) -> None:
    """Fail for a kernel that lacks code for a target. Where that can't be told, note it."""
    scheme = job.backend.scheme
    faults = []
    for share in shares:
        unit = share.unit
        if not share.objects:
            faults.append(f"kernel {unit.name}: none of its sources was compiled")
            continue
        forms = {function.target for function in share.functions}
        lacking = [target for target in unit.compiled_for if not scheme.best_rank(forms, target)]
        if not lacking or not job.backend.device_code:
            continue
        if job.sdk.allows_host_kernels and share.complete and not forms:
            continue
        if share.complete:
            faults.append(f"kernel {unit.name} yields no device function for {', '.join(lacking)}")
        else:
            result.unverified.append(f"kernel {unit.name}: its device functions cannot be listed")
    result.fail(faults, _NO_FUNCTION)


def _check_budgets(job: Job, shares: list[Share], result: AuditResult) -> None:
    """Fail for a function that is over its kernel's budget, even under `audit: none`."""
    excesses: list[str] = []
    for share in shares:
        unit = share.unit
        unknown = [figure for figure in unit.budget if not _shows_figure(share, figure)]
        if unknown and job.backend.accelerator:
            figures = ", ".join(unknown)
            result.unchecked_budgets.append(f"kernel {unit.name}: its code does not show {figures}")
        if "shared_bytes" in unit.budget and any(each.dynamic_shared for each in share.functions):
            result.unchecked_budgets.append(
                f"kernel {unit.name}: shared_bytes does not count its dynamic shared memory"
            )
        for function in share.functions:
            excesses += judge.over_budget(unit.name, function, unit.budget)
    fail(excesses, OVER_BUDGET)


def _shows_figure(share: Share, figure: str) -> bool:
    return any(judge.figure_of(function, figure) is not None for function in share.functions)
