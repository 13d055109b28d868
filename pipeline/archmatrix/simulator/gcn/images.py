"""Finds the code object that a chip would take, and the IR that a twin's compile has left in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from archmatrix.audit import amd, elf
from archmatrix.audit.span import Span
from archmatrix.model.targets import SCHEMES
from archmatrix.simulator.errors import NotSimulated

_SCHEME = SCHEMES["amdgpu"]
_BITCODE = b"BC\xc0\xde"
_ENTER_BLOCK = 1

Notes = dict[str, Any]


@dataclass(frozen=True)
class Image:
    kernels: list[Notes]
    """The code object's own notes on them."""
    bitcode: list[bytes]
    """Of several sources, where a device link has joined them."""


def read(data: bytes, chip: str) -> Image | None:
    """Return the code in a bundle or a code object. Returns None if the chip can run none."""
    span = Span.of(data)
    entries = [span] if data.startswith(elf.MAGIC) else amd.bundled(span)[0].values()
    objects = [elf.Elf(entry) for entry in entries if entry.starts_with(elf.MAGIC)]
    ranks = [_SCHEME.best_rank(amd.code_object(code).forms, chip) or () for code in objects]
    if not any(ranks):
        return None
    code = objects[ranks.index(max(ranks))]
    kernels = []
    for note in amd.metadata_notes(code):
        kernels += note.get("amdhsa.kernels", [])
    section = code.section(".llvmbc")
    if not section:
        example = f", such as {kernels[0]['.name'][:100]}" if kernels else ""
        raise NotSimulated(f"kernels that come only as machine code{example}")
    return Image(kernels, list(_files(code.contents(section))))


def _files(section: Span) -> Iterator[bytes]:
    """Yield the files that a linker has joined. Each is a run of blocks, which give their sizes."""
    start = section.skip_zeros(0)
    while start is not None:
        end = start + len(_BITCODE)
        while end < section.size and section.number(end, size=1) % 4 == _ENTER_BLOCK:
            end += 8 + 4 * section.number(end + 4, size=4)
        yield section.get(start, end - start)
        start = section.skip_zeros(end)
