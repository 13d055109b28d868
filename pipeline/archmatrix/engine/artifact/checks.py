"""The audit of what a backend's toolchain made: each check in turn, and last each kernel's."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from archmatrix.audit import judge, read
from archmatrix.audit.code import Binary
from archmatrix.audit.faults import fail, some
from archmatrix.engine.artifact import (
    assembling,
    cpu_level,
    device_code,
    driver_need,
    hollow,
    linking,
    page_size,
    python_abi,
    runtimes,
    stacks,
    thread_local,
)
from archmatrix.engine.artifact.asked import Asked
from archmatrix.engine.artifact.attribution import Attribution, Share
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.portable import glibc_floor
from archmatrix.engine.artifact.result import OVER_BUDGET, AuditResult, function_entry
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Unit
from archmatrix.system import files

_NO_FUNCTION = (
    "A kernel's sources must be compiled, and on a GPU instantiate a kernel function. "
    "List others under 'support'."
)


def check_linked_code(
    job: Job, kernels: list[Unit], compiled: Compiled, contents: Contents, result: AuditResult
) -> None:
    """Read back the objects and the binaries to be shipped. Raises BuildError for a fault."""
    commands = [command for command in compiled.commands if command.output.is_file()]
    objects: dict[Path, list[Binary]] = {}
    if job.backend.device_code:
        for command in commands:
            objects[command.output] = read.read(command.output, files.shown(command.source))
    by_file = {name: read.read(contents.folder / name, name) for name in contents.binaries}
    shipped = _flattened(by_file.values())

    attribution = Attribution(job.dialect, commands, objects, shipped)
    shares = [attribution.claim(unit, job.paths_of(unit)) for unit in kernels if unit.sources]

    device_code.check(job, Asked(job, kernels, shares), objects, shipped, result)
    embedding = [by_file[name] for name in by_file if contents.role(name) not in ("test", "device")]
    result.code_forms = device_code.forms_of(job, _flattened(embedding))
    used = [by_file[name] for name in by_file if contents.role(name) != "test"]
    driver_need.check(job, _flattened(used), result)
    assembling.check(job, objects, shipped, result)
    hollow.check(job, compiled, _flattened(objects.values()), shipped, result)
    _warn_of_sources(job, objects, result)
    cpu_level.check(job, compiled, contents, result)
    _check_opening(job, compiled, contents, result)
    glibc_floor.check(job, contents)
    page_size.check(contents, result)
    python_abi.check(compiled, contents, result)
    result.unverified += job.sdk.check(contents.libraries)
    _check_kernels(job, kernels, shares, result)
    unclaimed = attribution.unclaimed()
    stacks.check(shares, unclaimed, result)
    result.functions += [function_entry(function, None) for function in unclaimed]


def _check_opening(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Check that each library can be opened, also in a process that has others."""
    paths = [contents.folder / entry["path"] for entry in contents.files]
    finder = LibraryFinder(job, compiled, {path.name: str(path) for path in paths})
    linking.check(job, compiled, contents, finder, result)
    thread_local.check(job, contents, finder, result)
    runtimes.check(job, compiled, contents, result)


def _flattened(groups: Iterable[list[Binary]]) -> list[Binary]:
    binaries = []
    for group in groups:
        binaries += group
    return binaries


def _warn_of_sources(job: Job, objects: Iterable[Path], result: AuditResult) -> None:
    """Warn of what only the compiler could see, with the lines at which it did."""
    for finding, places in job.dialect.findings(objects).items():
        result.warnings.append(f"{some(job.shown(place) for place in places)}: {finding}")


def _check_kernels(job: Job, kernels: list[Unit], shares: list[Share], result: AuditResult) -> None:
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
