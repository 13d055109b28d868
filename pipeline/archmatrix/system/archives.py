"""Reads `ar` archives, which is what static libraries and Debian packages are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import IO

ARCHIVE = b"!<arch>\n"
_HEADER_SIZE = 60


def archive_members(file: IO[bytes]) -> Iterator[tuple[str, int, int]]:
    """Yield each member's name, offset and size. Raises ValueError for a damaged archive."""
    start, long_names, end = len(ARCHIVE), b"", file.seek(0, os.SEEK_END)
    while start < end:
        file.seek(start)
        header = file.read(_HEADER_SIZE)
        name, size = header[:16].rstrip(), abs(int(header[48:58]))
        start += _HEADER_SIZE
        if start + size > end:
            raise ValueError(f"{size} bytes at offset {start} lie outside their container")
        if name == b"//":
            long_names = file.read(size)
        elif name not in (b"/", b"/SYM64/"):  # the symbol tables
            if name.startswith(b"/"):
                name = long_names[int(name[1:]) :].partition(b"\n")[0]
            yield name.rstrip(b"/").decode(errors="replace"), start, size
        start += size + size % 2
