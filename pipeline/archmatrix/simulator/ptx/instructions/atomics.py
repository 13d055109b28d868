"""atom, red and fences."""

from __future__ import annotations

from archmatrix.simulator.ptx.body import members
from archmatrix.simulator.ptx.instructions import memory, numbers
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import Type

_ON_INTEGERS = {
    "add": "{old} + {b}",
    "min": "minimum({old}, {b})",
    "max": "maximum({old}, {b})",
    "and": "{old} & {b}",
    "or": "{old} | {b}",
    "xor": "{old} ^ {b}",
    "inc": "{old} >= {b} ? 0 : {old} + 1",
    "dec": "{old} == 0 || {old} > {b} ? {b} : {old} - 1",
    "exch": "{b}",
    "cas": "{old} == {b} ? {c} : {old}",
}
_ON_FLOATS = {"add": "{old} + {b}", "min": "lesser({old}, {b})", "max": "greater({old}, {b})"}
_ORDERS = ("relaxed", "acquire", "release", "acq_rel", "sc")


def _atomic(step: Step) -> None:
    operation = step.require(*_ON_INTEGERS)
    element = step.type()
    count = memory.vector_length(step)
    space = step.space()
    order = step.take(*_ORDERS)
    step.ignore("noftz", *memory.SCOPES, *memory.CACHE_HINTS)
    operands = step.operands if step.opcode == "atom" else ["_", *step.operands]
    results, place, values, *others = operands
    size = count * element.bits // 8
    step.kernel.note_access(space, size)
    if space != "shared":
        step.kernel.takes_turns = True

    is_sum = operation == "add" and order in (None, "relaxed")
    kind = "Atomic::sum" if is_sum else "Atomic::update"
    step.emit(f"const u64 address = {step.address(place, space)};")
    step.emit(
        f"u8* bytes = locate_atomic(t, Space::{space}, address, {size}, {kind}, {step.site});"
    )
    step.emit(f"const auto old = get<Vector<{element.cxx}, {count}>>(bytes);")
    step.emit("auto updated = old;")
    swapped_in = step.read(others[0], element) if operation == "cas" else ""
    for index, value in enumerate(members(values)):
        old = f"old.at[{index}]"
        if element.kind == "float":
            code = _update_floats(step, operation, element, old, value, space)
        else:
            code = _ON_INTEGERS[operation].format(
                old=old, b=step.read(value, element), c=swapped_in
            )
        step.emit(f"updated.at[{index}] = {code};")
    step.emit("put(bytes, updated);")
    if results == "_":
        return

    memory.write_members(step, results, element, "old")
    if order in ("acquire", "acq_rel") or operation in ("cas", "exch"):
        step.emit("acquire(t);")
    # An update that changes nothing is how a thread waits for a lock or a flag.
    if element.is_integer and operation not in ("min", "max"):
        step.emit(
            f"if (updated.at[0] == old.at[0]) {{ acquire(t); poll(t, Space::{space}, address); }}"
        )


def _update_floats(
    step: Step, operation: str, element: Type, old: str, value: str, space: str
) -> str:
    if operation not in _ON_FLOATS:
        raise step.unknown()
    flush = element.name == "f32" and space == "global"
    before = numbers.unpacked(old, element, flush=flush)
    given = numbers.read(step, value, element, flush=flush)
    after = [_ON_FLOATS[operation].format(old=a, b=b) for a, b in zip(before, given, strict=True)]
    return numbers.packed(after, element, flush=flush)


def _fence(step: Step) -> None:
    """Translate a fence. Memory is always in order here, so only the check for races needs it."""
    step.ignore("gl", *_ORDERS, *memory.SCOPES)
    if step.take("proxy", "mbarrier_init"):
        step.ignore("async", "async::generic", "alias", "global", "shared::cta", "shared::cluster")
    else:
        step.emit("acquire(t);")


HANDLERS: dict[str, Handler] = {"atom": _atomic, "red": _atomic, "fence": _fence, "membar": _fence}
