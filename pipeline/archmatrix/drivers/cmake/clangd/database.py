"""Keeps build/compile_commands.json, where clangd looks unasked, for all of a project's builds.

It lies among the build trees, so it is no input of any build. A user's own compile_commands.json
beside the sources, or a .clangd that names one, comes first for clangd.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from archmatrix.drivers.cmake import graph
from archmatrix.drivers.cmake.clangd.entries import Entries, Entry
from archmatrix.drivers.cmake.tree import Tree
from archmatrix.system import files
from archmatrix.system.locks import locked

# The format allows no key of our own, so `output`, which clangd has no use for, marks an entry.
_NATIVE = "archmatrix"
_TRANSLATED = "archmatrix-hipified"


def add_sources(tree: Tree, originals: Mapping[str, str]) -> None:
    """Enter a configured tree's sources, so that clangd can help even if they don't compile."""
    entries = Entries(tree, originals)
    entries.write_headers()
    _merge(tree, entries.of_sources())


def add_headers(tree: Tree, originals: Mapping[str, str]) -> None:
    """Enter the headers that a built tree's compiles read."""
    read = graph.headers_read(tree.path)
    _merge(tree, Entries(tree, originals).of_headers(read))


def _merge(tree: Tree, entries: Iterable[Entry]) -> None:
    """Put the entries in place of earlier ones, unless the file is someone else's."""
    layout = tree.job.layout
    if layout.area:  # such as the proof of a floor, with an older toolkit
        return
    path = layout.build / "compile_commands.json"
    with locked(layout.private("locks", "_clangd")):
        earlier = _read_if_ours(path)
        if earlier is None:
            return
        by_file = {each["file"]: each for each in earlier if _is_alive(each)}
        for entry in entries:
            # CUDA's own headers say more of a CUDA source than HIP's do.
            is_native = entry.file in by_file and by_file[entry.file]["output"] == _NATIVE
            if entry.is_translated and is_native:
                continue
            by_file[entry.file] = {
                "directory": str(tree.path),
                "file": entry.file,
                "arguments": [*entry.flags, "-c", entry.file],
                "output": _TRANSLATED if entry.is_translated else _NATIVE,
            }
        if by_file:
            lines = [json.dumps(by_file[file], ensure_ascii=False) for file in sorted(by_file)]
            files.write(path, "[\n" + ",\n".join(lines) + "\n]\n")


def _read_if_ours(path: Path) -> list[dict[str, Any]] | None:
    """Return the entries of the file, or None if we did not write it."""
    if not os.path.lexists(path):
        return []
    if path.is_symlink():
        return None
    try:
        entries = json.loads(os.fsdecode(path.read_bytes()))
        is_ours = entries and all(each["output"] in (_NATIVE, _TRANSLATED) for each in entries)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return list(entries) if is_ours else None


def _is_alive(entry: Mapping[str, Any]) -> bool:
    return os.path.isfile(entry["file"]) and os.path.isdir(entry["directory"])
