"""Reads `ar` archives, which is what static libraries and Debian packages are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

ARCHIVE = b"!<arch>\n"
_HEADER_SIZE = 60
_LONG_NAMES = b"//"
_SYMBOL_TABLES = (b"/", b"/SYM64/")


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    size: int


def archive_members(file: IO[bytes]) -> Iterator[Member]:
    """Yield each file in an archive. Raises ValueError for a damaged archive."""
    end = file.seek(0, os.SEEK_END)
    offset = len(ARCHIVE)
    long_names = b""
    while offset < end:
        file.seek(offset)
        header = file.read(_HEADER_SIZE)
        name = header[:16].rstrip()
        size = abs(int(header[48:58]))
        offset += _HEADER_SIZE
        if offset + size > end:
            raise ValueError(f"{size} bytes at offset {offset} lie outside their container")
        if name == _LONG_NAMES:
            long_names = file.read(size)
        elif name not in _SYMBOL_TABLES:
            yield Member(name=_full_name(name, long_names), offset=offset, size=size)
        offset += size + size % 2  # members start at even offsets


def _full_name(name: bytes, long_names: bytes) -> str:
    """Return a member's name. In a header, `/N` stands for the long name at offset N."""
    if name.startswith(b"/"):
        start = int(name[1:])
        name = long_names[start:].partition(b"\n")[0]
    return name.rstrip(b"/").decode(errors="replace")
