"""A stretch of a file that is read on demand, so that a large binary is never in memory as a whole."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

_BLOCK = 1 << 16


class Span(io.RawIOBase):
    """A part of a file, and a stream over it that pyelftools can read. Going outside it raises ValueError."""

    def __init__(self, file: BinaryIO, start: int = 0, size: int | None = None) -> None:
        self._file, self.start, self._position = file, start, 0
        self.size = file.seek(0, io.SEEK_END) if size is None else size

    @classmethod
    def of(cls, data: bytes) -> Span:
        return cls(io.BytesIO(data))

    def part(self, offset: int, size: int | None = None) -> Span:
        size = self.size - offset if size is None else size
        if min(offset, size) < 0 or offset + size > self.size:
            raise ValueError(f"{size} bytes at offset {offset} lie outside their container")
        return Span(self._file, self.start + offset, size)

    def get(self, offset: int = 0, size: int | None = None) -> bytes:
        part = self.part(offset, size)
        self._file.seek(part.start)
        return self._file.read(part.size)

    def starts_with(self, *beginnings: bytes) -> bool:
        return self.get(0, min(self.size, 32)).startswith(beginnings)

    def blocks(self, offset: int = 0, size: int = _BLOCK) -> Iterator[tuple[int, bytes]]:
        """Yield the bytes from `offset` on, a block at a time, each with its offset."""
        for start in range(offset, self.size, size):
            yield start, self.get(start, min(size, self.size - start))

    def skip_zeros(self, offset: int) -> int | None:
        """Return where the padding at `offset` ends, or None where nothing follows it."""
        for start, block in self.blocks(offset):
            if rest := block.lstrip(b"\0"):
                return start + len(block) - len(rest)
        return None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = (
            self.get(self._position, min(len(buffer), self.size - self._position))
            if self._position < self.size
            else b""
        )
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
