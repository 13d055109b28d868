"""The tensor cores' instructions. native/ptx/matrices.cpp has the layouts of their fragments."""

from __future__ import annotations

import re
from typing import NamedTuple

from archmatrix.simulator.ptx.body import members
from archmatrix.simulator.ptx.instructions.memory import vector_of, write_members
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import PRED, S32, TYPES, U32, U64, Type

_ELEMENTS = ("f64", "f32", "tf32", "f16", "bf16", "e4m3", "e5m2", "s32", "s8", "u8", "s4", "u4")
_WARPS_IN_A_GROUP = 4


class _Shape(NamedTuple):
    m: int
    n: int
    k: int


def _shape(step: Step) -> _Shape:
    for modifier in step.modifiers:
        found = re.fullmatch(r"m(\d+)n(\d+)k(\d+)", modifier)
        if found:
            step.take(modifier)
            return _Shape(*map(int, found.groups()))
    raise step.unknown()


def _elements(step: Step, count: int) -> list[str]:
    return [step.require(*_ELEMENTS) for _ in range(count)]


def _register_type(element: str) -> Type:
    return TYPES["b64"] if element == "f64" else U32


def _declare_product(step: Step, shape: _Shape, elements: list[str]) -> None:
    """Declare `product`, given the elements of D, A, B and C."""
    saturates = bool(step.take("satfinite"))
    if saturates and elements[0] != "s32":
        raise step.unknown()
    fields = [*map(str, shape), *(f"Element::{name}" for name in elements), str(int(saturates))]
    step.emit(f"static constexpr Product product{{{', '.join(fields)}}};")


def _declare_result(step: Step, element: str) -> None:
    count = len(members(step.operands[0]))
    step.emit(f"Vector<{_register_type(element).cxx}, {count}> d;")


def _multiply(step: Step, shape: _Shape, elements: list[str]) -> None:
    step.ignore("sync", "aligned", "rn")
    result, *sources = step.exactly(4)
    _declare_product(step, shape, elements)
    _declare_result(step, elements[0])
    for name, operand, element in zip("abc", sources, elements[1:], strict=True):
        step.emit(f"const auto {name} = {vector_of(step, operand, _register_type(element))};")
    step.emit(f"multiply(t, product, &d, &a, &b, &c, {step.site});")
    write_members(step, result, _register_type(elements[0]), "d")


def _mma(step: Step) -> None:
    shape = _shape(step)
    elements = _elements(step, 4)
    is_of_volta = shape == (8, 8, 4) and elements[1] == "f16"  # whose layout is another
    if is_of_volta or (step.take("row", "col"), step.take("row", "col")) != ("row", "col"):
        raise step.unknown()
    _multiply(step, shape, elements)


def _wmma(step: Step) -> None:
    shape = _shape(step)
    action = step.require("load", "store", "mma")
    if action == "mma":
        step.ignore("row", "col")  # the loads have taken care of that
        d, second = _elements(step, 2)
        is_of_halves = not set(step.modifiers) & set(_ELEMENTS)
        others = ["f16", "f16", second] if is_of_halves else [second, *_elements(step, 2)]
        return _multiply(step, shape, [d, *others])

    step.ignore("sync", "aligned")
    (element,) = _elements(step, 1)
    registers = _register_type(element)
    if action == "load":
        _declare_tile(step, shape, element, step.operands[1])
        _declare_result(step, element)
        step.emit(f"load_tile(t, tile, &d, sizeof d, {step.site});")
        return write_members(step, step.operands[0], registers, "d")
    _declare_tile(step, shape, element, step.operands[0])
    step.emit(f"const auto d = {vector_of(step, step.operands[1], registers)};")
    return step.emit(f"store_tile(t, tile, &d, {step.site});")


def _declare_tile(step: Step, shape: _Shape, element: str, place: str) -> None:
    role = step.require("a", "b", "c", "d")
    rows, columns = {"a": (shape.m, shape.k), "b": (shape.n, shape.k)}.get(role, shape[:2])
    if element in ("s4", "u4"):
        raise step.unknown()
    has_adjacent_columns = step.require("row", "col") == ("col" if role == "b" else "row")
    stride = str(columns if has_adjacent_columns else rows)
    if len(step.operands) == 3:
        stride = step.read(step.operands[2], U32)
    strides = f"{stride}, 1" if has_adjacent_columns else f"1, {stride}"
    space = step.space()
    step.kernel.note_access(space, TYPES[element].bits // 8)
    fields = f"Space::{space}, {step.address(place, space)}, {rows}, {columns}, {strides}"
    step.emit(f"const Tile tile{{{fields}, Element::{element}, {int(role in 'cd')}}};")


def _wgmma(step: Step) -> None:
    step.ignore("sync", "aligned")
    if step.require("mma_async", "fence", "commit_group", "wait_group") != "mma_async":
        return  # the product is there at once
    shape = _shape(step)
    d, a, b = _elements(step, 3)
    if step.take("sp"):
        raise step.unknown()
    result, left, right, accumulates, *options = step.operands
    _declare_product(step, shape._replace(m=shape.m // _WARPS_IN_A_GROUP), [d, a, b, d])
    step.emit(f"auto d = {vector_of(step, result, U32)};")

    # Integers have no scales, only halves can be transposed, and A only from shared memory.
    given = [step.read(option, S32) for option in options]
    a_scale, b_scale = given[:2] or ["1", "1"]
    a_transposed, b_transposed = ["0", "0", *given[2:]][-2:]
    if left.startswith("{"):
        step.emit(f"const auto registers = {vector_of(step, left, U32)};")
        a_place = "&registers, 0"
    else:
        a_place = f"nullptr, {step.read(left, U64)}"
    step.emit(f"const Factor a{{{a_place}, {a_scale}, {a_transposed} != 0}};")
    step.emit(
        f"const Factor b{{nullptr, {step.read(right, U64)}, {b_scale}, {b_transposed} != 0}};"
    )
    keeps = step.read(accumulates, PRED)
    step.emit(f"multiply_in_warpgroup(t, product, &d, {keeps}, a, b, {step.site});")
    write_members(step, result, U32, "d")


def _rows(step: Step, place: str) -> str:
    step.ignore("sync", "aligned")
    step.require("m8n8")
    step.require("b16")
    count = step.require("x1", "x2", "x4")[1]
    is_transposed = int(bool(step.take("trans")))
    space = step.space()
    return f"Rows{{Space::{space}, {step.address(place, space)}, {count}, {is_transposed}}}"


def _ldmatrix(step: Step) -> None:
    result, place = step.exactly(2)
    _declare_result(step, "f16")
    step.emit(f"load_matrices(t, {_rows(step, place)}, d.at, {step.site});")
    write_members(step, result, U32, "d")


def _stmatrix(step: Step) -> None:
    place, source = step.exactly(2)
    step.emit(f"auto d = {vector_of(step, source, U32)};")
    step.emit(f"store_matrices(t, {_rows(step, place)}, d.at, {step.site});")


def _movmatrix(step: Step) -> None:
    step.ignore("sync", "aligned", "m8n8", "trans", "b16")
    result, source = step.exactly(2)
    step.write(result, U32, f"transpose_matrix(t, {step.read(source, U32)}, {step.site})")


HANDLERS: dict[str, Handler] = {
    "mma": _mma,
    "wmma": _wmma,
    "wgmma": _wgmma,
    "ldmatrix": _ldmatrix,
    "stmatrix": _stmatrix,
    "movmatrix": _movmatrix,
}
