"""What an artifact needs of the machine that it runs on: shared libraries, and versions of the C and C++ ones."""

from __future__ import annotations

import os
from typing import NamedTuple

from archmatrix.audit import symbols
from archmatrix.engine.artifact.collect import Contents
from archmatrix.model import symbol_versions, versions

_SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libdl.so", "librt.so", "libpthread.so", "ld-linux")
_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI")


class Needs(NamedTuple):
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
        own = {
            library
            for library in binary.needs()
            if library not in held and not library.startswith(_SYSTEM_LIBRARIES)
        }
        libraries |= own
        if not contents.is_loaded(name):
            continue
        for_loading |= own
        for library, version in symbols.versions_needed(binary):
            if (
                library not in held
                and (found := symbol_versions.split(version))
                and found[0] in _FAMILIES
            ):
                newest[found[0]] = max(newest.get(found[0], "0"), found[1], key=versions.key)
    return Needs(sorted(libraries), sorted(libraries - for_loading), dict(sorted(newest.items())))
