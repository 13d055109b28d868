"""What the reader of any CPU's code says of one instruction."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Flow(enum.Enum):
    """Where control goes after an instruction."""

    NEXT = enum.auto()
    BRANCH = enum.auto()
    """To its destination or to the next instruction, by a condition."""
    JUMP = enum.auto()
    CALL = enum.auto()
    STOP = enum.auto()
    """Nowhere that we follow: it returns, traps or asks the CPU what it has."""


@dataclass(frozen=True, kw_only=True)
class Step:
    next: int
    """The address of the instruction after it."""
    flow: Flow = Flow.NEXT
    destination: int = 0
    """Where a branch, jump or call leads. Zero where the instruction does not say."""
    pointer: int = 0
    """For a jump or call through a pointer in memory, that pointer's address."""
    features: frozenset[str] = frozenset()
    sets_float_mode: bool = False
