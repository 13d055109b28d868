"""Reads a whole table of symbols or relocations of host code.

pyelftools takes seconds for those of one large C++ library, as it makes objects of every field.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from elftools.elf.enums import ENUM_ST_INFO_BIND, ENUM_ST_INFO_TYPE

from archmatrix.audit.elf import Elf

GLOBAL = ENUM_ST_INFO_BIND["STB_GLOBAL"]
WEAK = ENUM_ST_INFO_BIND["STB_WEAK"]
UNIQUE = ENUM_ST_INFO_BIND["STB_LOOS"]
"""GCC's binding for a static of an inline function or template: one for the whole process."""
FUNCTION = ENUM_ST_INFO_TYPE["STT_FUNC"]
FILE = ENUM_ST_INFO_TYPE["STT_FILE"]

_SYMBOL = struct.Struct("<IBBHQQ")
_INFO_OFFSET = 4
_RELOCATION = struct.Struct("<QIIq")


class Symbol(NamedTuple):
    name: str
    binding: int
    kind: int
    section: int
    """The index of the section that holds it, or 0 where it is undefined."""
    value: int
    size: int
    offset: int
    """Where its entry is in the file."""

    def rebound(self, binding: int) -> tuple[int, bytes]:
        """Return an offset in the file, and what to write there to give it another binding."""
        return self.offset + _INFO_OFFSET, bytes([binding << 4 | self.kind])


def read(elf: Elf, section_name: str) -> list[Symbol]:
    """Return the symbols of .dynsym or .symtab, in order. A file that lacks it has none."""
    section = elf.section(section_name)
    if not section:
        return []
    names = elf.contents(section.stringtable).get()
    offset = section["sh_offset"]
    symbols = []
    for start, info, _, index, value, size in _SYMBOL.iter_unpack(elf.contents(section).get()):
        name = names[start : names.index(b"\0", start)].decode(errors="surrogateescape")
        symbols.append(Symbol(name, info >> 4, info & 0xF, index, value, size, offset))
        offset += _SYMBOL.size
    return symbols


def relocated(elf: Elf, kind: int | None = None) -> Iterator[int]:
    """Yield the index in .dynsym for each relocation of data, or for each of one kind."""
    for span in elf.contents_of(".rela.dyn"):
        for _, its_kind, index, _ in _RELOCATION.iter_unpack(span.get()):
            if kind in (None, its_kind):
                yield index
