"""Checks that host code needs no more of the CPU than its target says, or for a GPU build finds what it needs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from archmatrix.audit import cpu_features, elf, symbols, x86
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.cpu_flags import CpuFlags
from archmatrix.engine.artifact.result import AuditResult, some
from archmatrix.engine.compiled import Command, Compiled, Link
from archmatrix.engine.job import Job
from archmatrix.matrix import sources

Features = frozenset[str]

_TOO_HIGH = (
    "Take the flag out, or name it under cmake.remove_flags. If the code is only used after a test of the CPU, "
    "list its sources under 'dispatch'."
)
_INITIALISER = (
    "A static initialiser runs when its binary is opened, before any test of the CPU. Move the global variable to a "
    "file without such flags, make it constexpr, or make it a static inside a function."
)


def check(job: Job, compiled: Compiled, contents: Contents, result: AuditResult) -> None:
    """Judge the compiles' flags, then the shipped binaries' instructions."""
    backend, target = job.backend, job.build.targets[0]
    if backend.target_scheme == "plain" or not (backend.accelerator or cpu_features.is_known_level(target)):
        return
    code = _HostCode(job, compiled, contents)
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
    _check_initialisers(code, level, allowed, result)
    _warn_of_single_files(code, level, allowed, result)
    _warn_of_instructions(code, level, allowed, result)


class _HostCode:
    """A build's compiles and binaries, with the features that each compile was allowed."""

    def __init__(self, job: Job, compiled: Compiled, contents: Contents) -> None:
        self.job, self.links, self.contents = job, compiled.links, contents
        self.flags = CpuFlags(job, compiled.inputs)
        self.commands = {str(command.output): command for command in compiled.commands if command.output.is_file()}
        self._folder, self._patterns = job.matrix.source(job.backend), job.settings.dispatch
        self._dispatched = {path for each in self._patterns for path in sources.expand(job.matrix, self._folder, each)}

    def features(self, command: Command) -> Features:
        return self.flags.features(self.flags.of(command))

    def shown(self, path: str) -> str:
        """Return a file's name for a message, or for an object that of its source."""
        return self.job.shown(self.commands[path].source if path in self.commands else path)

    def is_dispatched(self, path: str) -> bool:
        """Return whether `dispatch` names a source, a prebuilt library or a file of the artifact."""
        name = os.path.relpath(self._folder / path, self._folder)
        return path in self._dispatched or any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def compiles_of(self, link: Link) -> list[Command]:
        """Return a binary's own compiles, or where it has none, those of the static libraries that it is made of."""
        own = [self.commands[path] for path in link.inputs if path in self.commands]
        parts = (part for part in self.links if part.kind == "static" and part.output in link.inputs)
        return own or [command for part in parts for command in self.compiles_of(part)]

    def used_by_everyone(self) -> list[Link]:
        """Return the shipped binaries that are no plug-in, no test and no part of another."""
        parts = {path for link in self.links for path in link.inputs}
        return [
            link
            for link in self.links
            if link.name and self.contents.role(link.name) != "test" and not self.is_dispatched(link.name)
            if link.kind != "module" and not (link.kind == "static" and link.output in parts)
        ]

    def common_features(self, commands: list[Command]) -> Features:
        """Return the features that every one of these compiles has on, unless one is dispatched."""
        each = [Features() if self.is_dispatched(command.source) else self.features(command) for command in commands]
        return Features.intersection(*each) if each else Features()

    def needed_features(self) -> Features:
        """Return what all the host sources, or all the device sources, of some binary have on.

        The two kinds count apart, as CMake keeps their flags apart.
        """
        groups = [
            [
                command
                for command in self.compiles_of(link)
                if command.source.endswith(self.job.backend.suffixes) == kind
            ]
            for link in self.used_by_everyone()
            if link.name and self.contents.is_loaded(link.name)
            for kind in (True, False)
        ]
        return Features().union(*map(self.common_features, groups))


def _check_whole_binaries(code: _HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    faults = []
    for link in code.used_by_everyone():
        commands = code.compiles_of(link)
        above = [each for each in commands if code.features(each) - allowed and not code.is_dispatched(each.source)]
        if above and above == commands:
            excess = cpu_features.spell(code.features(above[0]) - allowed)
            names = some(code.shown(command.source) for command in above)
            cause = code.flags.blame(above[0], allowed)
            faults.append(f"{names}: asked for {level}, found {cause}. So all of {link.name} may use {excess}")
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


def _warn_of_this_machine(code: _HostCode, level: str, needed: Features, result: AuditResult) -> None:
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
        result.warnings.append(f"the host code may use {cpu_features.spell(unnamed)}, which `load` cannot check")


def _warn_of_single_files(code: _HostCode, level: str, allowed: Features, result: AuditResult) -> None:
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
        names, excess = some(code.shown(each.source) for each in commands), code.features(commands[0]) - allowed
        result.warnings.append(
            f"{names}: may use {cpu_features.spell(excess)}, above {level} ({code.flags.blame(commands[0], allowed)}). "
            "If that code is only called after a test of the CPU, list it under 'dispatch'"
        )


def _check_initialisers(code: _HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    faults = []
    for name, binary in code.contents.linked():
        found = x86.initialisers(binary)
        for initialiser in found:
            if excess := initialiser.features - allowed:
                (function,) = symbols.demangled([symbols.function_at(binary, initialiser.address)])
                faults.append(f"{name}: the initialiser {function} uses {cpu_features.spell(excess)}, above {level}")
        flushes = any(each.sets_float_mode for each in found) or (binary.machine != "x86_64" and _has_fast_math(binary))
        if flushes and not binary.named(".interp"):
            result.warnings.append(
                f"{name} changes the floating-point mode of the process that opens it, as to flush subnormals. "
                "Keep -ffast-math and -Ofast off its link line, which CMAKE_CXX_FLAGS is part of"
            )
    result.fail(faults, _INITIALISER)


def _has_fast_math(binary: elf.Elf) -> bool:
    return any(b"\0set_fast_math\0" in names.get() for names in binary.named(".strtab"))


def _used_in(paths: Iterable[str | Path]) -> Features:
    return Features().union(*(x86.features_used(member) for path in paths for member in elf.each_in(path)))


def _warn_of_instructions(code: _HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    """Warn of instructions that no flag accounts for: those of a prebuilt library, assembly or a target attribute."""
    links = {link.name: link for link in code.links}
    for name in code.contents.binaries:
        if code.is_dispatched(name) or not (excess := _used_in([code.contents.folder / name]) - allowed):
            continue
        if not (link := links.get(name)):
            suspects = [name]
        else:
            archives = {part.output: part.inputs for part in code.links if part.kind == "static"}
            parts = (path for each in link.inputs for path in archives.get(each, [each]))
            suspects = []
            for path in (path for path in parts if path.endswith((".o", ".a"))):
                command = code.commands.get(path)
                unexplained = excess - (code.features(command) if command else Features())
                if (
                    unexplained
                    and not code.is_dispatched(command.source if command else path)
                    and not code.job.is_toolchains(path)
                ):
                    suspects += [code.shown(path)] if _used_in([path]) & unexplained else []
        if suspects:
            source = "" if suspects == [name] else f", from {some(suspects)}"
            result.warnings.append(
                f"{name} holds {cpu_features.spell(excess)} instructions, above {level}{source}. "
                "If they only run after a test of the CPU, list that file under 'dispatch'"
            )
