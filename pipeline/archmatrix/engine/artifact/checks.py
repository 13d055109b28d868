"""The audit of what a backend's toolchain made: each check in turn, and last each kernel's."""

from __future__ import annotations

from collections.abc import Iterator

from archmatrix.audit import judge, read
from archmatrix.audit.faults import fail
from archmatrix.engine.artifact import (
    cpu_level,
    device_code,
    linking,
)
from archmatrix.engine.artifact.attribution import Attribution, Share
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.portable import glibc_floor
from archmatrix.engine.artifact.result import OVER_BUDGET, AuditResult, function_entry
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.frameworks import python_abi
from archmatrix.matrix.units import Unit
from archmatrix.system import files

_NO_FUNCTION = "A kernel's sources must be compiled, and on a GPU instantiate a kernel function. List others under 'support'."


def check_linked_code(
    job: Job, kernels: list[Unit], compiled: Compiled, contents: Contents, result: AuditResult
) -> None:
    """Read back the objects and the binaries that will be shipped. Raises BuildError for a fault."""
    commands = [command for command in compiled.commands if command.output.is_file()]
    with_device_code = commands if job.backend.device_code else []
    objects = {
        command.output: read.read(command.output, files.shown(command.source))
        for command in with_device_code
    }
    by_file = {name: read.read(contents.folder / name, name) for name in contents.binaries}
    shipped = [binary for found in by_file.values() for binary in found]

    device_code.check(
        job, kernels, [binary for found in objects.values() for binary in found], shipped, result
    )
    embedding = (name for name in by_file if contents.role(name) not in ("test", "device"))
    result.code_forms = device_code.forms_of(
        job, (binary for name in embedding for binary in by_file[name])
    )
    cpu_level.check(job, compiled, contents, result)
    linking.check(job, compiled, contents, result)
    glibc_floor.check(job, contents)
    compile_lines = [command.arguments for command in compiled.commands]
    result.python_abi = python_abi.needed(contents.libraries, compile_lines)
    result.unverified += job.sdk.check(contents.libraries)
    _check_kernels(job, kernels, Attribution(job.dialect, commands, objects, shipped), result)


def _check_kernels(
    job: Job, kernels: list[Unit], attribution: Attribution, result: AuditResult
) -> None:
    """Fail for a kernel that has no code or is over its budget, and list each one's functions."""
    shares = [
        (unit, attribution.claim(unit.name, job.paths_of(unit))) for unit in kernels if unit.sources
    ]
    result.fail(
        [fault for unit, share in shares for fault in _missing_code(job, unit, share, result)],
        _NO_FUNCTION,
    )
    excesses: list[str] = []
    for unit, share in shares:
        unknown = [
            figure
            for figure in unit.budget
            if all(getattr(each, figure) is None for each in share.functions)
        ]
        if unknown and job.backend.accelerator:
            result.unchecked_budgets.append(
                f"kernel {unit.name}: its code does not show {', '.join(unknown)}"
            )
        excesses += [
            fault
            for each in share.functions
            for fault in judge.over_budget(unit.name, each, unit.budget)
        ]
        result.functions += [function_entry(function, unit.name) for function in share.functions]
    fail(excesses, OVER_BUDGET)
    result.functions += [function_entry(function, None) for function in attribution.unclaimed()]
    unlisted = [unit for unit in kernels if unit.budget and not unit.sources]
    result.unchecked_budgets += [f"kernel {unit.name}: it lists no sources" for unit in unlisted]


def _missing_code(job: Job, unit: Unit, share: Share, result: AuditResult) -> Iterator[str]:
    """Yield a fault if the kernel lacks code for one of its targets. Where that can't be told, note it."""
    forms = {function.target for function in share.functions}
    lacking = [
        target for target in unit.targets or () if not job.backend.scheme.best_rank(forms, target)
    ]
    if not share.compiled:
        yield f"kernel {unit.name}: none of its sources was compiled"
    elif job.backend.device_code and lacking and share.complete:
        yield f"kernel {unit.name} yields no device function for {', '.join(lacking)}"
    elif job.backend.device_code and lacking:
        result.unverified.append(f"kernel {unit.name}: its device functions cannot be listed")
