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
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from archmatrix.audit.span import Span
from archmatrix.system.archives import ARCHIVE, archive_members

MAGIC = b"\x7fELF"
_MACHINES = {"EM_X86_64": "x86_64", "EM_AMDGPU": "amdgpu"}
_OTHER_OUTPUTS = (b"BC\xc0\xde", b"!<arch>", b"!<thin>", b"__CLANG_OFFLOAD", b"CCOB")


class Elf:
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
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: Section) -> Span:
        """Return a section's bytes. Raises ValueError where they lie outside the file."""
        return (
            Span.of(b"")
            if section["sh_type"] == "SHT_NOBITS"
            else self.span.part(section["sh_offset"], section["sh_size"])
        )

    def named(self, name: str) -> list[Span]:
        """Return the contents of each section of that name that has any."""
        spans = [self.contents(section) for section in self.sections if section.name == name]
        if sum(span.size for span in spans) > self.span.size:
            raise ValueError(f"the section {name} is larger than its file")
        return [span for span in spans if span.size]

    def is_program(self) -> bool:
        """Return whether a linked file is a program, dynamic or static, and not a shared library."""
        return bool(self.named(".interp") or not self.named(".dynamic"))

    def _tags(self, *kinds: str) -> list[Any]:
        dynamic = [section for section in self.sections if isinstance(section, DynamicSection)]
        return [tag for section in dynamic for tag in section.iter_tags() if tag["d_tag"] in kinds]

    def needs(self) -> list[str]:
        return [tag.needed for tag in self._tags("DT_NEEDED")]

    def soname(self) -> str | None:
        return next((tag.soname for tag in self._tags("DT_SONAME")), None)

    def search_paths(self) -> list[tuple[int, bytes]]:
        """Return each RPATH and RUNPATH, with its place in the file."""
        places = [tag["d_val"] for tag in self._tags("DT_RPATH", "DT_RUNPATH")]
        strings = self.section(".dynstr")
        return [
            (strings["sh_offset"] + place, _text_at(self.contents(strings).part(place)))
            for place in places
        ]


def _text_at(span: Span) -> bytes:
    return span.get(0, min(span.size, 1 << 20)).partition(b"\0")[0]


@contextmanager
def opened(path: Path | str) -> Iterator[Elf | None]:
    """Yield the file as ELF, or None where it is something else."""
    with open(path, "rb") as file:
        span = Span(file)
        yield Elf(span) if span.starts_with(MAGIC) else None


def needs_of(path: Path | str) -> list[str]:
    """Return the libraries that a file asks the loader for. One that is not ELF asks for none."""
    with opened(path) as binary:
        return binary.needs() if binary else []


def search_path_of(path: Path | str) -> list[str]:
    """Return the entries of a binary's search path, as they are written."""
    with opened(path) as binary:
        texts = [os.fsdecode(text) for _, text in binary.search_paths()] if binary else []
    return [
        entry.replace("${ORIGIN}", "$ORIGIN")
        for text in texts
        for entry in text.split(":")
        if entry
    ]


def own_search_folders(path: Path) -> list[Path]:
    """Return the folders of a binary's search path that move with it."""
    relative = [entry for entry in search_path_of(path) if entry.startswith("$ORIGIN")]
    return [
        Path(os.path.normpath(entry.replace("$ORIGIN", str(path.parent), 1))) for entry in relative
    ]


def each_in(path: Path | str) -> Iterator[Elf]:
    """Yield the file as ELF, or each ELF member of an archive, or nothing."""
    with open(path, "rb") as file:
        span = Span(file)
        is_archive = span.starts_with(ARCHIVE)
        parts = [span.part(*place) for _, *place in archive_members(file)] if is_archive else [span]
        yield from (Elf(part) for part in parts if part.starts_with(MAGIC))


def is_whole(path: Path) -> bool:
    """Return False for a compiler's or linker's output that was cut short or overwritten."""
    with open(path, "rb") as file:
        span = Span(file)
        try:
            header = ELFFile(file).header
        except ELFError:
            return span.starts_with(*_OTHER_OUTPUTS)
        return bool(header.e_shoff + header.e_shentsize * header.e_shnum <= span.size)
