"""Cheap signs of whether a file has changed, which need no reading of its contents."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from archmatrix.system import files
from archmatrix.system.suffixes import HEADER_SUFFIXES


def signature(path: str | Path) -> str:
    """Return text that changes when a file does, even if its date is put back. It is empty for an absent file.

    A folder's signature changes when a header comes or goes.
    """
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return "/".join(["", *sorted(name for name in os.listdir(path) if name.endswith(HEADER_SUFFIXES))])
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def take(paths: Iterable[str | Path]) -> dict[str, str]:
    """Return the signature of each path."""
    return {str(path): signature(path) for path in paths}


def first_changed(
    before: Mapping[str, str], hashes: Mapping[str, str] | None = None, seen: dict[str, str] | None = None
) -> str | None:
    """Return the first path whose signature is not as `before`, if any.

    A file in `hashes` counts as unchanged while it has that hash. `seen` keeps signatures from one call to the next.
    """
    seen = {} if seen is None else seen
    for path, old in before.items():
        if (now := seen.get(path)) is None:
            now = seen[path] = signature(path)
        if now != old and not (hashes and path in hashes and content(path) == hashes[path]):
            return path
    return None


def content(path: str | Path) -> str:
    """Return a file's sha256 hash, or nothing where it can't be read."""
    try:
        return files.sha256(path)
    except OSError:
        return ""
