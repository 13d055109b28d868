"""A stretch of a file that is read on demand, so that a large binary is never whole in memory."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

_BLOCK = 1 << 16


class Span(io.RawIOBase):
    """A part of a file, and a stream over it that pyelftools can read.

    Going outside it raises ValueError.
    """

    def __init__(self, file: BinaryIO, start: int = 0, size: int | None = None) -> None:
        self._file = file
        self._position = 0
        self.start = start
        self.size = file.seek(0, io.SEEK_END) if size is None else size

    @classmethod
    def of(cls, data: bytes) -> Span:
        return cls(io.BytesIO(data))

    def part(self, offset: int, size: int | None = None) -> Span:
        """Return the span of `size` bytes at `offset`, or by default of all from there on."""
        if size is None:
            size = self.size - offset
        if offset < 0 or size < 0 or offset + size > self.size:
            raise ValueError(f"{size} bytes at offset {offset} lie outside their container")
        return Span(self._file, self.start + offset, size)

    def get(self, offset: int = 0, size: int | None = None) -> bytes:
        """Return the bytes of a part, or by default of the whole span."""
        part = self.part(offset, size)
        self._file.seek(part.start)
        return self._file.read(part.size)

    def number(self, offset: int, size: int) -> int:
        """Return the unsigned little-endian number of `size` bytes at `offset`."""
        return int.from_bytes(self.get(offset, size), "little")

    def get_at_most(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset` on, or fewer where the span ends before them."""
        return self.get(offset, min(size, self.size - offset))

    def starts_with(self, *beginnings: bytes) -> bool:
        return self.get_at_most(0, 32).startswith(beginnings)

    def blocks(self, offset: int = 0, size: int = _BLOCK) -> Iterator[tuple[int, bytes]]:
        """Yield the bytes from `offset` on, a block at a time, each with its offset."""
        for start in range(offset, self.size, size):
            yield start, self.get_at_most(start, size)

    def skip_zeros(self, offset: int) -> int | None:
        """Return where the padding at `offset` ends, or None where nothing follows it."""
        for start, block in self.blocks(offset):
            rest = block.lstrip(b"\0")
            if rest:
                return start + len(block) - len(rest)
        return None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence == io.SEEK_END:
            offset += self.size
        self._position = offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.size:
            return 0
        data = self.get_at_most(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
