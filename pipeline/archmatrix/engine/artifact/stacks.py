"""Warns of device functions whose stack takes much of a GPU's memory."""

from __future__ import annotations

from archmatrix.audit import symbols
from archmatrix.audit.code import Function
from archmatrix.engine.artifact.attribution import Share
from archmatrix.engine.artifact.result import AuditResult

_LARGE = 8 << 10
"""On a chip that holds a quarter of a million threads, this comes to 2 GB."""


def check(shares: list[Share], unclaimed: list[Function], result: AuditResult) -> None:
    """Warn of the largest stack, among the functions for which no budget says what is allowed."""
    functions = list(unclaimed)
    for share in shares:
        if "stack_bytes" not in share.unit.budget:
            functions += share.functions
    large = [function for function in functions if _stack_of(function) >= _LARGE]
    if not large:
        return
    largest = max(large, key=_stack_of)
    (name,) = symbols.demangled([largest.name])
    result.warnings.append(
        f"{name[:120]} has a stack of {largest.stack_bytes} bytes on {largest.target}. "
        "Its launch reserves that for every thread that the chip can hold, "
        "and may run out of memory. To accept it, give its kernel a budget of stack_bytes"
    )


def _stack_of(function: Function) -> int:
    return function.stack_bytes or 0
