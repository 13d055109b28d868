"""Records which entries of the user cache are in use, and when each last was.

An entry is a file or a folder two levels below the cache, such as `toolchains/nvcc-...`. A process
that uses one locks a byte for it until it ends. All those bytes are in one file, so a process needs
only one descriptor however many entries it uses.
"""

from __future__ import annotations

import fcntl
import functools
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import cache

RECORDS = "usage"
"""The folder of the cache in which this module keeps its own files."""

_held: set[tuple[Path, str]] = set()


@functools.cache
def _lock_file(root: Path) -> int:
    """Return its descriptor. Closing any would free all of this process's locks."""
    (root / RECORDS).mkdir(parents=True, exist_ok=True)
    return os.open(root / RECORDS / "lock", os.O_RDWR | os.O_CREAT, 0o666)


def _lock(root: Path, entry: str, mode: int) -> None:
    fcntl.lockf(_lock_file(root), mode, 1, zlib.crc32(os.fsencode(entry)))


def _entry_of(relative_path: str) -> str:
    return "/".join(relative_path.split("/")[:2])


def stamp(root: Path, entry: str) -> Path:
    """Return the file whose date is that of the entry's last use."""
    return root / RECORDS / entry


def hold(*paths: str | Path) -> None:
    """Keep the entries in which these paths lie from expiring. Paths outside the cache are ignored.

    Call it before looking whether the entry is there.
    """
    with suppress(OSError):  # nothing expires from a cache that can't be written to
        root = cache.root()
        prefix = f"{root}/"
        inside = [path[len(prefix) :] for path in map(str, paths) if path.startswith(prefix)]
        for entry in {_entry_of(path) for path in inside if "/" in path}:
            _lock(root, entry, fcntl.LOCK_SH)
            _held.add((root, entry))
            stamp(root, entry).parent.mkdir(exist_ok=True)
            stamp(root, entry).touch()


@contextmanager
def claimed(root: Path, relative_path: str) -> Iterator[bool]:
    """Yield whether no process holds a path's entry. If so, none can start to within the block."""
    entry = _entry_of(relative_path)
    if (root, entry) in _held:
        yield False
        return
    try:
        _lock(root, entry, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # POSIX allows either for a lock that is taken
        yield False
        return
    try:
        yield True
    finally:
        _lock(root, entry, fcntl.LOCK_UN)
