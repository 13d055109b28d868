"""Puts a finished artifact in place. At any moment the folder is the old result or the new."""

from __future__ import annotations

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archmatrix.engine import attempts
from archmatrix.engine.job import Job
from archmatrix.model.errors import DamagedError, UsageError
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files

# From Linux's headers, for renameat2.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def _files_at(folder: Path) -> set[str]:
    """Return the names of the files under a folder, or "." for a file that is in its place."""
    if not folder.is_dir():
        return {"."} if os.path.lexists(folder) else set()
    names = set()
    for path in folder.rglob("*"):
        is_file = path.is_file() or path.is_symlink()
        if is_file and "__pycache__" not in path.parts:
            names.add(str(path.relative_to(folder)))
    return names


def _users_files(job: Job) -> set[str]:
    """Return the files in the artifact's folder that no build put there.

    Raises unless a build made the folder.
    """
    folder = job.artifact
    present = _files_at(folder)
    if not present:
        return set()
    try:
        known = [manifests.read(folder)]
    except DamagedError:
        # Without a manifest, it is ours only if it holds nothing but what builds on record made.
        known = attempts.manifests_built(job.layout, job.build)
        if not known or present - _listed_in(known):
            raise UsageError(
                f"{files.shown(folder)} holds files that archmatrix did not put there",
                "Move them elsewhere, or delete the folder if it is a damaged artifact.",
            ) from None
    unlisted = present - _listed_in(known)
    return {name for name in unlisted if not (folder / name).is_dir()}


def _listed_in(known: list[Manifest]) -> set[str]:
    names = {manifests.NAME}
    for manifest in known:
        names.update(entry["path"] for entry in manifest["files"])
    return names


@contextmanager
def staging_for(job: Job) -> Iterator[Path]:
    """Yield a folder to assemble an artifact in, on the destination's file system.

    Its name starts with a dot, so `load` passes over it.
    """
    _users_files(job)  # so that a folder which is not ours is refused before anything is compiled
    staging = Path(os.path.realpath(job.artifact.parent), f".{job.artifact.name}.new")
    files.remove(staging)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        files.remove(staging)


def publish(job: Job, staging: Path) -> None:
    """Put the staged folder in the artifact's place. Files that the user has added stay."""
    for name in sorted(_users_files(job)):
        copy = staging / name
        if os.path.lexists(copy):
            raise UsageError(
                f"the build makes {name}, "
                f"and {files.shown(job.artifact)} has one that archmatrix did not put there",
                "Move it elsewhere.",
            )
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(job.artifact / name, copy, follow_symlinks=False)
    _swap(staging, job.artifact)


def _swap(staging: Path, destination: Path) -> None:
    """Exchange the two folders. Afterwards `staging` holds the old result, if there was one."""
    if not os.path.lexists(destination):
        staging.rename(destination)
        return
    if _exchange_at_once(staging, destination):
        return
    # NFS cannot exchange. For an instant there is then no result, but never half of one.
    old = staging.with_suffix(".old")
    files.remove(old)
    destination.rename(old)
    staging.rename(destination)
    old.rename(staging)


def _exchange_at_once(first: Path, second: Path) -> bool:
    """Exchange two paths in one step, and return whether the system could."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if not renameat2:
        return False
    status: int = renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE)
    return status == 0
