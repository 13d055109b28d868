"""The SPIR-V modules that DPC++ embeds."""

from __future__ import annotations

import struct

from archmatrix.audit.code import Function, Piece, Unreadable, text_at
from archmatrix.audit.span import Span

_MAGIC, _HEADER_WORDS, _ENTRY_POINT = 0x07230203, 5, 15


def piece(triple: str, span: Span) -> Piece:
    if triple.partition("-")[0] != "spir64":
        raise Unreadable(f"SYCL code compiled ahead of time ({triple})")
    section = span.get()
    if not section.startswith(struct.pack("<I", _MAGIC)):
        return Piece(
            "spirv", ("spir64",), (), opaque=True
        )  # bitcode before the link, or a compressed image
    functions, start = [], 0
    while start + 4 <= len(section):
        (word,) = struct.unpack_from("<I", section, start)
        length = (
            _HEADER_WORDS if word == _MAGIC else max(word >> 16, 1)
        )  # modules are padded with zeros
        if word & 0xFFFF == _ENTRY_POINT:
            functions.append(Function(text_at(span.get(start, 4 * length), 12), "spir64"))
        start += 4 * length
    return Piece("spirv", ("spir64",), tuple(functions))
