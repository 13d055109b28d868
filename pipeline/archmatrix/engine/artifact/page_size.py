"""Warns of Arm binaries that only load where memory has small pages."""

from __future__ import annotations

from archmatrix.audit.elf import Elf
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.result import AuditResult

_LARGEST_PAGE = 64 << 10


def check(contents: Contents, result: AuditResult) -> None:
    names = []
    for name, binary in contents.linked():
        if binary.machine == "aarch64" and not _fits_any_page(binary):
            names.append(name)
    if names:
        result.warnings.append(
            f"{some(names)} cannot be loaded where pages have 64 kB, as on many Arm servers. "
            "Link with -Wl,-z,max-page-size=65536"
        )


def _fits_any_page(binary: Elf) -> bool:
    """Return whether each segment has the same place within a page in the file as in memory."""
    for segment in binary.file.iter_segments("PT_LOAD"):
        is_in_step = (segment["p_vaddr"] - segment["p_offset"]) % _LARGEST_PAGE == 0
        if not is_in_step or segment["p_align"] < _LARGEST_PAGE:
            return False
    return True
