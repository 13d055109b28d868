"""Rewrites the instructions that touch memory, so that the simulator checks each access."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import syntax
from archmatrix.simulator.gcn.blocks import Instruction
from archmatrix.simulator.gcn.syntax import Operand
from archmatrix.simulator.gcn.writer import Writer

_SPACES = {"ptr": "generic", "ptr^1": "global", "ptr^4": "global", "ptr^3": "shared"}
_SPACES |= {"ptr^5": "local"}
_SPACE_NUMBERS = {"generic": 0, "global": 1, "shared": 2, "local": 3}  # as Space in kernel.h
_NARROW = ("shared", "local")
_NEEDED_ALIGNMENT = 4
"""The chip takes a wider access at any multiple of this."""
_ATOMIC_SIZES = (1, 2, 4, 8, 16)
_FRAME_BYTES = 32
_QUALIFIER = re.compile(
    r" (atomic|volatile|weak|unordered|monotonic|acquire|release|acq_rel|seq_cst)(?=[ ,])"
    r'| syncscope\("[^"]*"\)'
)
_ACQUIRING = {"acquire", "acq_rel", "seq_cst"}
_SUMS = ("add", "sub", "fadd", "fsub")


@dataclass(frozen=True, kw_only=True)
class _Access:
    """An instruction, without the words that say how it is ordered."""

    operands: list[str]
    qualifiers: set[str]
    alignment: int

    @classmethod
    def of(cls, instruction: Instruction) -> _Access:
        text = _QUALIFIER.sub("", instruction.text).removeprefix(instruction.opcode)
        *operands, alignment = syntax.split(text)
        return cls(
            operands=operands,
            qualifiers=set(_QUALIFIER.findall(instruction.text)),
            alignment=int(alignment.removeprefix("align ")),
        )


def _space_of(pointer_type: str) -> str:
    if pointer_type not in _SPACES:
        raise NotSimulated(f"a pointer of the type {syntax.for_device(pointer_type)}")
    return _SPACES[pointer_type]


def _place(writer: Writer, pointer: Operand, *multiples: int) -> tuple[Operand, int]:
    """Return a pointer's address and space. `multiples` are the access's size and alignment."""
    space = _space_of(pointer.type)
    for number in multiples:
        writer.facts.note_access(space, number & -number)
    return Operand("i64", writer.define(f"ptrtoint {pointer} to i64")), _SPACE_NUMBERS[space]


def _note_atomic(writer: Writer, pointer: Operand) -> None:
    if _space_of(pointer.type) not in _NARROW:
        writer.facts.takes_turns = True


def _move(writer: Writer, instruction: Instruction) -> None:
    """Rewrite a load or a store."""
    access = _Access.of(instruction)
    value, pointer = access.operands[0], Operand.of(access.operands[1])
    writes = instruction.opcode == "store"
    its_type = syntax.words(value)[0]
    size = writer.types[its_type].size
    alignment = min(access.alignment, _NEEDED_ALIGNMENT)
    is_whole = size in _ATOMIC_SIZES and access.alignment >= size
    is_atomic = bool(access.qualifiers) and is_whole and _space_of(pointer.type) != "local"

    place = _place(writer, pointer, size, alignment)
    slot = Operand("ptr", writer.slot(("access", is_atomic), size))
    if writes:
        writer.emit(f"store {value}, {slot}, align 1")
    if is_atomic:
        _note_atomic(writer, pointer)
        writer.help("void", f"{instruction.opcode}_atomic", slot, *place, size)
    else:
        writer.facts.accesses += 1
        writer.help("void", "access", slot, *place, size, alignment, writes)
    if not writes:
        writer.define(f"load {its_type}, {slot}, align 1", instruction.result)


def _update(writer: Writer, instruction: Instruction) -> None:
    """Rewrite an atomicrmw or a cmpxchg. The host does the same, on the bytes that we find."""
    access = _Access.of(instruction)
    first, *values = access.operands
    operation, pointer = "cmpxchg", Operand.of(first)
    if instruction.opcode == "atomicrmw":
        operation, _, rest = first.partition(" ")
        pointer = Operand.of(rest)
    its_type = Operand.of(values[0]).type
    size = writer.types[its_type].size
    is_sum = operation in _SUMS and access.qualifiers <= {"monotonic", "volatile", ""}

    _note_atomic(writer, pointer)
    place = _place(writer, pointer, size)
    found = f"ptr {writer.help('ptr', 'begin_update', *place, size, is_sum)}"
    operands = ", ".join([found, *values])
    bits = f"i{8 * size}"
    before = writer.define(f"load {bits}, {found}")
    if operation == "cmpxchg":
        writer.define(f"cmpxchg {operands} monotonic monotonic", instruction.result)
    else:
        writer.define(f"atomicrmw {operation} {operands} monotonic", instruction.result)
    if instruction.result not in writer.used:
        return

    # An update that changes nothing is how a thread waits for a lock or a flag.
    may_be_waiting: Operand | int = False
    if not operation.startswith("f") and not operation.endswith(("min", "max")):
        after = writer.define(f"load {bits}, {found}")
        is_same = writer.define(f"icmp eq {bits} {before}, {after}")
        may_be_waiting = Operand("i32", writer.define(f"zext i1 {is_same} to i32"))
    acquires = bool(access.qualifiers & _ACQUIRING) or operation in ("cmpxchg", "xchg")
    writer.help("void", "end_update", *place, acquires, may_be_waiting)


def _fence(writer: Writer, _: Instruction) -> None:
    writer.help("void", "fence")


def _local_variable(writer: Writer, instruction: Instruction) -> None:
    its_type, *options = syntax.split(instruction.text.removeprefix("alloca "))
    count = Operand.of(options[0]).value if options[0].startswith("i") else "1"
    if not count.isdigit() or writer.lines is not writer.entry:
        raise NotSimulated("an allocation on the stack whose size may vary")
    size = writer.types[its_type].stride * int(count)
    frame = writer.slot((instruction.result, "frame"), _FRAME_BYTES)
    data = writer.slot((instruction.result, "data"), size)
    writer.first_frame = writer.first_frame or frame
    address = writer.help("i32", "open_frame", Operand("ptr", frame), Operand("ptr", data), size)
    writer.define(f"inttoptr i32 {address} to ptr^5", instruction.result)


def _return(writer: Writer, instruction: Instruction) -> None:
    if writer.first_frame:
        writer.help("void", "close_frame", Operand("ptr", writer.first_frame))
    writer.emit(instruction.text)


def _cast(writer: Writer, instruction: Instruction) -> None:
    source, _, wanted = instruction.text.removeprefix("addrspacecast ").rpartition(" to ")
    pointer = Operand.of(source)
    space = _space_of(pointer.type)
    address = Operand("i64", writer.define(f"ptrtoint {pointer} to i64"))
    if space in _NARROW:
        number = Operand("i32", str(_SPACE_NUMBERS[space]))
        address = Operand(
            "i64", writer.define(writer.call("i64", "@gcn_to_generic", address, number))
        )
    elif _space_of(wanted) in _NARROW:
        address = Operand("i32", writer.define(writer.call("i32", "@gcn_from_generic", address)))
    writer.define(f"inttoptr {address} to {wanted}", instruction.result)


def copy_or_fill(writer: Writer, arguments: list[Operand]) -> None:
    """Rewrite a call of memcpy, memmove or memset."""
    to, source, size, _ = arguments
    multiple = int(size.value) if size.value.isdigit() else 1
    if size.type != "i64":
        size = Operand("i64", writer.define(f"zext {size} to i64"))

    def place_of(pointer: Operand) -> tuple[Operand, int]:
        alignment = re.search(r"\balign (\d+)", pointer.attributes)
        return _place(writer, pointer, multiple or 1, int(alignment[1]) if alignment else 1)

    if source.type == "i8":
        byte = Operand("i32", writer.define(f"zext {source} to i32"))
        writer.help("void", "fill", *place_of(to), byte, size)
    else:
        writer.help("void", "copy", *place_of(to), *place_of(source), size)


HANDLERS: dict[str, Callable[[Writer, Instruction], None]] = {
    "load": _move,
    "store": _move,
    "atomicrmw": _update,
    "cmpxchg": _update,
    "fence": _fence,
    "alloca": _local_variable,
    "ret": _return,
    "addrspacecast": _cast,
}
