"""cvt."""

from __future__ import annotations

from archmatrix.simulator.ptx.instructions import numbers
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import S32, U32, Type

_TO_WHOLE = {"rni": "to_nearest", "rzi": "truncated", "rmi": "floored", "rpi": "ceiled"}


def _cvt(step: Step) -> None:
    if step.take("pack"):
        return _pack_saturated(step)
    wanted = step.type()
    given = step.type()
    flush = bool(step.take("ftz"))
    result, *sources = step.operands
    values = []
    for operand in reversed(sources):  # the first goes into the upper lane
        values += numbers.read(step, operand, given, flush=flush and given.name == "f32")
    if len(values) != wanted.lanes:
        raise step.unknown()
    to_whole = step.take(*_TO_WHOLE)
    if to_whole:
        values = [f"{_TO_WHOLE[to_whole]}({value})" for value in values]

    if wanted.is_integer:
        code = _to_integer(step, values[0], given, wanted)
    else:
        code = _to_floats(step, values, given.lane, wanted)
    if flush and wanted.name == "f32":
        code = numbers.flushed(f"f32({code})", wanted)
    return step.write(result, wanted, code)


def _to_integer(step: Step, value: str, given: Type, wanted: Type) -> str:
    saturates = step.take("sat")
    if given.is_integer:
        return f"saturated<{wanted.cxx}>({value})" if saturates else value
    is_wide = given.name == "f64" or wanted.bits == 64
    if_nan = 1 << (wanted.bits - 1) if is_wide else 0
    return f"to_integer<{wanted.cxx}>({value}, {if_nan}ul)"


def _to_floats(step: Step, values: list[str], given: Type, wanted: Type) -> str:
    rounding = step.take(*numbers.ROUNDINGS) or "rn"
    saturates = bool(step.take("satfinite"))
    if step.take("sat"):
        values = [f"within_zero_and_one({value})" for value in values]
    if step.take("relu"):
        values = [f"rectified({value})" for value in values]
    lanes = [_to_float(value, given, wanted.lane, rounding, saturates) for value in values]
    return numbers.joined(lanes, wanted)


def _to_float(value: str, given: Type, wanted: Type, rounding: str, saturates: bool) -> str:
    if not wanted.is_small_float and rounding == "rn":
        return value  # as C++ converts it
    if wanted.name == "f64":
        mode = numbers.ROUNDINGS[rounding]
        return f"integer_to_f64({value}, {mode})" if given.is_integer else value
    if given.is_integer and given.bits == 64:
        value = f"integer_to_encode({value})"
    bits = numbers.encoded(value, wanted, rounding, saturates=saturates)
    return f"as_f32({bits})" if wanted.name == "f32" else bits


def _pack_saturated(step: Step) -> None:
    """Clamp two integers to 8 or 16 bits each, and shift them into a word."""
    step.require("sat")
    narrow = step.type()
    step.require("s32")
    has_rest = step.take("b32")
    result, high, low, *rest = step.exactly(4 if has_rest else 3)
    parts = [
        f"u{narrow.bits}(saturated<{narrow.cxx}>({step.read(each, S32)}))" for each in (low, high)
    ]
    parts += [step.read(operand, U32) for operand in rest]
    shifted = [f"u64({part}) << {index * narrow.bits}" for index, part in enumerate(parts)]
    step.write(result, U32, " | ".join(shifted))


HANDLERS: dict[str, Handler] = {"cvt": _cvt}
