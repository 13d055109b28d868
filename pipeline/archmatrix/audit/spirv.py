"""The SPIR-V modules that DPC++ embeds."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from archmatrix.audit.code import Function, Piece, Unreadable, text_at
from archmatrix.audit.span import Span

_TARGET = "spir64"
_MAGIC = 0x07230203
_WORD = struct.Struct("<I")
_HEADER_WORDS = 5
_OP_ENTRY_POINT = 15
_NAME_OFFSET = 12
"""Where an entry point's name starts, within its instruction."""


def piece(triple: str, span: Span) -> Piece:
    """Return the code of a section that DPC++ made for a target triple."""
    if triple.partition("-")[0] != _TARGET:
        raise Unreadable(f"SYCL code compiled ahead of time ({triple})")
    if not span.starts_with(_WORD.pack(_MAGIC)):
        # Bitcode before the link, or a compressed image.
        return Piece(scheme="spirv", forms=(_TARGET,), opaque=True)
    functions = [Function(name=name, target=_TARGET) for name in _entry_points(span)]
    return Piece(scheme="spirv", forms=(_TARGET,), functions=tuple(functions))


def _entry_points(span: Span) -> Iterator[str]:
    """Yield the name of each entry point, in modules that follow one another."""
    data = span.get()
    start = 0
    while start + _WORD.size <= len(data):
        # An instruction's first word holds its length in words, and below that its opcode.
        (word,) = _WORD.unpack_from(data, start)
        length = max(word >> 16, 1)  # modules are padded with zeros
        if word == _MAGIC:
            length = _HEADER_WORDS
        size = length * _WORD.size
        if word & 0xFFFF == _OP_ENTRY_POINT:
            yield text_at(span.get(start, size), _NAME_OFFSET)
        start += size
