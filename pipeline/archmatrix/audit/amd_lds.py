"""Finds the instructions with which AMD machine code reads or writes LDS, its shared memory."""

from __future__ import annotations

import re
import struct

_WORD = struct.Struct("<I")
_DATA_SHARE = re.compile(rb"[\xd8-\xdb]")
"""The top byte of the first word of every such instruction."""
_TAKES_ADDRESS = re.compile(rb"\xeb[\x01\x04][\x80-\xff]\xbe")  # s_mov_b64 from src_shared_base

# Shuffles between lanes have the same encoding, and use no memory.
_SHUFFLES_TO_GFX9 = (61, 62, 63)
_SHUFFLES_FROM_GFX10 = (53, 178, 179, 205)

_LITERAL = 0xFF
"""The operand that stands for a constant in the next word."""


def is_used(body: bytes, target: str) -> bool | None:
    """Return whether a function accesses LDS.

    Instructions differ in length, and we don't decode the others. So the answer is None where
    each word that looks like an access may be the tail of another instruction.
    """
    answer: bool | None = False
    if _TAKES_ADDRESS.search(body):
        answer = None  # any load or store may then reach it
    top_bytes = body[3 :: _WORD.size]
    for found in _DATA_SHARE.finditer(top_bytes, 1):
        previous, word = struct.unpack_from("<II", body, (found.start() - 1) * _WORD.size)
        if _is_shuffle(word, target):
            continue
        if not _may_have_tail(previous):
            return True
        answer = None
    return answer


def _is_shuffle(word: int, target: str) -> bool:
    if target.startswith(("gfx8", "gfx9")):
        return (word >> 17) & 0xFF in _SHUFFLES_TO_GFX9
    return (word >> 18) & 0xFF in _SHUFFLES_FROM_GFX10


def _may_have_tail(word: int) -> bool:
    """Return whether the word after this one may belong to the same instruction."""
    starts_long_encoding = word >> 30 == 0b11
    operands = [(word >> shift) & 0xFF for shift in (0, 8, 9, 18)]
    return starts_long_encoding or _LITERAL in operands
