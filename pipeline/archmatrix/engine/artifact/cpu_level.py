"""Checks that host code needs no more of the CPU than its target says, or for a GPU build finds what it needs."""

from __future__ import annotations

from archmatrix.audit import cpu_features
from archmatrix.audit.faults import some
from archmatrix.engine.artifact import instructions
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.host_code import Features, HostCode
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Command, Compiled
from archmatrix.engine.job import Job

_TOO_HIGH = (
    "Take the flag out, or name it under cmake.remove_flags. If the code is only used after a test of the CPU, "
    "list its sources under 'dispatch'."
)


def check(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Judge the compiles' flags, then the shipped binaries' instructions."""
    backend, target = job.backend, job.build.targets[0]
    if backend.target_scheme == "plain" or not (
        backend.accelerator or cpu_features.is_known_level(target)
    ):
        return
    code = HostCode(job, compiled, contents)
    if backend.accelerator:
        needed = code.needed_features()
        level = cpu_features.level_needed(needed)
        allowed = cpu_features.of_level(level) | needed
        result.host_level = None if level == "x86-64" else level
        _warn_of_this_machine(code, level, needed, result)
        level = level if backend.host_machine(job.build.targets) == "x86_64" else "aarch64"
    else:
        level, allowed = target, cpu_features.of_level(target)
        _check_whole_binaries(code, level, allowed, result)
    instructions.check_initialisers(code, level, allowed, result)
    _warn_of_single_files(code, level, allowed, result)
    instructions.warn_of_unexplained(code, level, allowed, result)


def _check_whole_binaries(
    code: HostCode, level: str, allowed: Features, result: AuditResult
) -> None:
    faults = []
    for link in code.used_by_everyone():
        commands = code.compiles_of(link)
        above = [
            each
            for each in commands
            if code.features(each) - allowed and not code.is_dispatched(each.source)
        ]
        if above and above == commands:
            excess = cpu_features.spell(code.features(above[0]) - allowed)
            names = some(code.shown(command.source) for command in above)
            cause = code.flags.blame(above[0], allowed)
            faults.append(
                f"{names}: asked for {level}, found {cause}. So all of {link.name} may use {excess}"
            )
    result.fail(faults, _TOO_HIGH)
    if code.job.audit_mode == "exact":
        below = [each for each in code.commands.values() if allowed - code.features(each)]
        faults = [
            f"{code.shown(each.source)}: asked for {level}, found {marches[-1]}"
            for each in below
            if (marches := [flag for flag in code.flags.of(each) if flag.startswith("-march=")])
            if marches[-1] != f"-march={level}" and not code.is_dispatched(each.source)
        ]
        result.fail(faults, "Take the flag out, or list the source under 'dispatch'.")


def _warn_of_this_machine(
    code: HostCode, level: str, needed: Features, result: AuditResult
) -> None:
    native = {
        flag
        for each in code.commands.values()
        for flag in code.flags.of(each)
        if flag in ("-march=native", "-mcpu=native")
    }
    for flag in sorted(native):
        result.warnings.append(
            f"{flag} from {code.flags.origin(flag)} ties the host code to the CPU that built it. "
            "Name it under cmake.remove_flags"
        )
    if not native and (unnamed := needed - cpu_features.of_level(level)):
        result.warnings.append(
            f"the host code may use {cpu_features.spell(unnamed)}, which `load` cannot check"
        )


def _warn_of_single_files(
    code: HostCode, level: str, allowed: Features, result: AuditResult
) -> None:
    excused = {
        each.output
        for link in code.links
        if link.name and code.is_dispatched(link.name)
        for each in code.compiles_of(link)
    }
    by_flags: dict[tuple[str, ...], list[Command]] = {}
    for command in code.commands.values():
        if (
            code.features(command) - allowed
            and not code.is_dispatched(command.source)
            and command.output not in excused
        ):
            by_flags.setdefault(code.flags.of(command), []).append(command)
    for commands in by_flags.values():
        names, excess = (
            some(code.shown(each.source) for each in commands),
            code.features(commands[0]) - allowed,
        )
        result.warnings.append(
            f"{names}: may use {cpu_features.spell(excess)}, above {level} ({code.flags.blame(commands[0], allowed)}). "
            "If that code is only called after a test of the CPU, list it under 'dispatch'"
        )
