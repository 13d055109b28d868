"""Cheap signs of whether an input has changed, which need no reading of its contents.

An input is named by a string. Most are paths. The functions `listing`, `existence`, `entries`,
`variable` and `program` name the other kinds, so that one table can hold all that a step depends
on.
"""

from __future__ import annotations

import fnmatch
import glob
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from . import files
from .suffixes import HEADER_SUFFIXES

NOT_FILES = ("/dev", "/proc", "/sys")
"""What lies in these folders is never an input."""

_LISTING = "glob:"
_ENTRIES = "entries:"
_VARIABLE = "env:"
_PROGRAM = "program:"


def listing(pattern: str) -> str:
    """Return the input that stands for the names that a glob matches."""
    return _LISTING + pattern


def existence(path: str) -> str:
    """Return the input that stands for whether a path exists, whatever it holds."""
    return listing(glob.escape(path))


def entries(folder: str) -> str:
    """Return the input that changes when a folder gains or loses any entry."""
    return _ENTRIES + folder


def variable(name: str) -> str:
    """Return the input that stands for an environment variable, or with `*` for all that match."""
    return _VARIABLE + name


def program(name: str) -> str:
    """Return the input that stands for the program that PATH gives for a name."""
    return _PROGRAM + name


def pattern_of(name: str) -> str | None:
    """Return the glob that an input stands for, if it is one."""
    return name.removeprefix(_LISTING) if name.startswith(_LISTING) else None


def variable_of(name: str) -> str | None:
    """Return the environment variable that an input stands for, if it is one."""
    return name.removeprefix(_VARIABLE) if name.startswith(_VARIABLE) else None


def signature(name: str | Path) -> str:
    """Return text that changes when an input does, even if a file's date is put back.

    An absent file's is empty.
    """
    name = str(name)
    if name.startswith("/"):
        return _of_path(name)
    pattern = pattern_of(name)
    if pattern:
        return _of_listing(pattern)
    variable_name = variable_of(name)
    if variable_name:
        return _of_variable(variable_name)
    if name.startswith(_PROGRAM):
        return _of_program(name.removeprefix(_PROGRAM))
    if name.startswith(_ENTRIES):
        return _of_path(name.removeprefix(_ENTRIES), by_headers=False)
    return _of_path(name)


def _of_path(path: str, *, by_headers: bool = True) -> str:
    """Return a path's signature.

    With `by_headers`, a folder's changes only when a header comes or goes.
    """
    try:
        status = os.stat(path)
        if by_headers and stat.S_ISDIR(status.st_mode):
            headers = [name for name in os.listdir(path) if name.endswith(HEADER_SUFFIXES)]
            return "/".join(["folder", *sorted(headers)])
    except OSError:
        return ""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _of_listing(pattern: str) -> str:
    matches = [match for match in glob.glob(pattern) if "/__pycache__" not in match]
    return files.digest(sorted(matches))


def _of_variable(pattern: str) -> str:
    names = fnmatch.filter(os.environ, pattern) if "*" in pattern else [pattern]
    values = {name: os.environ.get(name) for name in names}
    return files.digest(values)  # a hash, as a value may be a token


def _of_program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        return ""
    return _of_path(path)


def how_changed(name: str, before: str) -> str:
    """Say what has happened to an input whose signature is no longer `before`."""
    pattern = pattern_of(name)
    if pattern:
        return f"what matches {files.shown(pattern)} changed"
    variable_name = variable_of(name)
    if variable_name:
        return f"the environment variable {variable_name} changed"
    if name.startswith(_PROGRAM):
        return f"PATH gives another {name.removeprefix(_PROGRAM)}"
    if name.startswith(_ENTRIES):
        folder = name.removeprefix(_ENTRIES)
        return f"a file has come or gone in {files.shown(folder)}"
    if not before:
        return f"{files.shown(name)} has appeared"
    if os.path.exists(name):
        return f"{files.shown(name)} changed"
    return f"{files.shown(name)} is gone"


class Clock:
    """Tells when paths last changed, by the ctime, which no program can put back."""

    def __init__(self) -> None:
        self._known: dict[str, int] = {}

    @staticmethod
    def now(file: Path) -> int:
        """Return the present moment, by touching a file.

        Files' dates come from a coarser clock than time.time.
        """
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        return file.stat().st_ctime_ns

    def last_change(self, path: str) -> int:
        """Return when the file was last written, or a link or folder on the way to it moved.

        An absent file gives 0.
        """
        if path not in self._known:
            self._known[path] = 0  # what a circle of links gives
            with suppress(OSError):
                self._known[path] = self._look(path)
        return self._known[path]

    def _look(self, path: str) -> int:
        status = os.lstat(path)
        folder = os.path.dirname(path)
        latest = self.last_change(folder)
        # A new entry sets both of a folder's dates, and is nothing to its other files. Moving the
        # folder sets only one.
        got_entry = stat.S_ISDIR(status.st_mode) and status.st_ctime_ns == status.st_mtime_ns
        if not got_entry:
            latest = max(latest, status.st_ctime_ns)
        if stat.S_ISLNK(status.st_mode):
            target = os.path.join(os.path.realpath(folder), os.readlink(path))
            latest = max(latest, self.last_change(os.path.normpath(target)))
        return latest


def take(names: Iterable[str | Path]) -> dict[str, str]:
    """Return the signature of each input."""
    return {str(name): signature(name) for name in names}


def of_variables(names: Iterable[str]) -> dict[str, str]:
    """Return the signatures of these environment variables."""
    return take(variable(name) for name in names)


def first_changed(
    before: Mapping[str, str],
    hashes: Mapping[str, str] | None = None,
    seen: dict[str, str] | None = None,
) -> str | None:
    """Return the first input whose signature is not as `before`, if any.

    A file in `hashes` counts as unchanged while it has that hash. `seen` keeps signatures from one
    call to the next.
    """
    if seen is None:
        seen = {}
    for name, old in before.items():
        if name not in seen:
            seen[name] = signature(name)
        if seen[name] == old:
            continue
        if hashes and name in hashes and content(name) == hashes[name]:
            continue
        if name.startswith(_PROGRAM) and not seen[name]:
            continue  # what a program made is no worse for its leaving PATH
        return name
    return None


def content(path: str | Path) -> str:
    """Return a file's sha256 hash, or nothing where it can't be read."""
    try:
        return files.sha256(path)
    except OSError:
        return ""
