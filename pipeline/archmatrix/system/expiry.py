"""Frees what has not been used for a while in the user cache."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archmatrix.system import cache, console, files, usage

DAY = 24 * 60 * 60

KINDS = {
    "joined toolkits": ["toolkits/*"],  # before the toolchains that they are made of
    "toolchains": ["toolchains/*", "downloads/*"],
    "jit results": ["jit/*"],
    "simulators": ["simulator/*", "compiled-by-tests/*"],
    # A simulator that is used goes on gathering the kernels of every edit.
    "translations": [
        "simulator/*/compiled/*",
        "simulator/*/sources/*",
        "simulator/*/modules/*/*/*",
    ],
    "answers": [
        f"{topic}/*"
        for topic in (
            "assembled",
            "compiler-ids",
            "compilers",
            "cpu-features",
            "device-code",
            "failed-fetches",
            "hashes",
            "matrices",
            "stamps",
        )
    ],
}
"""The places of all that can expire. ccache has a limit of its own."""

# ARCHMATRIX_CACHE may name a folder that has other things too. Each entry of ours has a hash.
_OURS = re.compile(r"(.+-)?[0-9a-f]{8,32}(-old-runtime-[\d.]+)?|\d{10,}-\d+")
_WORKING_DAYS = 10


class Entry(NamedTuple):
    root: Path
    path: Path

    @property
    def name(self) -> str:
        return str(self.path.relative_to(self.root))

    @property
    def last_used(self) -> float:
        times = [0.0]
        for path in (self.path, usage.stamp(self.root, self.name)):
            with suppress(FileNotFoundError, NotADirectoryError):
                times.append(path.lstat().st_mtime)
        return max(times)

    @property
    def is_in_use(self) -> bool:
        with usage.claimed(self.root, self.name) as is_free:
            return not is_free


def entries(kind: str) -> list[Entry]:
    root = cache.root()
    paths = [path for pattern in KINDS[kind] for path in sorted(root.glob(pattern))]
    return [Entry(root, path) for path in paths if _OURS.fullmatch(path.name)]


def prune(before: float) -> int:
    """Remove all that was last used before a time, and is not in use. Returns the bytes freed."""
    trash = cache.root() / usage.RECORDS / "trash"
    for kind in KINDS:
        parts = _parts_of_toolkits() if kind == "toolchains" else ""
        for entry in entries(kind):
            if entry.last_used < before and f'/{entry.path.name}"' not in parts:
                _discard(entry, before, trash)
    freed = 0
    for path in trash.glob("*"):  # with any that an earlier run was stopped in
        with suppress(FileNotFoundError):  # another process is at it too
            size = files.size_on_disk(path)
            files.remove(path)
            freed += size
    return freed


def _parts_of_toolkits() -> str:
    """Return the toolkits' markers, which name the toolchains that they link to."""
    return "".join(files.peek(marker) for marker in cache.toolkits().glob("*/archmatrix-*.json"))


def _discard(entry: Entry, before: float, trash: Path) -> None:
    """Move an entry away in one step, so that nobody finds half of it."""
    with usage.claimed(entry.root, entry.name) as is_free:
        if is_free and entry.last_used < before and os.path.lexists(entry.path):
            trash.mkdir(parents=True, exist_ok=True)
            entry.path.rename(trash / os.urandom(8).hex())
            with suppress(FileNotFoundError, NotADirectoryError):
                usage.stamp(entry.root, entry.name).unlink()


def prune_daily(days: int) -> None:
    """Prune what was not used for so many days, unless that has been done today.

    The cache must also have been used without it on several days. Otherwise an image that was made
    months ago would lose all that its first build leaves out, and may have no network to fetch it.
    """
    with suppress(OSError):  # which includes that today is noted already, and a read-only cache
        calendar = cache.root() / usage.RECORDS / "days"
        calendar.mkdir(parents=True, exist_ok=True)
        (calendar / time.strftime("%F")).touch(exist_ok=False)
        noted = sorted(calendar.iterdir())
        for day in noted[:-_WORKING_DAYS]:
            day.unlink()
        if not days or len(noted) < _WORKING_DAYS:
            return
        freed = prune(min(time.time() - days * DAY, noted[-_WORKING_DAYS].stat().st_mtime))
        if freed >= 1e6:
            console.notice(
                f"note: freed {freed / 1e6:.0f} MB of the user cache, unused for {days} days. "
                "ARCHMATRIX_CACHE_DAYS=0 keeps everything."
            )
