"""Clang's offload bundles, and the AMD GPU code objects in them."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import msgpack

from archmatrix.audit import amd_lds, remembered
from archmatrix.audit.code import (
    BY_LAUNCH_BOUNDS,
    Function,
    Hollow,
    Piece,
    Unreadable,
    inflate,
    joined,
)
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
_MOST_THREADS = 1024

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
        entries, size = bundled(section.part(start))
        yield joined("amdgpu", [_read_entry(name, code) for name, code in entries.items()])
        start = section.skip_zeros(start + size)


def bundled(span: Span) -> tuple[dict[str, Span], int]:
    """Return the entries of the bundle at the start of `span` by their ids, and its size there."""
    if span.starts_with(COMPRESSED):
        return _read_compressed_bundle(span)
    return _read_bundle(span)


def _read_compressed_bundle(span: Span) -> tuple[dict[str, Span], int]:
    version = span.number(4, size=2)
    if version not in _COMPRESSED_HEADERS:
        raise Unreadable("a compressed offload bundle of an unknown version")
    header = _COMPRESSED_HEADERS[version]
    _, _, is_zstd, size, unpacked_size = header.unpack(span.get(0, header.size))
    method = "zstd" if is_zstd else "zlib"
    packed = span.get(header.size, size - header.size)
    unpacked = inflate(method, packed, unpacked_size)
    entries, _ = _read_bundle(Span.of(unpacked))
    return entries, size


def _read_bundle(span: Span) -> tuple[dict[str, Span], int]:
    if not span.starts_with(BUNDLE):
        raise ValueError("an offload bundle has a wrong header")
    count = span.number(len(BUNDLE), size=8)
    position = len(BUNDLE) + 8
    end_of_code = 0
    entries = {}
    for _ in range(count):
        offset, size, name_length = _ENTRY_HEADER.unpack(span.get(position, _ENTRY_HEADER.size))
        position += _ENTRY_HEADER.size
        name = span.get(position, name_length).decode()
        position += name_length
        entries[name] = span.part(offset, size)
        end_of_code = max(end_of_code, offset + size)
    return entries, max(end_of_code, position)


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
    return remembered.piece(code, label, lambda: code_object(Elf(code), label))


def code_object(code: Elf, label: str | None = None) -> Piece:
    """Return the code of a code object. `label` is the target that a bundle lists it under."""
    notes = metadata_notes(code)
    # The label is what was asked for; the code object says what was made.
    made_for = [target_in(note.get("amdhsa.target", "")) for note in notes]
    forms = [form for form in dict.fromkeys([*made_for, label]) if form]
    if not forms:
        raise Unreadable("AMD GPU code whose target cannot be identified")
    form = forms[0]
    bodies = _function_bodies(code)
    functions = []
    for note in notes:
        functions += [_function(kernel, form, bodies) for kernel in note.get("amdhsa.kernels", [])]
    return Piece(
        scheme="amdgpu",
        forms=tuple(forms),
        functions=tuple(functions),
        hollow=tuple(_hollow_kernels(bodies, form)),
    )


def metadata_notes(code: Elf) -> list[dict[str, Any]]:
    """Return each note that describes kernels. A link in partitions leaves one for each."""
    found = []
    sections: list[Any] = [each for each in code.sections if each["sh_type"] == "SHT_NOTE"]
    for section in sections:
        for note in section.iter_notes():
            if note["n_type"] == _METADATA_NOTE:
                found.append(dict(msgpack.unpackb(note["n_descdata"])))
    return found


def _function_bodies(code: Elf) -> dict[str, Span]:
    """Return the instructions of each exported function, by its name."""
    table = code.section(".dynsym")
    text = code.section(".text")
    if not table or not text:
        return {}
    instructions = code.contents(text)
    bodies = {}
    for symbol in table.iter_symbols():
        if symbol["st_info"]["type"] != "STT_FUNC" or not symbol["st_size"]:
            continue
        offset = symbol["st_value"] - text["sh_addr"]
        if 0 <= offset < instructions.size:
            bodies[symbol.name] = instructions.part(offset, symbol["st_size"])
    return bodies


def _hollow_kernels(bodies: Mapping[str, Span], form: str) -> Iterator[Hollow]:
    """Yield the kernels whose first instruction ends them or traps."""
    for name, body in bodies.items():
        if body.size >= _PRELOAD_HEADER_SIZE:
            continue
        first = body.number(0, size=4)
        if first in _END or first in _TRAP:
            yield Hollow(name=name, form=form, traps=first in _TRAP)


def _function(kernel: dict[str, Any], target: str, bodies: Mapping[str, Span]) -> Function:
    name = str(kernel[".name"])
    vector_spills = int(kernel.get(".vgpr_spill_count", 0))
    scalar_spills = int(kernel.get(".sgpr_spill_count", 0))
    # The compiler keeps to as few registers as a block of this size needs.
    max_threads = int(kernel.get(".max_flat_workgroup_size", _MOST_THREADS))
    arguments = {argument[".value_kind"] for argument in kernel.get(".args", [])}
    stack_bytes = None
    if not kernel.get(".uses_dynamic_stack"):
        stack_bytes = int(kernel[".private_segment_fixed_size"])
    return Function(
        name=name,
        target=target,
        registers=int(kernel[".vgpr_count"]),
        spills=vector_spills + scalar_spills,
        shared_bytes=int(kernel[".group_segment_fixed_size"]),
        dynamic_shared=_takes_dynamic_memory(kernel, arguments, target, bodies.get(name)),
        max_threads=max_threads,
        limited_by=BY_LAUNCH_BOUNDS if max_threads < _MOST_THREADS else None,
        stack_bytes=stack_bytes,
        calls_host="hidden_hostcall_buffer" in arguments,
    )


def _takes_dynamic_memory(
    kernel: dict[str, Any], arguments: set[str], target: str, body: Span | None
) -> bool | None:
    """Return whether a kernel uses LDS whose size the launch gives, or None if nothing tells."""
    # A kernel gets its hidden arguments only if it reads one of them, as for `blockDim`.
    if "hidden_dynamic_lds_size" in arguments:
        return True
    if body and not kernel[".group_segment_fixed_size"]:
        is_used = amd_lds.is_used(body.get(), target)
        if is_used is not None:
            return is_used
    return False if "hidden_block_count_x" in arguments else None
