"""An ELF file's machine and sections.

Only two tables are needed, and pyelftools would add 0.1 s to every build. The tests hold this reader against it.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from archmatrix.audit.code import check_bounds, part

MAGIC = b"\x7fELF"
_MACHINES = {3: "386", 21: "ppc64", 40: "arm", 62: "x86_64", 183: "aarch64", 190: "cuda", 224: "amdgpu", 243: "riscv"}
_BYTE_ORDERS = {1: "<", 2: ">"}
# By class, 32 or 64 bits: the fields that we use of the file's header, and of a section's.
_LAYOUTS = {1: ("16xHH12xI10xHHH", "II8xIII"), 2: ("16xHH20xQ10xHHH", "II16xQQI")}
_RELOCATABLE = 1
_DYNAMIC, _NOBITS = 6, 8
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29


class Section(NamedTuple):
    name: str
    kind: int
    offset: int
    size: int
    link: int


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        elf_class, order = part(data, 4, 2)
        if elf_class not in _LAYOUTS or order not in _BYTE_ORDERS:
            raise ValueError("its ELF class or byte order is unknown")
        header, entry = (struct.Struct(_BYTE_ORDERS[order] + layout) for layout in _LAYOUTS[elf_class])
        kind, machine, start, size, count, names = header.unpack(part(data, 0, header.size))
        self.machine = _MACHINES.get(machine, f"ELF machine {machine}")
        self.is_linked = kind != _RELOCATABLE
        self.is_64 = (elf_class, order) == (2, 1)
        self.sections: list[Section] = []
        if start:
            # Values too large for the file's header are kept in the first section's.
            *_, long_count, long_names = entry.unpack(part(data, start, entry.size))
            table = part(data, start, (count or long_count) * max(size, entry.size))
            rows = [entry.unpack_from(table, at) for at in range(0, len(table), max(size, entry.size))]
            text = self.contents(Section("", *rows[long_names if names == 0xFFFF else names][1:]))
            self.sections = [Section(text_at(text, name), *rest) for name, *rest in rows]

    def contents(self, section: Section) -> bytes:
        return b"" if section.kind == _NOBITS else part(self.data, section.offset, section.size)

    def named(self, name: str) -> bytes:
        sections = [section for section in self.sections if section.name == name and section.kind != _NOBITS]
        if sum(section.size for section in sections) > len(self.data):
            raise ValueError(f"the section {name} is larger than its file")
        return b"".join(map(self.contents, sections))

    def check_sections(self) -> None:
        for section in self.sections:
            if section.kind != _NOBITS:
                check_bounds(self.data, section.offset, section.size)

    def dynamic_strings(self, *tags: int) -> Iterator[tuple[int, str]]:
        """The place in the file and the text of each such entry of the dynamic section."""
        for section in self.sections:
            if section.kind == _DYNAMIC and self.is_64:
                strings = self.sections[section.link]
                for tag, value in struct.iter_unpack("<qQ", self.contents(section)):
                    if tag in tags:
                        yield strings.offset + value, text_at(self.data, strings.offset + value)

    def needs(self) -> list[str]:
        return [name for _, name in self.dynamic_strings(_NEEDED)]

    def soname(self) -> str | None:
        return next((name for _, name in self.dynamic_strings(_SONAME)), None)

    def search_paths(self) -> list[tuple[int, str]]:
        return list(self.dynamic_strings(_RPATH, _RUNPATH))


def text_at(data: bytes, start: int) -> str:
    return data[start : data.index(b"\0", start, start + (1 << 20))].decode(errors="surrogateescape")


def is_whole(path: Path) -> bool:
    """A quick test for a compiler's or linker's output that was cut short or overwritten."""
    with open(path, "rb") as file:
        header = file.read(64)
    if header.startswith((b"BC\xc0\xde", b"!<arch>", b"!<thin>", b"__CLANG_OFFLOAD", b"CCOB", MAGIC + b"\x01")):
        return True
    if len(header) < 64 or not header.startswith(MAGIC):
        return False
    table, size, count = struct.unpack_from("<Q10xHH", header, 40)
    return bool(table + size * count <= path.stat().st_size)
