"""Rewrites MFMA and WMMA, whose shapes are in their names, as calls of native/gcn/matrices.cpp."""

from __future__ import annotations

import re

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn.syntax import Operand
from archmatrix.simulator.gcn.writer import Writer

NAME = re.compile(
    r"llvm\.amdgcn\.(?P<kind>mfma|wmma)\.(?P<d>b?f\d\d|i32)\.(?P<size>\d+)x(?P=size)x(?P<depth>\d+)"
    r"\.?(?P<a>[xb]?f\d\d|[fb][pf]8|iu?[48])(?:\.(?P<b>fp8|bf8))?(?:\.1k|\.tied)?(?:\.v?\d*b?[fi]\d+)*"
)

_ELEMENTS = ("f16", "bf16", "f32", "xf32", "f64", "fp8", "bf8", "i32", "i8", "u8", "i4", "u4")
"""As Element in native/gcn/matrices.cpp."""
_WAVE_OF_MFMA = 64


def rewrite(writer: Writer, name: re.Match[str], arguments: list[Operand], result: Operand) -> None:
    size = int(name["size"])
    elements = [name["d"], name["a"], name["b"] or name["a"]]
    count = 1
    saturates = uses_high_halves = False
    if name["kind"] == "mfma":
        a, b, c, *modifiers = arguments
        if any(modifier.value != "0" for modifier in modifiers):
            raise NotSimulated("an MFMA that broadcasts or swaps parts of its operands")
        count = max(writer.types[c.type].count, 1) * _WAVE_OF_MFMA // size**2
    elif name["a"].startswith("iu"):
        a_sign, a, b_sign, b, c, clamp = arguments
        bits = name["a"].removeprefix("iu")
        elements[1:] = [("i" if _is_set(sign) else "u") + bits for sign in (a_sign, b_sign)]
        saturates = _is_set(clamp)
    else:
        a, b, c, *choice = arguments
        uses_high_halves = any(map(_is_set, choice))

    shape = [writer.types[c.type].size, size, int(name["depth"]), count]
    numbers = [_ELEMENTS.index(element) for element in elements]
    writer.intrinsic("multiply", [a, b, c, *shape, *numbers, saturates, uses_high_halves], result)


def _is_set(flag: Operand) -> bool:
    return flag.value == "true"
