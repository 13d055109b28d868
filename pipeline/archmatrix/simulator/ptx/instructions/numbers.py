"""Unpacks values into numbers that C++ can compute with, and packs the results.

A float that the host has no type for becomes a double. A packed type gives a number for each lane.
"""

from __future__ import annotations

from collections.abc import Sequence

from archmatrix.simulator.ptx.step import Step
from archmatrix.simulator.ptx.types import TYPES, Type, reinterpreted

ROUNDINGS = {
    "rn": "Rounding::nearest_even",
    "rna": "Rounding::nearest_away",
    "rz": "Rounding::toward_zero",
    "rm": "Rounding::down",
    "rp": "Rounding::up",
}
_LEAST_NORMALS = {"f16": "0x1p-14", "bf16": "0x1p-126", "f32": "0x1p-126f", "f64": "0x1p-1022"}
_TF32_SHIFT = 13


def unpacked(code: str, given: Type, *, flush: bool = False) -> list[str]:
    """Return the numbers in a value, from its lowest bits up."""
    lane = given.lane
    numbers = []
    for index in range(given.lanes):
        number = f"({code} >> {given.bits // given.lanes * index})" if index else code
        if given.lanes > 1:
            number = reinterpreted(number, TYPES["b128"], lane)
        if lane.name == "bf16":
            number = f"f64(as_f32({number} << 16))"
        elif lane.name == "ue8m0":
            number = f"decode_scale({number})"
        elif lane.is_small_float:
            number = f"decode({lane.format}, {number})"
        numbers.append(flushed(number, lane) if flush else number)
    return numbers


def read(step: Step, operand: str, given: Type, *, flush: bool = False) -> list[str]:
    return unpacked(step.read(operand, given), given, flush=flush)


def flushed(number: str, given: Type) -> str:
    return f"flushed({number}, {_LEAST_NORMALS[given.lane.name]})"


def encoded(number: str, wanted: Type, rounding: str = "rn", *, saturates: bool = False) -> str:
    """Return the bits of a double in a narrower format."""
    if wanted.name == "ue8m0":
        return f"encode_scale({number}, {ROUNDINGS[rounding]}, {int(saturates)})"
    code = f"encode({wanted.format}, {number}, {ROUNDINGS[rounding]}, {int(saturates)})"
    return f"({code} << {_TF32_SHIFT})" if wanted.name == "tf32" else code


def joined(lanes: Sequence[str], wanted: Type) -> str:
    """Return a packed value, given each lane as its own type."""
    if len(lanes) == 1:
        return lanes[0]
    lane = wanted.lane
    unsigned = TYPES[f"u{lane.bits}"]
    low, high = (reinterpreted(f"{lane.cxx}({code})", lane, unsigned) for code in lanes)
    return f"{low} | {wanted.cxx}({high}) << {wanted.bits // 2}"


def packed(numbers: Sequence[str], wanted: Type, *, flush: bool = False) -> str:
    """Return the value that holds these numbers, rounded to the nearest."""
    lane = wanted.lane
    if flush and lane.is_small_float:
        # A number that rounds up to the least normal one stays.
        numbers = [unpacked(encoded(number, lane), lane)[0] for number in numbers]
    if flush:
        numbers = [flushed(number, lane) for number in numbers]
    if lane.is_small_float:
        numbers = [encoded(number, lane) for number in numbers]
    return joined(numbers, wanted)
