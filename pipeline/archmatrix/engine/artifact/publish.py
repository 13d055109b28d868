"""Puts a finished artifact in place, so that at any moment the folder is the old whole result or the new one."""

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

_WORKING_DIRECTORY, _EXCHANGE = -100, 2


def _files_in(folder: Path) -> set[str]:
    paths = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return {str(path.relative_to(folder)) for path in paths if "__pycache__" not in path.parts}


def _users_files(job: Job) -> set[str]:
    """Return the files in the artifact's folder that no build put there. Raises unless a build made the folder."""
    folder = job.artifact
    present = _files_in(folder) if folder.is_dir() else {"."} if os.path.lexists(folder) else set()
    try:
        listed = [manifests.read(folder)] if present else []
    except DamagedError:
        # Without a manifest, it is ours only if it holds nothing but what builds on record have made.
        listed = attempts.manifests_built(job.layout, job.build)
        if not listed or present - _listed_in(listed):
            raise UsageError(
                f"{files.shown(folder)} holds files that archmatrix did not put there",
                "Move them elsewhere, or delete the folder if it is a damaged artifact.",
            ) from None
    return {name for name in present - _listed_in(listed) if not (folder / name).is_dir()}


def _listed_in(listed: list[Manifest]) -> set[str]:
    return {manifests.NAME, *(entry["path"] for manifest in listed for entry in manifest["files"])}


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
    """Put the staged folder in the artifact's place. Files that the user has added to the old one stay."""
    for name in sorted(_users_files(job)):
        if os.path.lexists(staging / name):
            message = f"the build makes {name}, and {files.shown(job.artifact)} has one that archmatrix did not put there"
            raise UsageError(message, "Move it elsewhere.")
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(job.artifact / name, staging / name, follow_symlinks=False)
    _swap(staging, job.artifact)


def _swap(staging: Path, destination: Path) -> None:
    """Exchange the two folders. Afterwards `staging` holds the old result, if there was one."""
    if not os.path.lexists(destination):
        staging.rename(destination)
        return
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    if (
        exchange
        and exchange(
            _WORKING_DIRECTORY, bytes(staging), _WORKING_DIRECTORY, bytes(destination), _EXCHANGE
        )
        == 0
    ):
        return
    # NFS cannot exchange. For an instant there is then no result, but never half of one.
    files.remove(old := staging.with_suffix(".old"))
    destination.rename(old)
    staging.rename(destination)
    old.rename(staging)
