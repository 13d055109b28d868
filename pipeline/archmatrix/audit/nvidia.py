"""CUDA fat binaries.

NVIDIA does not document the format; the tests compare this reader with cuobjdump.
"""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Iterator

from archmatrix.audit import cubins, ptx, remembered
from archmatrix.audit.code import (
    DriverNeed,
    Piece,
    Portable,
    Stored,
    Unreadable,
    joined,
)
from archmatrix.audit.elf import Elf
from archmatrix.audit.span import Span

MAGIC = struct.pack("<I", 0xBA55ED50)
_HEADER = struct.Struct("<4sHHQ")
_ENTRY_HEADER = struct.Struct("<H2xIQI8xI8xQ8xQ")

# The kinds of entry in a fat binary.
_PTX = 1
_CUBIN = 2

# An entry's flags.
_LZ4 = 0x2000
_ZSTD = 0x8000
_ARCH_SPECIFIC = 0x100000
_FAMILY = 0x200000

# The compression modes `size` and `balance` use zstd, which older drivers can't unpack.
_ZSTD_DRIVER = DriverNeed(
    driver="550.54.14", toolkit="12.4", reason="its device code is compressed with zstd"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    """A PTX text or a cubin in a fat binary."""

    is_ptx: bool
    number: int
    suffix: str
    code: Stored
    is_relocatable: bool

    @property
    def form(self) -> str:
        prefix = "compute" if self.is_ptx else "sm"
        return f"{prefix}_{self.number}{self.suffix}"


def pieces(section: Span) -> Iterator[Piece]:
    """Yield the code of each fat binary in a section or a file."""
    for entries in fat_binaries(section):
        parts = [_code_of(entry) for entry in entries]
        yield _with_twins_matched(joined("nvidia", parts))


def fat_binaries(section: Span) -> Iterator[list[Entry]]:
    """Yield the entries of each fat binary in a section or a file."""
    start = section.skip_zeros(0)
    while start is not None:
        magic, _, header_size, size = _HEADER.unpack(section.get(start, _HEADER.size))
        if magic != MAGIC or header_size < _HEADER.size:
            raise ValueError("a CUDA fat binary has a wrong header")
        body = section.part(start + header_size, size)
        entries = list(_entries(body))
        if body.size and not entries:
            raise Unreadable("CUDA code that is only link-time IR")
        yield entries
        start = section.skip_zeros(start + header_size + size)


def _entries(body: Span) -> Iterator[Entry]:
    start = 0
    while start < body.size:
        header = _ENTRY_HEADER.unpack(body.get(start, _ENTRY_HEADER.size))
        kind, header_size, size, packed_size, number, flags, unpacked_size = header
        if header_size < _ENTRY_HEADER.size:
            raise ValueError("an entry of a CUDA fat binary has a wrong header")
        whole_header = body.part(start, header_size)
        payload = body.part(start + header_size, size)
        start += header_size + size
        if kind not in (_PTX, _CUBIN):
            continue  # link-time IR, which no device runs
        yield Entry(
            is_ptx=kind == _PTX,
            number=number,
            suffix=_target_suffix(flags),
            code=_stored_code(payload, flags, packed_size, unpacked_size),
            # The header ends with the options for the driver's assembler.
            is_relocatable=b"--compile-only" in whole_header.get(),
        )


def _code_of(entry: Entry) -> Piece:
    code = entry.code
    label = (entry.form, code.method, code.size)
    piece = remembered.piece(Span.of(code.data), label, lambda: _decoded(entry))
    if entry.is_ptx:
        portable = Portable(form=entry.form, code=code, is_relocatable=entry.is_relocatable)
        piece = dataclasses.replace(piece, unassembled=(portable,))
    if code.method == "zstd":
        piece = dataclasses.replace(piece, driver_needs=frozenset([_ZSTD_DRIVER]))
    return piece


def _decoded(entry: Entry) -> Piece:
    unpacked = entry.code.unpacked()
    if entry.is_ptx:
        return ptx.read(unpacked, entry.form)
    return cubins.read(Elf(Span.of(unpacked)), entry.number, entry.suffix)


def _stored_code(payload: Span, flags: int, packed_size: int, unpacked_size: int) -> Stored:
    if not flags & (_LZ4 | _ZSTD):
        return Stored(data=payload.get())
    method = "lz4" if flags & _LZ4 else "zstd"
    return Stored(data=payload.get(0, packed_size), method=method, size=unpacked_size)


def _with_twins_matched(piece: Piece) -> Piece:
    """Return a fat binary's code, given that a cubin was made from the PTX of the same target.

    That PTX has then been assembled, and it shows more of shared memory than the cubin does.
    """
    unassembled = [each for each in piece.unassembled if _twin(each.form) not in piece.forms]
    dynamic = {}
    for function in piece.functions:
        if function.target.startswith("compute_"):
            dynamic[function.name, _twin(function.target)] = function.dynamic_shared
    functions = []
    for function in piece.functions:
        answer = dynamic.get((function.name, function.target), function.dynamic_shared)
        functions.append(dataclasses.replace(function, dynamic_shared=answer))
    return dataclasses.replace(piece, functions=tuple(functions), unassembled=tuple(unassembled))


def _twin(ptx_form: str) -> str:
    return ptx_form.replace("compute_", "sm_")


def _target_suffix(flags: int) -> str:
    if flags & _ARCH_SPECIFIC:
        return "a"
    if flags & _FAMILY:
        return "f"
    return ""
