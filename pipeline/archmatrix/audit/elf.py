"""What we need to know of an ELF file, read with pyelftools."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from archmatrix.audit.span import Span
from archmatrix.system.archives import ARCHIVE, archive_members

MAGIC = b"\x7fELF"
_MACHINES = {"EM_X86_64": "x86_64", "EM_AMDGPU": "amdgpu"}
_OTHER_OUTPUTS = (b"BC\xc0\xde", b"!<arch>", b"!<thin>", b"__CLANG_OFFLOAD", b"CCOB")
"""How the outputs of a compiler or a linker start that are not ELF."""
_LONGEST_SEARCH_PATH = 1 << 20


class Elf:
    """An ELF file, which may lie within an archive or another binary."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.file = ELFFile(io.BufferedReader(span.part(0)))
        machine = self.file["e_machine"]
        self.machine: str = _MACHINES.get(machine) or str(machine).removeprefix("EM_").lower()
        self.is_linked: bool = self.file["e_type"] != "ET_REL"
        self.is_linked_for_host = self.is_linked and self.machine in ("x86_64", "aarch64")

    @cached_property
    def sections(self) -> list[Section]:
        return list(self.file.iter_sections())

    def section(self, name: str) -> Any:
        """Return the first section of that name, or None."""
        for section in self.sections:
            if section.name == name:
                return section
        return None

    def sections_starting(self, prefix: str) -> list[Section]:
        """Return the sections whose names start with the prefix."""
        return [section for section in self.sections if section.name.startswith(prefix)]

    def contents(self, section: Section) -> Span:
        """Return a section's bytes. Raises ValueError where they lie outside the file."""
        if section["sh_type"] == "SHT_NOBITS":
            return Span.of(b"")
        return self.span.part(section["sh_offset"], section["sh_size"])

    def contents_of(self, name: str) -> list[Span]:
        """Return the contents of each section of that name that has any."""
        spans = [self.contents(section) for section in self.sections if section.name == name]
        if sum(span.size for span in spans) > self.span.size:
            raise ValueError(f"the section {name} is larger than its file")
        return [span for span in spans if span.size]

    def is_program(self) -> bool:
        """Return whether a linked file is a program, dynamic or static, and not a library."""
        return bool(self.contents_of(".interp") or not self.contents_of(".dynamic"))

    def is_lto(self) -> bool:
        """Return whether an object holds GCC's code for link-time optimisation."""
        return bool(self.sections_starting(".gnu.lto"))

    def _dynamic_tags(self, *kinds: str) -> list[Any]:
        tags = []
        for section in self.sections:
            if isinstance(section, DynamicSection):
                tags += [tag for tag in section.iter_tags() if tag["d_tag"] in kinds]
        return tags

    def needs(self) -> list[str]:
        """Return the libraries that the file asks the loader for."""
        return [tag.needed for tag in self._dynamic_tags("DT_NEEDED")]

    def soname(self) -> str | None:
        names = [tag.soname for tag in self._dynamic_tags("DT_SONAME")]
        return names[0] if names else None

    def search_paths(self) -> list[tuple[int, bytes]]:
        """Return each RPATH and RUNPATH, after its offset in the file."""
        strings = self.section(".dynstr")
        paths = []
        for tag in self._dynamic_tags("DT_RPATH", "DT_RUNPATH"):
            offset = strings["sh_offset"] + tag["d_val"]
            rest = self.contents(strings).part(tag["d_val"])
            text, _, _ = rest.get_at_most(0, _LONGEST_SEARCH_PATH).partition(b"\0")
            paths.append((offset, text))
        return paths


def is_code(section: Section) -> bool:
    return bool(section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)


@contextmanager
def opened(path: Path | str) -> Iterator[Elf | None]:
    """Yield the file as ELF, or None where it is something else."""
    with open(path, "rb") as file:
        span = Span(file)
        if span.starts_with(MAGIC):
            yield Elf(span)
        else:
            yield None


def needs_of(path: Path | str) -> list[str]:
    """Return the libraries that a file asks the loader for. One that is not ELF asks for none."""
    with opened(path) as binary:
        return binary.needs() if binary else []


def search_path_of(path: Path | str) -> list[str]:
    """Return the entries of a binary's search path, as they are written."""
    with opened(path) as binary:
        if not binary:
            return []
        search_paths = binary.search_paths()
    entries = []
    for _, text in search_paths:
        for entry in os.fsdecode(text).split(":"):
            if entry:
                entries.append(entry.replace("${ORIGIN}", "$ORIGIN"))
    return entries


def own_search_folders(path: Path) -> list[Path]:
    """Return the folders of a binary's search path that move with it."""
    folders = []
    for entry in search_path_of(path):
        if entry.startswith("$ORIGIN"):
            folder = entry.replace("$ORIGIN", str(path.parent), 1)
            folders.append(Path(os.path.normpath(folder)))
    return folders


def each_in(path: Path | str) -> Iterator[Elf]:
    """Yield the file as ELF, or each ELF member of an archive, or nothing."""
    with open(path, "rb") as file:
        span = Span(file)
        if span.starts_with(ARCHIVE):
            parts = [span.part(member.offset, member.size) for member in archive_members(file)]
        else:
            parts = [span]
        for part in parts:
            if part.starts_with(MAGIC):
                yield Elf(part)


def is_whole(path: Path) -> bool:
    """Return False for a compiler's or linker's output that was cut short or overwritten."""
    with open(path, "rb") as file:
        span = Span(file)
        try:
            header = ELFFile(file).header
        except ELFError:
            return span.starts_with(*_OTHER_OUTPUTS)
        end_of_section_table: int = header.e_shoff + header.e_shentsize * header.e_shnum
        return end_of_section_table <= span.size
