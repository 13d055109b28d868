"""Checks of the instructions in the shipped binaries, which show what the flags of a build cannot."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from archmatrix.audit import cpu_features, elf, symbols, x86
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.host_code import Features, HostCode
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Link

_INITIALISER = (
    "A static initialiser runs when its binary is opened, before any test of the CPU. Move the global variable to a "
    "file without such flags, make it constexpr, or make it a static inside a function."
)


def check_initialisers(code: HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    """Fail for one that exceeds the level, and warn of one that changes the floating-point mode."""
    faults = []
    for name, binary in code.contents.linked():
        found = x86.initialisers(binary)
        for initialiser in found:
            if excess := initialiser.features - allowed:
                (function,) = symbols.demangled([symbols.function_at(binary, initialiser.address)])
                faults.append(
                    f"{name}: the initialiser {function} uses {cpu_features.spell(excess)}, above {level}"
                )
        flushes = any(each.sets_float_mode for each in found) or (
            binary.machine != "x86_64" and _has_fast_math(binary)
        )
        if flushes and not binary.named(".interp"):
            result.warnings.append(
                f"{name} changes the floating-point mode of the process that opens it, as to flush subnormals. "
                "Keep -ffast-math and -Ofast off its link line, which CMAKE_CXX_FLAGS is part of"
            )
    result.fail(faults, _INITIALISER)


def _has_fast_math(binary: elf.Elf) -> bool:
    return any(b"\0set_fast_math\0" in names.get() for names in binary.named(".strtab"))


def _used_in(path: str | Path) -> Features:
    return Features().union(*map(x86.features_used, elf.each_in(path)))


def warn_of_unexplained(code: HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    """Warn of instructions that no flag accounts for: those of a prebuilt library, assembly or a target attribute."""
    links = {link.name: link for link in code.links}
    for name in code.contents.binaries:
        if code.is_dispatched(name) or not (
            excess := _used_in(code.contents.folder / name) - allowed
        ):
            continue
        suspects = list(_parts_using(code, links[name], excess)) if name in links else [name]
        if suspects:
            source = "" if suspects == [name] else f", from {some(suspects)}"
            result.warnings.append(
                f"{name} holds {cpu_features.spell(excess)} instructions, above {level}{source}. "
                "If they only run after a test of the CPU, list that file under 'dispatch'"
            )


def _parts_using(code: HostCode, link: Link, features: Features) -> Iterator[str]:
    """Yield the sources and prebuilt libraries of a binary that use one of the features without a flag for it."""
    archives = {part.output: part.inputs for part in code.links if part.kind == "static"}
    for path in (
        path
        for each in link.inputs
        for path in archives.get(each, [each])
        if path.endswith((".o", ".a"))
    ):
        command = code.commands.get(path)
        unexplained = features - code.features(command) if command else features
        excused = code.is_dispatched(command.source if command else path) or code.job.is_toolchains(
            path
        )
        if unexplained and not excused and _used_in(path) & unexplained:
            yield code.shown(path)
