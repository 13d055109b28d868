"""tex, suld and sust."""

from __future__ import annotations

from archmatrix.simulator.ptx.body import members
from archmatrix.simulator.ptx.instructions import memory
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import S32, U32, U64, Type

_DIMENSIONS = {"1d": 1, "2d": 2, "3d": 3, "cube": 3, "a1d": 1, "a2d": 2, "acube": 3}


def _object_and_point(step: Step, operand: str, coordinate: Type) -> str:
    """Return the C++ arguments for an operand such as `[%rd1, {%f1, %f2}]`."""
    geometry = step.require(*_DIMENSIONS)
    handle, *rest = members(operand)
    if len(rest) != 1:
        raise step.unknown()
    given = members(rest[0])
    layer = step.read(given.pop(0), U32) if geometry.startswith("a") else "0"
    count = _DIMENSIONS[geometry]
    at = ", ".join(f"f64({step.read(each, coordinate)})" for each in given[:count])
    flags = f"{int(coordinate.is_integer)}, {int(geometry.endswith('cube'))}"
    return f"{step.read(handle, U64)}, Point{{{{{at}}}, {count}, {layer}, {flags}}}"


def _tex(step: Step) -> None:
    step.require("v4")
    step.require("f32", "s32", "u32")
    result, place = step.exactly(2)
    arguments = _object_and_point(step, place, step.type())
    step.emit(f"const auto colour = sample(t, {arguments}, {step.site});")
    memory.write_members(step, result, U32, "colour")


def _surface(step: Step) -> None:
    step.require("b")
    step.ignore(*memory.CACHE_HINTS)
    element = step.type()
    count = memory.vector_length(step)
    border = step.require("trap", "clamp", "zero")
    writes = step.opcode == "sust"
    first, second = step.exactly(2)
    if writes:
        step.emit(f"auto value = {memory.vector_of(step, second, element)};")
    else:
        step.emit(f"Vector<{element.cxx}, {count}> value;")
    where = f"{_object_and_point(step, first if writes else second, S32)}, Border::{border}"
    step.emit(f"access_surface(t, {where}, &value, sizeof value, {int(writes)}, {step.site});")
    if not writes:
        memory.write_members(step, first, element, "value")


HANDLERS: dict[str, Handler] = {"tex": _tex, "suld": _surface, "sust": _surface}
