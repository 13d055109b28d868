"""Puts a finished artifact in place, so that at any moment the folder is the old whole result or the new one."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archmatrix.model.errors import UsageError
from archmatrix.runtime import manifest as manifests
from archmatrix.system import files

_WORKING_DIRECTORY, _EXCHANGE = -100, 2


@contextmanager
def staging_for(destination: Path) -> Iterator[Path]:
    """Yield a folder to assemble an artifact in, on the destination's file system.

    Its name starts with a dot, so `load` passes over it.
    """
    ours = (manifests.NAME, "lib", "kernels")
    if destination.is_dir() and os.listdir(destination) and not any((destination / name).exists() for name in ours):
        raise UsageError(
            f"{files.shown(destination)} holds files that archmatrix did not put there", "Move them elsewhere."
        )
    staging = Path(os.path.realpath(destination.parent), f".{destination.name}.new")
    files.remove(staging)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        files.remove(staging)


def publish(staging: Path, destination: Path) -> None:
    """Swap the staged folder with the destination. Afterwards `staging` holds the old result, if there was one."""
    if not os.path.lexists(destination):
        staging.rename(destination)
        return
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    if (
        exchange
        and exchange(_WORKING_DIRECTORY, bytes(staging), _WORKING_DIRECTORY, bytes(destination), _EXCHANGE) == 0
    ):
        return
    # NFS cannot exchange. For an instant there is then no result, but never half of one.
    files.remove(old := staging.with_suffix(".old"))
    destination.rename(old)
    staging.rename(destination)
    old.rename(staging)
