"""The audit of one build: its targets, its kernels' device functions and their budgets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from archmatrix.audit import judge, read
from archmatrix.audit.code import Binary, Function
from archmatrix.engine.artifact.attribution import Attribution, Share
from archmatrix.engine.compiled import Command
from archmatrix.engine.job import Job
from archmatrix.matrix.objects import Unit
from archmatrix.model.errors import BuildError
from archmatrix.runtime.manifest import FunctionEntry
from archmatrix.system import console, files

_MOST_FAULTS = 20
_HARD_CODED = (
    "The project seems to hard-code its architecture. Let it take CMAKE_CUDA_ARCHITECTURES, CMAKE_HIP_ARCHITECTURES or "
    "GPU_TARGETS as given, pass the target to its own variable with {cmake_archs}, or drop the flag with remove_flags."
)
_NO_FUNCTION = (
    "A kernel's sources must be compiled, and on a GPU instantiate a kernel function. List others under 'support'."
)


@dataclass
class AuditResult:
    """What goes into the manifest."""

    unverified: list[str] = field(default_factory=list)
    unchecked_budgets: list[str] = field(default_factory=list)
    functions: list[FunctionEntry] = field(default_factory=list)


class _Code(NamedTuple):
    """All the code of a build, as the readers found it."""

    commands: list[Command]
    objects: dict[Path, list[Binary]]
    shipped: list[Binary]


def audit_build(job: Job, kernels: list[Unit], commands: list[Command], staging: Path, names: list[str]) -> AuditResult:
    """Read back the objects and the binaries `names` in `staging`. Raises BuildError for a fault."""
    job.show("auditing")
    commands = [command for command in commands if command.output.is_file()]
    with_device_code = commands if job.backend.device_code else []
    objects = {command.output: read.read(command.output, files.shown(command.source)) for command in with_device_code}
    code = _Code(commands, objects, [binary for name in names for binary in read.read(staging / name, name)])
    result = AuditResult()
    if job.audit_mode == "none":
        result.unverified.append("the matrix says `audit: none`")
    else:
        result.unverified += _check_targets(job, kernels, code)
    _check_kernels(job, kernels, code, result)
    return result


def _check_targets(job: Job, kernels: list[Unit], code: _Code) -> list[str]:
    """Fail unless all code is for the build's targets. Returns why some of it could not be read."""
    backend, targets, mode = job.backend, job.build.targets, job.audit_mode
    asked = list(dict.fromkeys([targets, *(unit.targets for unit in kernels if unit.targets)]))

    def faults_in(binaries: Iterable[Binary], mode: str) -> list[str]:
        return [fault for binary in binaries for fault in judge.wrong_targets(binary, backend, asked, mode)]

    # Objects come first: they name the source at fault, and a device link may pass over a wrong one in silence.
    faults = faults_in([*(binary for found in code.objects.values() for binary in found), *code.shipped], mode)
    for command in code.commands:
        faults += judge.wrong_march(files.shown(command.source), command.arguments, backend, targets[0], mode)
    _fail(faults, _HARD_CODED)
    pieces = [piece for binary in code.shipped for piece in binary.pieces]
    if mode == "compatible" and faults_in(code.shipped, "exact"):
        forms = read.spell([form for piece in pieces for form in piece.forms])
        console.notice(f"note: {job.build.id} holds {', '.join(forms)}; `audit: exact` would refuse that")

    if backend.accelerator and not backend.device_code:
        return [f"there is no reader for {backend.name} code, so its target was not read back"]
    unread = [reason for binary in code.shipped for reason in binary.unread]
    if backend.device_code and not unread and all(piece.scheme != backend.target_scheme for piece in pieces):
        names = ", ".join(binary.name for binary in code.shipped[:5])
        fault = f"{names}: asked for {', '.join(targets)}, found no device code"
        _fail([fault], "Check that the project builds its GPU sources.")
    return unread


def _check_kernels(job: Job, kernels: list[Unit], code: _Code, result: AuditResult) -> None:
    """Fail for a kernel that has no code or is over its budget, and list each one's functions."""
    attribution = Attribution(*code)
    shares = [(unit, attribution.claim(unit.name, job.sources_of(unit))) for unit in kernels if unit.sources]
    if job.audit_mode != "none":
        _fail([fault for unit, share in shares for fault in _missing_code(job, unit, share, result)], _NO_FUNCTION)
    excesses: list[str] = []
    for unit, share in shares:
        unknown = [figure for figure in unit.budget if all(getattr(each, figure) is None for each in share.functions)]
        if unknown and job.backend.accelerator:
            result.unchecked_budgets.append(f"kernel {unit.name}: its code does not show {', '.join(unknown)}")
        excesses += [fault for each in share.functions for fault in judge.over_budget(unit.name, each, unit.budget)]
        result.functions += [_entry(function, unit.name) for function in share.functions]
    _fail(excesses, "Lighten the kernel, or raise its budget in the matrix.")
    result.functions += [_entry(function, None) for function in attribution.unclaimed()]
    unlisted = [unit for unit in kernels if unit.budget and not unit.sources]
    result.unchecked_budgets += [f"kernel {unit.name}: it lists no sources" for unit in unlisted]


def _missing_code(job: Job, unit: Unit, share: Share, result: AuditResult) -> Iterator[str]:
    """Yield a fault if the kernel lacks code for one of its targets. Where that can't be told, note it."""
    forms = {function.target for function in share.functions}
    lacking = [target for target in unit.targets or () if not job.backend.scheme.best_rank(forms, target)]
    if not share.compiled:
        yield f"kernel {unit.name}: none of its sources was compiled"
    elif job.backend.device_code and lacking and share.complete:
        yield f"kernel {unit.name} yields no device function for {', '.join(lacking)}"
    elif job.backend.device_code and lacking:
        result.unverified.append(f"kernel {unit.name}: its device functions cannot be listed")


def _entry(function: Function, kernel: str | None) -> FunctionEntry:
    return {
        "name": function.name,
        "target": function.target,
        "registers": function.registers,
        "spills": function.spills,
        "shared_bytes": function.shared_bytes,
        "kernel": kernel,
    }


def _fail(faults: list[str], remedy: str) -> None:
    if shown := list(dict.fromkeys(faults)):
        more = [f"and {len(shown) - _MOST_FAULTS} more"] if len(shown) > _MOST_FAULTS else []
        raise BuildError("the audit failed:" + "".join(f"\n    {line}" for line in shown[:_MOST_FAULTS] + more), remedy)
