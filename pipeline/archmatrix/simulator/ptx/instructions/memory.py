"""Loads, stores, moves, and the conversion of addresses."""

from __future__ import annotations

from archmatrix.simulator.ptx import literals
from archmatrix.simulator.ptx.body import members
from archmatrix.simulator.ptx.step import WINDOWS, Handler, Step
from archmatrix.simulator.ptx.types import PRED, TYPES, U64, Type

SCOPES = ("cta", "cluster", "gpu", "sys")
CACHE_HINTS = (
    *("ca", "cg", "cs", "lu", "wb", "wt", "nc", "L1::no_allocate", "L2::cache_hint"),
    *("L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last"),
    *("L2::evict_normal", "L2::evict_unchanged", "L2::evict_first", "L2::evict_last"),
    *("L2::64B", "L2::128B", "L2::256B"),
)
_ORDERED = ("volatile", "relaxed", "acquire", "release", "cv")


def vector_length(step: Step) -> int:
    vector = step.take("v2", "v4", "v8")
    return int(vector[1:]) if vector else 1


def vector_of(step: Step, operand: str, element: Type) -> str:
    """Return a C++ Vector of the operands in a pair of braces."""
    values = [step.read(each, element) for each in members(operand)]
    return f"Vector<{element.cxx}, {len(values)}>{{{', '.join(values)}}}"


def write_members(step: Step, operand: str, element: Type, vector: str) -> None:
    for index, register in enumerate(members(operand)):
        step.write(register, element, f"{vector}.at[{index}]")


class _Access:
    """What a load and a store have in common."""

    def __init__(self, step: Step, place: str, values: str) -> None:
        self.step = step
        self.place = place
        self.values = members(values)
        self.element = step.type()
        count = vector_length(step)
        if count != len(self.values):
            raise step.unknown()
        self.size = count * self.element.bits // 8
        self.cxx = f"Vector<{self.element.cxx}, {count}>" if count > 1 else self.element.cxx
        self.is_ordered = bool(step.take(*_ORDERED))
        step.ignore("weak", "mmio", *SCOPES, *CACHE_HINTS)
        self.space = step.space()
        step.kernel.note_access(self.space, self.size)
        if self.is_ordered and self.space in ("global", "generic"):
            step.kernel.takes_turns = True

    def parameter(self) -> str | None:
        """Return a pointer to the bytes, where the access is to a parameter by its name."""
        base, offset = self.step.address_parts(self.place)
        if literals.is_number(base):
            return None
        variable = self.step.variable(base)
        if variable.space != "param":
            return None
        return f"{self.step.function.bytes_of(variable)} + {offset}"

    def address(self) -> str:
        """Return the address. If it is into a known local array, first check its bounds."""
        step = self.step
        address = step.address(self.place, self.space)
        array = step.function.local_arrays.get(step.address_parts(self.place).base)
        block = step.function.local_block_address()
        if array and block and self.space == "local":
            offset = f"{address} - {block} - {array.start}"
            step.emit(f"check_local_array(t, {offset}, {self.size}, {len(array)}, {step.site});")
        return address


def _ld(step: Step) -> None:
    access = _Access(step, place=step.operands[1], values=step.operands[0])
    space = f"Space::{access.space}"
    if parameter := access.parameter():
        code = f"get<{access.cxx}>({parameter})"
    elif access.is_ordered:
        code = f"load_atomic<{access.cxx}>(t, {space}, {access.address()}, {step.site})"
    else:
        code = f"load<{space}, {access.cxx}>(t, {access.address()}, {step.site})"
    if len(access.values) == 1:
        step.write(access.values[0], access.element, code)
    else:
        step.emit(f"const auto loaded = {code};")
        write_members(step, step.operands[0], access.element, "loaded")


def _st(step: Step) -> None:
    access = _Access(step, place=step.operands[0], values=step.operands[1])
    space = f"Space::{access.space}"
    if len(access.values) == 1:
        value = step.read(access.values[0], access.element)
    else:
        value = vector_of(step, step.operands[1], access.element)
    if parameter := access.parameter():
        step.emit(f"put({parameter}, {value});")
    elif access.is_ordered:
        step.emit(f"store_atomic(t, {space}, {access.address()}, {value}, {step.site});")
    else:
        step.emit(f"store<{space}>(t, {access.address()}, {value}, {step.site});")


def _mov(step: Step) -> None:
    whole = step.type()
    results, sources = (members(operand) for operand in step.exactly(2))
    count = max(len(results), len(sources))
    if count == 1:
        return step.write(results[0], whole, step.read(sources[0], whole))
    part = TYPES.get(f"b{whole.bits // count}")
    if not part or whole.kind != "bits" or min(len(results), len(sources)) > 1:
        raise step.unknown()
    if len(sources) > 1:
        shifted = []
        for index, source in enumerate(sources):
            shifted.append(f"{whole.cxx}({step.read(source, part)}) << {index * part.bits}")
        return step.write(results[0], whole, " | ".join(shifted))
    for index, result in enumerate(results):
        step.write(result, part, f"{step.read(sources[0], whole)} >> {index * part.bits}")
    return None


def _cvta(step: Step) -> None:
    sign = "-" if step.take("to") else "+"
    window = WINDOWS.get(step.space())
    step.require("u64")
    result, source = step.exactly(2)
    address = step.read(source, U64)
    step.write(result, U64, f"{address} {sign} {window}" if window else address)


def _isspacep(step: Step) -> None:
    # Constant memory and parameters have no windows of their own here.
    if step.take("const", "param", "param::entry"):
        raise step.unknown()
    result, source = step.exactly(2)
    step.write(result, PRED, f"space_of({step.read(source, U64)}) == Space::{step.space()}")


def _hint(step: Step) -> None:
    step.space()
    step.ignore("L1", "L2", "tensormap", *CACHE_HINTS)


def _createpolicy(step: Step) -> None:
    step.ignore("fractional", "range", "cvt", "global", "L2", *CACHE_HINTS)
    step.write(step.operands[0], step.type(), "0")


HANDLERS: dict[str, Handler] = {
    "ld": _ld,
    "ldu": _ld,
    "st": _st,
    "mov": _mov,
    "cvta": _cvta,
    "isspacep": _isspacep,
    "createpolicy": _createpolicy,
    **dict.fromkeys(("prefetch", "prefetchu", "applypriority", "discard"), _hint),
}
