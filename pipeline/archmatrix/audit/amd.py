"""Clang's offload bundles, and the AMD GPU code objects in them."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any

import msgpack

from archmatrix.audit.code import Function, Hollow, Piece, Unreadable, inflate
from archmatrix.audit.elf import MAGIC, Elf
from archmatrix.audit.span import Span
from archmatrix.model.targets import SCHEMES

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED = b"CCOB"
_COMPRESSED_HEADERS = {2: struct.Struct("<4sHHII8x"), 3: struct.Struct("<4sHHQQ8x")}
_METADATA_NOTE = 32
_END, _TRAP = (
    (0xBF810000, 0xBFB00000),
    (0xBF920002, 0xBF900002),
)  # s_endpgm and s_trap 2, before and from gfx11


def target_in(name: str) -> str | None:
    """Return the target named in a bundle entry's id, a section's name or a code object's own target."""
    # The triple starts with amdgcn, or in newer LLVM with the chip's version, as amdgpu9.42.
    found = re.search(r"-amd-amdhsa-.*?(gfx[\w:+-]+)", name)
    return found[1] if found and SCHEMES["amdgpu"].known(found[1]) else None


def pieces(section: Span) -> Iterator[Piece]:
    """Yield the code of each offload bundle in a section or a file."""
    start = section.skip_zeros(0)
    while start is not None:
        rest = section.part(start)
        if rest.starts_with(COMPRESSED):
            if not (layout := _COMPRESSED_HEADERS.get(int.from_bytes(rest.get(4, 2), "little"))):
                raise Unreadable("a compressed offload bundle of an unknown version")
            _, _, method, size, unpacked = layout.unpack(rest.get(0, layout.size))
            packed = rest.get(layout.size, size - layout.size)
            piece = _bundle(Span.of(inflate("zstd" if method else "zlib", packed, unpacked)))[0]
        else:
            piece, size = _bundle(rest)
        yield piece
        start = section.skip_zeros(start + size)


def _bundle(span: Span) -> tuple[Piece, int]:
    """Return the code of the bundle at the start of `span`, and the bundle's size."""
    if not span.starts_with(BUNDLE):
        raise ValueError("an offload bundle has a wrong header")
    forms: list[str] = []
    functions: list[Function] = []
    hollow: list[Hollow] = []
    unidentified: list[str] = []
    entry, end, opaque = len(BUNDLE) + 8, 0, False
    for _ in range(int.from_bytes(span.get(len(BUNDLE), 8), "little")):
        offset, size, length = struct.unpack("<QQQ", span.get(entry, 24))
        label = target_in(name := span.get(entry + 24, length).decode())
        entry, end = entry + 24 + length, max(end, offset + size)
        code = span.part(offset, size)
        if label and code.starts_with(MAGIC):
            metadata = _metadata(elf := Elf(code))
            # The label is what was asked for; the code object says what was made.
            forms.append(form := target_in(metadata.get("amdhsa.target", "")) or label)
            forms += [label] if label != form else []
            functions += [_function(kernel, form) for kernel in metadata.get("amdhsa.kernels", [])]
            hollow += _hollow(elf, form)
        elif label and code.starts_with(b"BC"):
            forms.append(label)
            opaque = True
        elif label:
            raise ValueError(f"the code for {label} is no code object")
        elif size and not name.startswith("host-"):
            unidentified.append(name[:200])
    return Piece(
        "amdgpu", tuple(forms), tuple(functions), opaque, tuple(hollow), tuple(unidentified)
    ), max(end, entry)


def code_object(code: Elf) -> Piece:
    """Return the code of an object that stands alone, outside any bundle."""
    metadata = _metadata(code)
    if not (form := target_in(metadata.get("amdhsa.target", ""))):
        raise Unreadable("AMD GPU code whose target cannot be identified")
    functions = tuple(_function(kernel, form) for kernel in metadata.get("amdhsa.kernels", []))
    return Piece("amdgpu", (form,), functions, hollow=tuple(_hollow(code, form)))


def _hollow(code: Elf, form: str) -> Iterator[Hollow]:
    """Yield the kernels whose first instruction ends them or traps."""
    table, text = code.section(".dynsym"), code.section(".text")
    for symbol in table.iter_symbols() if table and text else ():
        # A kernel with preloaded arguments starts with a header of 256 bytes, which may begin with a trap.
        if symbol["st_info"]["type"] == "STT_FUNC" and 0 < symbol["st_size"] < 256:
            first = int.from_bytes(
                code.contents(text).get(symbol["st_value"] - text["sh_addr"], 4), "little"
            )
            if first in _END + _TRAP:
                yield Hollow(symbol.name, form, traps=first in _TRAP)


def _metadata(code: Elf) -> dict[str, Any]:
    notes = code.section(".note")
    for note in notes.iter_notes() if notes else ():
        if note["n_type"] == _METADATA_NOTE:
            return dict(msgpack.unpackb(note["n_descdata"]))
    return {}


def _function(kernel: dict[str, Any], target: str) -> Function:
    spills = int(kernel.get(".vgpr_spill_count", 0)) + int(kernel.get(".sgpr_spill_count", 0))
    return Function(
        str(kernel[".name"]),
        target,
        int(kernel[".vgpr_count"]),
        spills,
        int(kernel[".group_segment_fixed_size"]),
    )
