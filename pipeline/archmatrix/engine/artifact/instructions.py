"""Checks of the instructions in the shipped binaries, which show what a build's flags cannot."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from archmatrix.audit import cpu_features, cpu_readers, elf, initialisers, symbols
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.host_code import Features, HostCode
from archmatrix.engine.artifact.result import AuditResult
from archmatrix.engine.compiled import Link

_INITIALISER = (
    "A static initialiser runs when its binary is opened, before any test of the CPU. "
    "Move the global variable to a file without such flags, make it constexpr, "
    "or make it a static inside a function."
)


def check_initialisers(code: HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    """Fail for one that exceeds the level, and warn of one that changes the floating-point mode."""
    faults = []
    for name, binary in code.contents.linked():
        found = initialisers.of(binary)
        for initialiser in found:
            excess = initialiser.features - allowed
            if not excess:
                continue
            symbol = symbols.function_at(binary, initialiser.address)
            (function,) = symbols.demangled([symbol])
            features = cpu_features.spell(excess)
            finding = f"{name}: the initialiser {function} uses {features}, above {level}"
            if any(cpu_features.is_used_unasked(feature) for feature in excess):
                faults.append(finding)
            else:  # it was written on purpose, and no level could say that it is needed
                result.warnings.append(f"{finding}. A CPU without that cannot open it")
        sets_float_mode = any(initialiser.sets_float_mode for initialiser in found)
        if sets_float_mode and not binary.contents_of(".interp"):
            result.warnings.append(
                f"{name} changes the floating-point mode of the process that opens it, "
                "as to flush subnormals. "
                "Keep -ffast-math and -Ofast off its link line, which CMAKE_CXX_FLAGS is part of"
            )
    result.fail(faults, _INITIALISER)


def _used_in(path: str | Path) -> Features:
    """Return the features that the instructions of a binary, or of an archive's members, need."""
    used = Features()
    for binary in elf.each_in(path):
        used |= cpu_readers.features_used(binary)
    return used


def warn_of_unexplained(code: HostCode, level: str, allowed: Features, result: AuditResult) -> None:
    """Warn of instructions that no flag accounts for.

    They come from a prebuilt library, from assembly, an intrinsic or a target attribute.
    """
    links = {link.name: link for link in code.links}
    for name in code.contents.binaries:
        if code.is_dispatched(name):
            continue
        excess = _used_in(code.contents.folder / name) - allowed
        if not excess:
            continue
        suspects = {name: excess}
        if name in links:
            suspects = dict(_parts_using(code, links[name], excess))
        if not suspects:
            continue
        features = cpu_features.spell(Features().union(*suspects.values()))
        finding = f"{name} holds {features} instructions, above {level}"
        if name not in suspects:
            finding += f", from {some(suspects)}"
        result.warnings.append(
            f"{finding}. If they only run after a test of the CPU, list that file under 'dispatch'"
        )


def _parts_using(code: HostCode, link: Link, features: Features) -> Iterator[tuple[str, Features]]:
    """Yield each source and prebuilt library that uses features without a flag, with those."""
    for path in code.parts_of(link):
        source = path
        unexplained = features
        command = code.commands.get(path)
        if command:
            source = command.source
            unexplained = features - code.features(command)
        if code.is_dispatched(source) or code.job.is_toolchains(path):
            continue
        if unexplained:
            used = _used_in(path) & unexplained
            if used:
                yield code.shown(path), used
