"""Keeps an artifact's C++ statics apart from those of other packages in the process.

GCC marks a static of an inline function or template as unique, and the loader then gives every
library the first one of that name, whoever brought it. The linked files are edited, as a compiler
flag would miss prebuilt archives, and would part the artifact's own libraries from each other too.
"""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from archmatrix.audit import elf, symbol_table, symbols
from archmatrix.audit.symbol_table import Symbol
from archmatrix.engine.artifact.finder import LibraryFinder
from archmatrix.engine.artifact.portable import names, patch
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job
from archmatrix.system import files
from archmatrix.system.suffixes import HEADER_SUFFIXES
from archmatrix.toolchain import patchelf


def make_private(job: Job, staging: Path, compiled: Compiled) -> None:
    """Make each static its library's own, or the artifact's where several libraries have it."""
    libraries = patch.libraries_in(staging)
    finder = LibraryFinder(job, compiled, {})
    held = {path.name for path in staging.rglob("*")}
    statics = {path: _own_statics(path, finder, held) for path in libraries}
    owners: Counter[str] = Counter()
    for found in statics.values():
        owners.update(symbol.name for symbol in found)

    for path, found in statics.items():
        _make_weak(path, [symbol for symbol in found if owners[symbol.name] == 1])
    common = [name for name, count in owners.items() if count > 1]
    if common and not _is_for_other_builds(job, compiled):
        _rename(patch.binaries_in(staging), common, names.mark_of(job, libraries))


def _own_statics(path: Path, finder: LibraryFinder, held: set[str]) -> list[Symbol]:
    """Return a library's unique symbols, less those that it has in common with one that it needs.

    Those are the C++ library's or a framework's, which count on having only one.
    """
    with elf.opened(path) as library:
        assert library
        exported = symbol_table.read(library, ".dynsym")
        outside = [name for name in library.needs() if name not in held]
    unique = {symbol.name: symbol for symbol in exported if symbol.binding == symbol_table.UNIQUE}
    for name in outside:
        if not unique:
            break
        found = finder.find(name)
        if not found:
            continue
        with elf.opened(found) as other:
            theirs = symbols.defined(other, unique) if other else set()
        for each in theirs:
            del unique[each]
    return list(unique.values())


def _make_weak(path: Path, found: list[Symbol]) -> None:
    """Bind the symbols as Clang does. Then only what is linked to the library shares them."""
    if not found:
        return
    path.chmod(path.stat().st_mode | 0o200)
    with open(path, "r+b") as file:
        for symbol in found:
            offset, data = symbol.rebound(symbol_table.WEAK)
            file.seek(offset)
            file.write(data)


def _is_for_other_builds(job: Job, compiled: Compiled) -> bool:
    """Return whether it is a C++ library and no package: its users need its statics' real names."""
    has_headers = any(name.endswith(HEADER_SUFFIXES) for name in compiled.installed)
    return has_headers and not job.matrix.wheel


def _rename(binaries: Iterable[Path], common: list[str], mark: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "names")
        files.write(table, "".join(f"{name} {name}.{mark}\n" for name in common))
        for path in binaries:
            with elf.opened(path) as binary:
                assert binary
                used = {symbol.name for symbol in symbol_table.read(binary, ".dynsym")}
            if used.intersection(common):
                patchelf.edit(path, "--rename-dynamic-symbols", str(table))
