"""The user cache, which all projects share."""

from __future__ import annotations

import errno
import os
import stat
from pathlib import Path

_SHARED_FOLDER = "/var/tmp"


def root() -> Path:
    """Return the user cache. Raises PermissionError where its place belongs to another user."""
    chosen = os.environ.get("ARCHMATRIX_CACHE")
    if chosen:
        return Path(os.path.realpath(os.path.expanduser(chosen)))
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(base):  # no HOME, and a user id that the system does not know
        base = f"{_SHARED_FOLDER}/archmatrix-{os.getuid()}"
    cache = Path(base, "archmatrix")
    # Libraries are opened from the cache. Under /tmp, which containers also name as HOME, anyone
    # could have made it.
    for folder in (cache.parent, cache):
        if _is_world_writable(folder.parent):
            _claim(folder)
    return cache.resolve()


def _is_world_writable(folder: Path) -> bool:
    return folder.is_dir() and bool(folder.stat().st_mode & stat.S_IWOTH)


def _claim(folder: Path) -> None:
    """Make a private folder, or check that the one which is there is this user's."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid not in (0, os.getuid()):
        reason = "another user owns the folder for the cache"
        raise PermissionError(errno.EACCES, reason, str(folder))


def fetched(pattern: str) -> list[Path]:
    """Return the files of fetched toolchains that match a glob, newest first."""
    try:
        return sorted(toolchains().glob(f"*/{pattern}"), reverse=True)
    except OSError:  # there is no cache
        return []


def toolchains() -> Path:
    return root() / "toolchains"


def toolkits() -> Path:
    """Return the folder where a fetched compiler and its libraries are joined into one."""
    return root() / "toolkits"
