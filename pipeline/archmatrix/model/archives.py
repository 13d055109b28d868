"""Reads `ar` archives, which is what static libraries and Debian packages are."""

from __future__ import annotations

from collections.abc import Iterator

ARCHIVE = b"!<arch>\n"
_HEADER_SIZE = 60


def archive_members(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each member's name and contents. Raises ValueError for a damaged archive."""
    start, long_names = len(ARCHIVE), b""
    while start < len(data):
        header = data[start : start + _HEADER_SIZE]
        name, size = header[:16].rstrip(), abs(int(header[48:58]))
        start += _HEADER_SIZE
        if start + size > len(data):
            raise ValueError(f"{size} bytes at offset {start} lie outside their container")
        body = data[start : start + size]
        start += size + size % 2
        if name == b"//":
            long_names = body
        elif name not in (b"/", b"/SYM64/"):  # the symbol tables
            if name.startswith(b"/"):
                name = long_names[int(name[1:]) :].partition(b"\n")[0]
            yield name.rstrip(b"/").decode(errors="replace"), body
