"""Clang's offload bundles, and the AMD GPU code objects in them."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any

import msgpack

from archmatrix.audit.code import Function, Hollow, Piece, Unreadable, inflate, joined
from archmatrix.audit.elf import MAGIC, Elf
from archmatrix.audit.span import Span
from archmatrix.model.targets import SCHEMES

BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED = b"CCOB"
_BITCODE = b"BC"
_COMPRESSED_HEADERS = {2: struct.Struct("<4sHHII8x"), 3: struct.Struct("<4sHHQQ8x")}
"""By version: the magic, the version, the method, the size with this header, the unpacked size."""
_ENTRY_HEADER = struct.Struct("<QQQ")
"""The offset and the size of an entry's code, and the length of its id, which follows."""
_METADATA_NOTE = 32

# Each instruction has two encodings: before gfx11, and from then on.
_END = (0xBF810000, 0xBFB00000)  # s_endpgm
_TRAP = (0xBF920002, 0xBF900002)  # s_trap 2
# A kernel with preloaded arguments starts with a header of this size, which may begin with a trap.
_PRELOAD_HEADER_SIZE = 256


def target_in(name: str) -> str | None:
    """Return the target in a bundle entry's id, a section's name or a code object's metadata."""
    # The triple starts with amdgcn, or in newer LLVM with the chip's version, as amdgpu9.42.
    found = re.search(r"-amd-amdhsa-.*?(gfx[\w:+-]+)", name)
    if found and SCHEMES["amdgpu"].known(found[1]):
        return found[1]
    return None


def pieces(section: Span) -> Iterator[Piece]:
    """Yield the code of each offload bundle in a section or a file."""
    start = section.skip_zeros(0)
    while start is not None:
        rest = section.part(start)
        if rest.starts_with(COMPRESSED):
            piece, size = _read_compressed_bundle(rest)
        else:
            piece, size = _read_bundle(rest)
        yield piece
        start = section.skip_zeros(start + size)


def _read_compressed_bundle(span: Span) -> tuple[Piece, int]:
    """Return the code of the compressed bundle at the start of `span`, and its size there."""
    version = span.number(4, size=2)
    if version not in _COMPRESSED_HEADERS:
        raise Unreadable("a compressed offload bundle of an unknown version")
    header = _COMPRESSED_HEADERS[version]
    _, _, is_zstd, size, unpacked_size = header.unpack(span.get(0, header.size))
    method = "zstd" if is_zstd else "zlib"
    packed = span.get(header.size, size - header.size)
    unpacked = inflate(method, packed, unpacked_size)
    piece, _ = _read_bundle(Span.of(unpacked))
    return piece, size


def _read_bundle(span: Span) -> tuple[Piece, int]:
    """Return the code of the bundle at the start of `span`, and the bundle's size."""
    if not span.starts_with(BUNDLE):
        raise ValueError("an offload bundle has a wrong header")
    count = span.number(len(BUNDLE), size=8)
    position = len(BUNDLE) + 8
    end_of_code = 0
    parts = []
    for _ in range(count):
        offset, size, name_length = _ENTRY_HEADER.unpack(span.get(position, _ENTRY_HEADER.size))
        position += _ENTRY_HEADER.size
        name = span.get(position, name_length).decode()
        position += name_length
        parts.append(_read_entry(name, span.part(offset, size)))
        end_of_code = max(end_of_code, offset + size)
    return joined("amdgpu", parts), max(end_of_code, position)


def _read_entry(name: str, code: Span) -> Piece:
    """Return the device code of one entry of a bundle. The host's entry has none."""
    label = target_in(name)
    if not label:
        if code.size and not name.startswith("host-"):
            return Piece(scheme="amdgpu", forms=(), unidentified=(name[:200],))
        return Piece(scheme="amdgpu", forms=())
    if code.starts_with(_BITCODE):
        return Piece(scheme="amdgpu", forms=(label,), opaque=True)
    if not code.starts_with(MAGIC):
        raise ValueError(f"the code for {label} is no code object")
    return code_object(Elf(code), label)


def code_object(code: Elf, label: str | None = None) -> Piece:
    """Return the code of a code object. `label` is the target that a bundle lists it under."""
    metadata = _metadata(code)
    # The label is what was asked for; the code object says what was made.
    form = target_in(metadata.get("amdhsa.target", "")) or label
    if not form:
        raise Unreadable("AMD GPU code whose target cannot be identified")
    forms = [form]
    if label and label != form:
        forms.append(label)
    functions = [_function(kernel, form) for kernel in metadata.get("amdhsa.kernels", [])]
    return Piece(
        scheme="amdgpu",
        forms=tuple(forms),
        functions=tuple(functions),
        hollow=tuple(_hollow_kernels(code, form)),
    )


def _hollow_kernels(code: Elf, form: str) -> Iterator[Hollow]:
    """Yield the kernels whose first instruction ends them or traps."""
    table = code.section(".dynsym")
    text = code.section(".text")
    if not table or not text:
        return
    for symbol in table.iter_symbols():
        is_function = symbol["st_info"]["type"] == "STT_FUNC"
        if not is_function or not 0 < symbol["st_size"] < _PRELOAD_HEADER_SIZE:
            continue
        offset = symbol["st_value"] - text["sh_addr"]
        first = code.contents(text).number(offset, size=4)
        if first in _END or first in _TRAP:
            yield Hollow(name=symbol.name, form=form, traps=first in _TRAP)


def _metadata(code: Elf) -> dict[str, Any]:
    notes = code.section(".note")
    if not notes:
        return {}
    for note in notes.iter_notes():
        if note["n_type"] == _METADATA_NOTE:
            return dict(msgpack.unpackb(note["n_descdata"]))
    return {}


def _function(kernel: dict[str, Any], target: str) -> Function:
    vector_spills = int(kernel.get(".vgpr_spill_count", 0))
    scalar_spills = int(kernel.get(".sgpr_spill_count", 0))
    return Function(
        name=str(kernel[".name"]),
        target=target,
        registers=int(kernel[".vgpr_count"]),
        spills=vector_spills + scalar_spills,
        shared_bytes=int(kernel[".group_segment_fixed_size"]),
    )
