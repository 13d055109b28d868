"""The reader of each CPU family's instructions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from archmatrix.audit import arm, x86
from archmatrix.audit.elf import Elf
from archmatrix.audit.span import Span
from archmatrix.audit.steps import Step


class CpuReader(Protocol):
    POINTS_TO_SYMBOL: tuple[int, int, int]
    """The kinds of relocation that store a symbol's address."""
    POINTS_TO_OFFSET: int
    """The kind that stores an address within the binary."""

    def features_used(self, elf: Elf) -> frozenset[str]: ...

    def features_in(self, code: Span) -> frozenset[str]: ...

    def step_at(self, code: Span, address: int) -> Step | None: ...


BY_MACHINE: Mapping[str, CpuReader] = {"x86_64": x86, "aarch64": arm}


def features_used(elf: Elf) -> frozenset[str]:
    """Return the features of a file's instructions. Of another machine's, none are known."""
    reader = BY_MACHINE.get(elf.machine)
    if not reader:
        return frozenset()
    return reader.features_used(elf)
