"""Refuses the arguments that the C part of Triton's launcher would refuse."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from archmatrix.drivers.triton.child.release import RELEASE

WhyOutOfReach = Callable[[int], str | None]
"""Says why a kernel could not read from an address, if it could not."""

_C_INT = range(-(1 << 31), 1 << 31)
_C_LONG = range(-(1 << 63), 1 << 63)
_ANY_UNSIGNED = ("u1", "u8", "u16", "u32", "u64")

# The values that each integer type takes. A value that is too wide for its type is cut short in
# silence, if it is in this range or the type is not listed.
if RELEASE >= (3, 7):
    _RANGES = dict.fromkeys(("i1", "i8", "i16", "i32", "i64"), _C_LONG)
    _RANGES |= dict.fromkeys(_ANY_UNSIGNED, range(1 << 64))
else:
    _RANGES = {"i8": range(256), "i16": range(-(1 << 15), 1 << 15), "i32": _C_INT, "i64": _C_LONG}


def _integer(what: str, value: Any, allowed: range | None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}") from None
    if allowed and number not in allowed:
        raise OverflowError(f"{what} is {number:,}, outside {allowed[0]:,} to {allowed[-1]:,}")
    return number


def grid_of(sizes: Sequence[Any]) -> list[int]:
    """Return a grid's sizes as integers."""
    return [_integer(f"axis {axis} of the grid", size, _C_INT) for axis, size in enumerate(sizes)]


def check(source: Any, values: Sequence[Any], why_out_of_reach: WhyOutOfReach) -> None:
    """Raise if a value does not suit its type in the signature of a kernel's source."""
    # Only a launch of a compiled kernel can get this wrong. From 3.7, Triton does not count them.
    if RELEASE < (3, 7) and len(values) != len(source.signature):
        raise TypeError(f"it takes {len(source.signature)} arguments, and got {len(values)}")
    for (name, kind), value in zip(source.signature.items(), values, strict=False):
        if isinstance(name, int) and hasattr(source, "fn"):  # Triton 3.1 numbers them
            name = source.fn.arg_names[name]
        _check_value(f"argument {name}", kind, value, why_out_of_reach)


def _check_value(what: str, kind: Any, value: Any, why_out_of_reach: WhyOutOfReach) -> None:
    if isinstance(kind, tuple):
        for index, item_kind in enumerate(kind):
            _check_value(f"{what}[{index}]", item_kind, value[index], why_out_of_reach)
    elif kind.startswith("*"):
        _check_pointer(what, value, why_out_of_reach)
    elif kind.startswith("tensordesc"):
        _check_pointer(what, value.base, why_out_of_reach)
    elif kind.startswith(("i", "u")):
        _integer(what, value, _RANGES.get(kind))
    elif kind.startswith(("f", "bf")) and not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a number, not {type(value).__name__}")


def _check_pointer(what: str, value: Any, why_out_of_reach: WhyOutOfReach) -> None:
    if value is None or isinstance(value, int):
        return
    if not hasattr(value, "data_ptr"):
        raise TypeError(f"{what} must be a tensor or an address, not {type(value).__name__}")
    reason = why_out_of_reach(value.data_ptr())
    if reason:
        raise ValueError(f"{what} {reason}")
