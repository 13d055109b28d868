"""Describes a module for native/api/modules.cpp, as lines of words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

NOTHING_FOR_THE_CHIP = "nothing-for-the-chip\n"

_CODE_WINDOW = 2**45 - 6 * 2**32  # kCodeWindow of native/core/kernel.h


@dataclass(kw_only=True)
class Variable:
    name: str
    size: int
    is_managed: bool = False
    initial: bytes = b""
    """What it starts with. The rest is zeros."""
    pointers: dict[int, int] = field(default_factory=dict)
    """For some of its offsets, the number of a variable whose address is to be added there."""


@dataclass(frozen=True, kw_only=True)
class Kernel:
    name: str
    registers: int
    shared_bytes: int
    local_bytes: int
    bound: int
    """The most threads that a block may have, or 0."""
    parameters: Sequence[tuple[int, int]]
    """The offset and the size of each."""
    required: Sequence[int] = (0, 0, 0)
    """The only block that it takes, if there is one."""
    ptx_version: int = 0


def address_of_function(number: int) -> int:
    """Return what a pointer to a module's function holds. It is the same in all its kernels."""
    return _CODE_WINDOW + 16 * number


def text(variables: Sequence[Variable], kernels: Sequence[Kernel]) -> str:
    lines: list[list[object]] = []
    for each in variables:
        initial = each.initial.rstrip(b"\0").hex()
        lines.append(["variable", each.name, max(each.size, 1), int(each.is_managed), initial])
    for number, each in enumerate(variables):
        lines += [["pointer", number, *pointer] for pointer in each.pointers.items()]
    for kernel in kernels:
        figures = [kernel.registers, kernel.shared_bytes, kernel.local_bytes, kernel.bound]
        places = [number for parameter in kernel.parameters for number in parameter]
        lines.append(
            ["kernel", kernel.name, kernel.ptx_version, *figures, *kernel.required, *places]
        )
    return "".join(" ".join(map(str, words)) + "\n" for words in lines)
