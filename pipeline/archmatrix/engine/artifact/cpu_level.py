"""Checks that host code needs no more of the CPU than its target says.

A GPU build has no such target, so there it finds what the code needs.
"""

from __future__ import annotations

from pathlib import Path

from archmatrix.audit import cpu_features
from archmatrix.audit.faults import some
from archmatrix.engine.artifact import instructions, wide_copies
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.host_code import Features, HostCode
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Command, Compiled
from archmatrix.engine.job import Job

_TOO_HIGH = (
    "Take the flag out, or name it under cmake.remove_flags. "
    "If the code is only used after a test of the CPU, list its sources under 'dispatch'."
)


def check(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Judge the compiles' flags, then the shipped binaries' instructions."""
    backend = job.backend
    target = job.build.targets[0]
    if backend.target_scheme == "plain":
        return
    if not backend.accelerator and not cpu_features.is_known_level(target):
        return
    code = HostCode(job, compiled, contents)
    if backend.accelerator:
        needed = code.needed_features()
        level = cpu_features.level_needed(needed)
        allowed = cpu_features.of_level(level) | needed
        result.host_level = None if level == "x86-64" else level
        _warn_of_this_machine(code, level, needed, result)
        if backend.host_machine(job.build.targets) != "x86_64":
            level = "aarch64"
    else:
        level = target
        allowed = cpu_features.of_level(target)
        _check_whole_binaries(code, level, allowed, result)
        if job.audit_mode == "exact":
            _check_none_is_lower(code, level, allowed, result)
    instructions.check_initialisers(code, level, allowed, result)
    wide_copies.check(code, allowed, result)
    _warn_of_single_files(code, level, allowed, result)
    instructions.warn_of_unexplained(code, level, allowed, result)


def _is_too_high(code: HostCode, command: Command, allowed: Features) -> bool:
    """Return whether a compile has more features on than are allowed, and is not dispatched."""
    excess = code.features(command) - allowed
    return bool(excess) and not code.is_dispatched(command.source)


def _check_whole_binaries(
    code: HostCode, level: str, allowed: Features, result: AuditResult
) -> None:
    """Fail for a binary of which every compile is above the level."""
    faults = []
    for link in code.used_by_everyone():
        commands = code.compiles_of(link)
        if not commands or not all(_is_too_high(code, each, allowed) for each in commands):
            continue
        first = commands[0]
        excess = cpu_features.spell(code.features(first) - allowed)
        names = some(code.shown(command.source) for command in commands)
        cause = code.flags.blame(first, allowed)
        faults.append(
            f"{names}: asked for {level}, found {cause}. So all of {link.name} may use {excess}"
        )
    result.fail(faults, _TOO_HIGH)


def _check_none_is_lower(
    code: HostCode, level: str, allowed: Features, result: AuditResult
) -> None:
    """Fail for a compile whose own -march takes away features of the level."""
    faults = []
    for command in code.commands.values():
        if allowed <= code.features(command):
            continue
        marches = [flag for flag in code.flags.of(command) if flag.startswith("-march=")]
        if not marches:
            continue
        in_force = marches[-1]
        if in_force != f"-march={level}" and not code.is_dispatched(command.source):
            faults.append(f"{code.shown(command.source)}: asked for {level}, found {in_force}")
    result.fail(faults, "Take the flag out, or list the source under 'dispatch'.")


def _warn_of_this_machine(
    code: HostCode, level: str, needed: Features, result: AuditResult
) -> None:
    """Warn of host code that needs more of the CPU than a level can say."""
    flags: set[str] = set()
    for command in code.commands.values():
        flags.update(code.flags.of(command))
    native = flags & {"-march=native", "-mcpu=native"}
    for flag in sorted(native):
        result.warnings.append(
            f"{flag} from {code.flags.origin(flag)} ties the host code to the CPU that built it. "
            "Name it under cmake.remove_flags"
        )
    beyond_level = needed - cpu_features.of_level(level)
    if beyond_level and not native:
        features = cpu_features.spell(beyond_level)
        result.warnings.append(f"the host code may use {features}, which `load` cannot check")


def _warn_of_single_files(
    code: HostCode, level: str, allowed: Features, result: AuditResult
) -> None:
    """Warn of the compiles that are above the level, once for each set of flags."""
    excused: set[Path] = set()
    for link in code.links:
        if link.name and code.is_dispatched(link.name):
            excused.update(command.output for command in code.compiles_of(link))
    by_flags: dict[tuple[str, ...], list[Command]] = {}
    for command in code.commands.values():
        if _is_too_high(code, command, allowed) and command.output not in excused:
            by_flags.setdefault(code.flags.of(command), []).append(command)
    for commands in by_flags.values():
        first = commands[0]
        names = some(code.shown(command.source) for command in commands)
        excess = cpu_features.spell(code.features(first) - allowed)
        cause = code.flags.blame(first, allowed)
        result.warnings.append(
            f"{names}: may use {excess}, above {level} ({cause}). "
            "If that code is only called after a test of the CPU, list it under 'dispatch'"
        )
