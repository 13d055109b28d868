"""Checks an artifact's files against their hashes.

A large file is read once, and then only when it has changed.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from ..model.errors import DamagedError
from ..system import cache, files
from . import advice
from .manifest import NAME, REMEDY, FileEntry, place_of

_LARGE = 1 << 20
_SECOND = 10**9


@advice.explaining_unreadable_files()
def verify_files(folder: Path, entries: list[FileEntry]) -> None:
    """Raise unless every listed path is inside the folder, and its file has its hash.

    The file itself lies elsewhere only where its entry says that it was moved.
    """
    real_folder = os.path.realpath(folder)
    # uv's symlink mode, Nix and Bazel install each file as a link, the manifest among them.
    linked_folder = os.path.dirname(os.path.realpath(folder / NAME))
    for entry in entries:
        name = entry["path"]
        listed = os.path.realpath(folder / name)
        if os.path.isabs(name) or not files.within(listed, real_folder, linked_folder):
            message = f"{folder / NAME} lists {name!r}, which is outside the artifact's folder"
            raise DamagedError(message, advice.either(builder=REMEDY, wheel_user=advice.REINSTALL))
        _verify_file(place_of(folder, entry), entry)


def _verify_file(place: Path, entry: FileEntry) -> None:
    path = os.path.realpath(place)
    if not os.path.isfile(path):
        remedy = advice.either(builder=REMEDY, wheel_user=advice.for_missing_files())
        raise DamagedError(f"{place} is missing", remedy)
    if _sha256(path) != entry["sha256"]:
        message = f"{place} does not have the sha256 hash that its manifest gives"
        raise DamagedError(message, advice.either(builder=REMEDY, wheel_user=advice.CHANGED))


def _sha256(path: str) -> str:
    """Return a file's hash, from the user cache while the file's status is as when it was read.

    The status includes the time of its last change, which the kernel sets and no program can put
    back.
    """
    started = time.time_ns()
    status = os.stat(path)
    if status.st_size < _LARGE:
        return files.sha256(path)
    try:
        note = cache.root() / "hashes" / files.digest(path)[:32]
    except OSError:
        return files.sha256(path)

    stamp = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    known = files.load_state(note)
    if known.get("stamp") == stamp:
        return str(known["sha256"])
    sha256 = files.sha256(path)
    # A second change within one tick of the file system's clock would leave the status as it is.
    has_fine_clock = status.st_ctime_ns % _SECOND != 0
    tick = _SECOND // 50 if has_fine_clock else 2 * _SECOND
    if status.st_ctime_ns < started - tick:
        with suppress(OSError):  # a read-only cache only costs time
            files.save_state(note, {"stamp": stamp, "sha256": sha256})
    return sha256
