"""PTX's numbers."""

from __future__ import annotations

import re
import struct

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx.types import Type

_INTEGER = re.compile(r"(?i)(-?) *(?:(0x[\da-f]+|0b[01]+|[1-9]\d*)|(0[0-7]*))u?")
_FLOAT_BITS = re.compile(r"(?i)(-?)0(?:f([\da-f]{8})|d([\da-f]{16}))")
_DECIMAL = re.compile(r"(?i)-?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?")
_PACKING = {16: ">e", 32: ">f", 64: ">d"}


def is_number(text: str) -> bool:
    return text[0] in "0123456789-.(" or text == "WARP_SZ"


def integer(text: str) -> int:
    text = text.strip("() ")
    if text == "WARP_SZ":
        return 32
    found = _INTEGER.fullmatch(text)
    if not found:
        raise NotSimulated(f"the PTX constant {text}")
    sign, usual, octal = found.groups()
    size = int(usual, 0) if usual else int(octal, 8)
    return -size if sign else size


def bits(text: str, wanted: Type) -> int:
    """Return the bits of a number, as an operand or an initial value of some type."""
    found = _FLOAT_BITS.fullmatch(text)
    if found:
        sign, single, double = found.groups()
        digits = single or double
        width = 4 * len(digits)
        given = int(digits, 16) ^ bool(sign) << (width - 1)
        if width == wanted.bits:
            return given
        (value,) = struct.unpack(_PACKING[width], given.to_bytes(width // 8, "big"))
    elif _DECIMAL.fullmatch(text):
        value = float(text)
    else:
        return integer(text) % (1 << wanted.bits)
    if wanted.name not in ("f16", "f32", "f64", "b32", "b64"):
        raise NotSimulated(f"the PTX constant {text} as .{wanted.name}")
    return int.from_bytes(struct.pack(_PACKING[wanted.bits], value), "big")
