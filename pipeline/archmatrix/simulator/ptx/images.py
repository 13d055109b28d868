"""Finds the PTX that a chip would run, in whatever a program hands to the driver."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import cubins, elf, nvidia
from archmatrix.audit.code import Function
from archmatrix.audit.span import Span
from archmatrix.model.targets import SCHEMES
from archmatrix.simulator.errors import NotSimulated

_SCHEME = SCHEMES["nvidia"]


@dataclass(frozen=True)
class Image:
    texts: list[str]
    """The PTX, of several sources where a device link has joined them."""
    figures: Sequence[Function] = ()
    """Of the machine code that was made from it, if any was."""


def read(data: bytes, chip: str) -> Image | None:
    """Return the code in a fat binary, a cubin or PTX. Returns None if the chip can run none."""
    if data.startswith(nvidia.MAGIC):
        return _of_fat_binaries(list(nvidia.fat_binaries(Span.of(data))), chip)
    if data.startswith(elf.MAGIC):
        piece = cubins.read_bare(elf.Elf(Span.of(data)))
        if not _SCHEME.best_rank(piece.forms, chip):
            return None
        return Image([_ptx_beside(data, piece.functions)], piece.functions)
    return Image([_text(data)])


def _of_fat_binaries(all_entries: list[list[nvidia.Entry]], chip: str) -> Image | None:
    """Return the code of one fat binary, or of a linked one that is followed by its parts."""
    first, *parts = all_entries
    cubin = _best([entry for entry in first if not entry.is_ptx], chip)
    figures: Sequence[Function] = ()
    if cubin:
        binary = elf.Elf(Span.of(cubin.code.unpacked()))
        figures = cubins.read(binary, cubin.number, cubin.suffix).functions
    texts = []
    for entries in parts or [first]:
        ptx = _best([entry for entry in entries if entry.is_ptx], chip)
        if ptx:
            texts.append(_text(ptx.code.unpacked()))
    if cubin and figures and not texts:
        raise _without_ptx(figures)
    return Image(texts, figures) if cubin or texts else None


def _best(entries: list[nvidia.Entry], chip: str) -> nvidia.Entry | None:
    fitting = [entry for entry in entries if _SCHEME.rank(entry.form, chip)]
    return max(fitting, key=lambda entry: _SCHEME.rank(entry.form, chip) or (), default=None)


def _ptx_beside(cubin: bytes, functions: Sequence[Function]) -> str:
    """Return the PTX of a cubin that Triton has made, which lies beside it in Triton's cache."""
    cache = os.environ.get("TRITON_CACHE_DIR") or os.path.expanduser("~/.triton/cache")
    for function in functions:
        # Triton cuts long names short.
        pattern = f"*/{glob.escape(function.name[:100])}*.cubin"
        for path in Path(cache).glob(pattern):
            ptx = path.with_suffix(".ptx")
            if (
                ptx.exists()
                and path.stat().st_size >= len(cubin)
                and path.read_bytes().startswith(cubin)
            ):
                return _text(ptx.read_bytes())
    raise _without_ptx(functions)


def _without_ptx(functions: Sequence[Function]) -> NotSimulated:
    example = f", such as {functions[0].name[:100]}" if functions else ""
    return NotSimulated(f"kernels that come as machine code with no PTX{example}")


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")
