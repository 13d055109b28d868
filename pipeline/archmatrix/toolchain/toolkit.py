"""Joins a fetched compiler and its libraries into one folder, as projects expect of a toolkit.

The folder is made of symbolic links to the parts, so another set of libraries costs no download
and little space.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, files, usage
from archmatrix.system.locks import locked

_NOT_JOINED = (FETCHED_MARKER, "conda-meta")


def join(parts: Sequence[Path], compiler: str) -> Path:
    """Return one folder with the files of all the parts.

    The first part holds `compiler`, and wins any clash.
    """
    first = parts[0]
    if len(parts) == 1:
        return first
    key = files.digest(sorted(part.name for part in parts))[:8]
    root = cache.toolkits() / f"{first.name}-{key}"
    usage.hold(root)
    if _is_complete(root, compiler):
        return root
    with locked(cache.toolkits() / f"{first.name}.lock"):
        if not _is_complete(root, compiler):
            _make(root, parts, compiler)
    return root


def _make(root: Path, parts: Sequence[Path], compiler: str) -> None:
    files.remove(root)
    for part in parts:
        _link_files(part, root)
    # A compiler finds its headers from where its own file really is, so that one is a copy.
    real = (parts[0] / compiler).resolve()
    copy = root / real.relative_to(parts[0].resolve())
    copy.unlink()
    shutil.copy(real, copy)
    files.write(root / FETCHED_MARKER, files.to_json({"parts": parts}, indent=1))


def _is_complete(root: Path, compiler: str) -> bool:
    return (root / FETCHED_MARKER).exists() and (root / compiler).exists()


def _link_files(part: Path, root: Path) -> None:
    for folder, subfolders, names in os.walk(part):
        subfolders[:] = [name for name in subfolders if name not in _NOT_JOINED]
        here = root / os.path.relpath(folder, part)
        here.mkdir(parents=True, exist_ok=True)
        for name in (*subfolders, *names):
            source = Path(folder, name)
            # A -dev package links to a library that isn't fetched, which would hide the stub from
            # some searches.
            if name in _NOT_JOINED or not source.exists() or os.path.lexists(here / name):
                continue
            if source.is_symlink():
                (here / name).symlink_to(os.readlink(source))
            elif source.is_file():
                (here / name).symlink_to(source)


def remove_those_with(part: Path) -> None:
    """Remove the joined folders that a part belongs to."""
    for marker in cache.toolkits().glob(f"*/{FETCHED_MARKER}"):
        if f'/{part.name}"' in files.read_text(marker):
            files.remove(marker.parent)
