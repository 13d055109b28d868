"""What the readers find in a binary."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import lz4.block
import zstandard

_ALWAYS_UNPACKED = 32 << 20
_GREATEST_RATIO = 255  # all that LZ4 can reach; zstd passes it only on long runs of one value


class Function(NamedTuple):
    name: str
    target: str
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None


class Hollow(NamedTuple):
    """A device function that does no work, as when an architecture guard has compiled its body out."""

    name: str
    form: str
    traps: bool


class Piece(NamedTuple):
    """The device code of one source file or one device link, in each form that it was compiled to."""

    scheme: str
    forms: tuple[str, ...]
    functions: tuple[Function, ...]
    opaque: bool = False
    """Its targets are known and its functions are not, as with bitcode."""
    hollow: tuple[Hollow, ...] = ()
    unidentified: tuple[str, ...] = ()
    """The labels of further forms, whose targets can't be told from them."""


class Binary(NamedTuple):
    """One ELF file, or one member of an archive."""

    name: str
    machine: str | None
    pieces: tuple[Piece, ...] = ()
    unread: tuple[str, ...] = ()


class Unreadable(Exception):
    """A binary is in a format that we don't read, though it may be sound. Damage raises ValueError instead."""


def text_at(data: bytes, start: int) -> str:
    """Return the text that starts there and ends with a zero byte."""
    return data[start : data.index(b"\0", start, start + (1 << 20))].decode(
        errors="surrogateescape"
    )


def inflate(method: str, data: bytes, size: int) -> bytes:
    """Decompress device code. `size` is only a claim, so it is never allocated unless the data could fill it."""
    if size > max(0 if method == "lz4" else _ALWAYS_UNPACKED, _GREATEST_RATIO * len(data)):
        if method == "zstd" and zstandard.frame_content_size(data) == size:
            raise Unreadable(f"device code that would unpack from {len(data)} bytes to {size}")
        raise ValueError(f"{len(data)} compressed bytes claim to hold {size}")
    if method == "lz4":
        result = bytes(lz4.block.decompress(data, uncompressed_size=size))
    elif method == "zstd":
        result = zstandard.ZstdDecompressor().stream_reader(data).read(size)
    else:
        result = zlib.decompressobj().decompress(data, size or 1)
    if len(result) != size:
        raise ValueError("compressed device code is cut short")
    return result
