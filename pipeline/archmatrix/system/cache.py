"""The user cache, which all projects share."""

from __future__ import annotations

import errno
import functools
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import files

_SHARED_FOLDER = "/var/tmp"


def root() -> Path:
    """Return the user cache. Raises PermissionError where its place belongs to another user."""
    if chosen := os.environ.get("ARCHMATRIX_CACHE"):
        return Path(os.path.realpath(os.path.expanduser(chosen)))
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(base):  # no HOME, and a user id that the system does not know
        base = f"{_SHARED_FOLDER}/archmatrix-{os.getuid()}"
    cache = Path(base, "archmatrix")
    # Libraries are opened from the cache. Under /tmp, which containers also name as HOME, anyone could have made it.
    for folder in (cache.parent, cache):
        if folder.parent.is_dir() and folder.parent.stat().st_mode & stat.S_IWOTH:
            _claim(folder)
    return cache.resolve()


def _claim(folder: Path) -> None:
    """Make a private folder, or check that the one which is there is this user's."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid not in (0, os.getuid()):
        raise PermissionError(
            errno.EACCES, "another user owns the folder for the cache", str(folder)
        )


def fetched(pattern: str) -> list[Path]:
    """Return the files of fetched toolchains that match a glob, newest first. Without a cache there are none."""
    try:
        return sorted(toolchains().glob(f"*/{pattern}"), reverse=True)
    except OSError:
        return []


def toolchains() -> Path:
    return root() / "toolchains"


def toolkits() -> Path:
    """Return the folder where a fetched compiler and its libraries are joined into one."""
    return root() / "toolkits"


def schema_folder() -> Path:
    """Return the folder of the JSON schemas.

    A wheel carries the schemas inside the package; a checkout has them at its top.
    """
    packaged = files.PACKAGE / "schema"
    return packaged if packaged.is_dir() else files.PACKAGE.parents[1] / "schema"


@functools.cache
def own_version() -> str:
    """Return a text that changes with any file of archmatrix, so that nothing cached outlives the code that made it."""
    state = []
    for top in (files.PACKAGE, schema_folder()):
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            state += [(name, os.stat(f"{folder}/{name}").st_mtime_ns) for name in names]
    return files.digest(sorted(state))


def _memo(topic: str, key: object) -> Path:
    return root() / topic / files.digest(own_version(), key)[:32]


def recall(topic: str, key: object) -> dict[str, Any]:
    with suppress(OSError):
        return files.load_state(_memo(topic, key))
    return {}


def remember(topic: str, key: object, value: Mapping[str, object]) -> None:
    with suppress(OSError):  # a read-only or full cache only costs time
        files.save_state(_memo(topic, key), value)
