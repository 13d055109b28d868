"""Cheap signs of whether a file has changed, which need no reading of its contents."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from . import files
from .suffixes import HEADER_SUFFIXES

_LISTING = "glob:"


def listing(pattern: str) -> str:
    """Return a name that stands for the files that a glob matches, wherever a path can stand."""
    return _LISTING + pattern


def existence(path: str) -> str:
    """Return a name that stands for whether a path exists, whatever it holds."""
    return listing(glob.escape(path))


def pattern_of(name: str) -> str | None:
    """Return the glob that a name stands for, or None for an ordinary path."""
    return name.removeprefix(_LISTING) if name.startswith(_LISTING) else None


def signature(path: str | Path) -> str:
    """Return text that changes when a file does, even if its date is put back. It is empty for an absent file.

    A folder's signature changes when a header comes or goes.
    """
    if pattern := pattern_of(str(path)):
        matches = (match for match in glob.glob(pattern) if "/__pycache__" not in match)
        return files.digest(sorted(matches))
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return "/".join(["", *sorted(name for name in os.listdir(path) if name.endswith(HEADER_SUFFIXES))])
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def how_changed(path: str, before: str) -> str:
    """Say what has happened to a path whose signature is no longer `before`."""
    if pattern := pattern_of(path):
        return f"what matches {files.shown(pattern)} changed"
    return f"{files.shown(path)} {'has appeared' if not before else 'changed' if os.path.exists(path) else 'is gone'}"


class Clock:
    """Tells when paths last changed, by the time that the kernel sets and no program can put back."""

    def __init__(self) -> None:
        self._known: dict[str, int] = {}

    @staticmethod
    def now(file: Path) -> int:
        """Return the present moment, by touching a file. Dates come from a coarser clock than time.time."""
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        return file.stat().st_ctime_ns

    def last_change(self, path: str) -> int:
        """Return when the file was last written, or a link or folder on the way to it moved. 0 where it is absent."""
        if path not in self._known:
            self._known[path] = 0  # what a circle of links gives
            with suppress(OSError):
                self._known[path] = self._look(path)
        return self._known[path]

    def _look(self, path: str) -> int:
        status, folder = os.lstat(path), os.path.dirname(path)
        # A new entry sets both of a folder's dates, and is nothing to its other files. Moving it sets only one.
        got_entry = stat.S_ISDIR(status.st_mode) and status.st_ctime_ns == status.st_mtime_ns
        moments = [0 if got_entry else status.st_ctime_ns, self.last_change(folder)]
        if stat.S_ISLNK(status.st_mode):
            moments.append(
                self.last_change(os.path.normpath(os.path.join(os.path.realpath(folder), os.readlink(path))))
            )
        return max(moments)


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
