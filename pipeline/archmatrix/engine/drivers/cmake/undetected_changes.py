"""Changes that Ninja, which goes by dates and command lines, would not notice."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from archmatrix.audit import elf
from archmatrix.system import signatures

_NOT_ELF = (".gch", ".pch", ".ptx", ".fatbin")


class Dates(NamedTuple):
    mtime: int
    """When the file says that it changed. A copy or an archive may have put this back."""
    ctime: int
    """When it really did."""


def dates(path: str) -> Dates:
    """Return a file's dates in nanoseconds, or zeros for an absent one."""
    try:
        status = os.stat(path)
    except OSError:
        return Dates(0, 0)
    return Dates(status.st_mtime_ns, status.st_ctime_ns)


def remove_damaged(outputs: Iterable[Path]) -> None:
    for path in outputs:
        if path.is_file() and path.suffix not in _NOT_ELF and not elf.is_whole(path):
            path.unlink()


def any_backdated(read: Mapping[str, str], started: int) -> bool:
    """Return whether an input was replaced by an older file since the last compile: restored, moved or linked."""
    return any(
        signatures.signature(path) != before and 0 < dates(path).mtime < started for path, before in read.items()
    )


def any_hidden(read: Iterable[str], folders: Mapping[str, str]) -> bool:
    """Return whether a header has appeared that the compiler may now find in place of one that it read."""
    arrived = (
        set(signatures.signature(folder).split("/")) - set(before.split("/")) for folder, before in folders.items()
    )
    return not set().union(*arrived).isdisjoint(map(os.path.basename, read))
