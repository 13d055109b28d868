"""What the readers find in a binary."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import lz4.block
import zstandard

_LONGEST_TEXT = 1 << 20
_ALWAYS_UNPACKED = 32 << 20
_GREATEST_RATIO = 255  # all that LZ4 can reach; zstd passes it only on long runs of one value

BY_REGISTERS = "registers"
BY_LAUNCH_BOUNDS = "launch bounds"


@dataclass(frozen=True)
class Function:
    """A device function on one target. A figure that the binary does not hold is None."""

    name: str
    target: str
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None
    dynamic_shared: bool | None = None
    """Whether it also uses shared memory whose size each launch gives."""
    max_threads: int | None = None
    """The largest block with which it can be launched."""
    limited_by: str | None = None
    """What keeps that block below the chip's largest, if anything does."""
    stack_bytes: int | None = None
    """The stack of each thread, with that of the functions that it calls."""
    calls_host: bool = False
    """Whether it can only be launched on a bus over which a GPU can call the host."""


@dataclass(frozen=True)
class Hollow:
    """A device function that does no work, as when an architecture guard leaves its body out."""

    name: str
    form: str
    traps: bool


@dataclass(frozen=True, kw_only=True)
class Stored:
    """Device code as a binary holds it, which may be a small part of its full size."""

    data: bytes
    method: str | None = None
    size: int = 0

    def unpacked(self) -> bytes:
        if not self.method:
            return self.data
        return inflate(self.method, self.data, self.size)


@dataclass(frozen=True, kw_only=True)
class Portable:
    """Code that a driver must finish compiling, and of which no machine code was made."""

    form: str
    code: Stored
    is_relocatable: bool


@dataclass(frozen=True, kw_only=True)
class DriverNeed:
    """The oldest driver that can open some device code, whatever its toolkit asks for."""

    driver: str
    toolkit: str
    """The release of the toolkit that this driver came with."""
    reason: str


@dataclass(frozen=True, kw_only=True)
class Piece:
    """The device code of one source file or one device link, in each form that it has."""

    scheme: str
    forms: tuple[str, ...]
    functions: tuple[Function, ...] = ()
    opaque: bool = False
    """Its targets are known and its functions are not, as with bitcode."""
    hollow: tuple[Hollow, ...] = ()
    unidentified: tuple[str, ...] = ()
    """The labels of further forms, whose targets can't be told from them."""
    unassembled: tuple[Portable, ...] = ()
    driver_needs: frozenset[DriverNeed] = frozenset()
    releases: frozenset[str] = frozenset()
    """Of the toolkits that made it, such as 12.9, where the code says."""


@dataclass(frozen=True, kw_only=True)
class Binary:
    """One ELF file, or one member of an archive."""

    name: str
    machine: str | None
    """The CPU family of its host code, where it has any."""
    pieces: tuple[Piece, ...] = ()
    unread: tuple[str, ...] = ()
    """A sentence for each thing in it that could not be read."""


class Unreadable(Exception):
    """A binary is in a format that we don't read, though it may be sound.

    Damage raises ValueError instead.
    """


def joined(scheme: str, parts: Iterable[Piece]) -> Piece:
    """Return one piece with all that the parts hold, in their order."""
    forms: list[str] = []
    functions: list[Function] = []
    hollow: list[Hollow] = []
    unidentified: list[str] = []
    unassembled: list[Portable] = []
    driver_needs: set[DriverNeed] = set()
    releases: set[str] = set()
    opaque = False
    for part in parts:
        forms += part.forms
        functions += part.functions
        hollow += part.hollow
        unidentified += part.unidentified
        unassembled += part.unassembled
        driver_needs |= part.driver_needs
        releases |= part.releases
        opaque |= part.opaque
    return Piece(
        scheme=scheme,
        forms=tuple(forms),
        functions=tuple(functions),
        opaque=opaque,
        hollow=tuple(hollow),
        unidentified=tuple(unidentified),
        unassembled=tuple(unassembled),
        driver_needs=frozenset(driver_needs),
        releases=frozenset(releases),
    )


def text_at(data: bytes, start: int) -> str:
    """Return the text that starts there and ends with a zero byte."""
    end = data.index(b"\0", start, start + _LONGEST_TEXT)
    return data[start:end].decode(errors="surrogateescape")


def inflate(method: str, data: bytes, size: int) -> bytes:
    """Decompress device code, which claims to come to `size` bytes."""
    _check_claimed_size(method, data, size)
    if method == "lz4":
        result = bytes(lz4.block.decompress(data, uncompressed_size=size))
    elif method == "zstd":
        result = zstandard.ZstdDecompressor().stream_reader(data).read(size)
    else:
        result = zlib.decompressobj().decompress(data, size or 1)  # 0 would mean no limit
    if len(result) != size:
        raise ValueError("compressed device code is cut short")
    return result


def _check_claimed_size(method: str, data: bytes, size: int) -> None:
    """Raise for a size that the data is unlikely to fill, so that it is never allocated."""
    limit = _GREATEST_RATIO * len(data)
    if method != "lz4":
        limit = max(limit, _ALWAYS_UNPACKED)
    if size <= limit:
        return
    if method == "zstd" and zstandard.frame_content_size(data) == size:
        raise Unreadable(f"device code that would unpack from {len(data)} bytes to {size}")
    raise ValueError(f"{len(data)} compressed bytes claim to hold {size}")
