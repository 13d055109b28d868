"""What an artifact needs of a machine: shared libraries, and versions of the C and C++ ones."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

from archmatrix.audit import elf, symbols
from archmatrix.engine.artifact.collect import Contents
from archmatrix.model import symbol_versions, versions

_SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "ld-linux")
_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI")


@dataclass(frozen=True, kw_only=True)
class Needs:
    libraries: list[str]
    """The shared libraries that the artifact needs and does not hold."""
    only_for_programs: list[str]
    """Those of them that `load` can do without."""
    symbol_versions: dict[str, str]


def find(contents: Contents) -> Needs:
    held = {os.path.basename(entry["path"]) for entry in contents.files}
    libraries: set[str] = set()
    for_loading: set[str] = set()
    newest: dict[str, str] = {}
    for name, binary in contents.linked():
        not_held = set(binary.needs()) - held
        needed = {library for library in not_held if not library.startswith(_SYSTEM_LIBRARIES)}
        libraries |= needed
        if not contents.is_loaded(name):
            continue
        for_loading |= needed
        for family, number in _versions_needed(binary, held):
            newest[family] = max(newest.get(family, "0"), number, key=versions.key)
    return Needs(
        libraries=sorted(libraries),
        only_for_programs=sorted(libraries - for_loading),
        symbol_versions=dict(sorted(newest.items())),
    )


def _versions_needed(binary: elf.Elf, held: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the family and number of each symbol version that the machine must supply."""
    for library, version in symbols.versions_needed(binary):
        if library in held:
            continue
        parts = symbol_versions.split(version)
        if not parts:
            continue
        family, number = parts
        if family in _FAMILIES:
            yield family, number
