"""Finds the linked binaries of a staged artifact, and edits them with patchelf."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from archmatrix.audit import elf, read
from archmatrix.toolchain import patchelf


def binaries_in(folder: Path, *, with_programs: bool = True) -> list[Path]:
    paths = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    found = []
    for path in sorted(paths):
        with elf.opened(path) as binary:
            if not binary or not binary.is_linked_for_host:
                continue
            if with_programs or not binary.is_program():
                found.append(path)
    return found


def libraries_in(folder: Path) -> list[Path]:
    return binaries_in(folder, with_programs=False)


def fingerprint(path: Path) -> str:
    """Return a hash of a library's code and data.

    Its search path, which names this machine's folders, is left out.
    """
    state = hashlib.sha256()
    with elf.opened(path) as binary:
        assert binary
        for name in (".text", ".rodata", ".data", *read.DEVICE_SECTIONS):
            for span in binary.contents_of(name):
                for _, block in span.blocks():
                    state.update(block)
    return state.hexdigest()


def let_find(path: Path, library: Path) -> None:
    """See that a binary's search path leads to this library of the artifact."""
    if any((folder / library.name).exists() for folder in elf.own_search_folders(path)):
        return
    relative = os.path.relpath(library.parent, path.parent)
    entry = f"$ORIGIN/{relative}".removesuffix("/.")
    patchelf.edit(path, "--add-rpath", entry)
