"""Branches, calls, and the ways in which a thread ends."""

from __future__ import annotations

import re
from typing import NamedTuple

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import context
from archmatrix.simulator.ptx.body import Label, members
from archmatrix.simulator.ptx.module import Function, Module
from archmatrix.simulator.ptx.step import Handler, Step
from archmatrix.simulator.ptx.types import U32, U64

LEAVING = ("bra", "brx", "ret", "exit")
"""The instructions before which the work so far must have been counted."""

_SPEND = "spend(t, work + 1); work = 0;"


class _Supplied(NamedTuple):
    """A function that the driver supplies. {0} and so on point to its result and arguments."""

    code: str
    takes_turns: bool = False


_SUPPLIED = {
    "vprintf": _Supplied("put({0}, print(t, get<u64>({1}), get<u64>({2}), {site}));"),
    "__assertfail": _Supplied(
        "fail_assertion(t, get<u64>({0}), get<u64>({1}), get<u32>({2}), get<u64>({3}), {site});"
    ),
    "malloc": _Supplied("put({0}, heap_allocate(t, get<u64>({1})));", takes_turns=True),
    "free": _Supplied("heap_free(t, get<u64>({0}), {site});", takes_turns=True),
}


def label_name(label: Label) -> str:
    return f"label{label.index}"


def _label(step: Step, name: str) -> Label:
    label = step.lookup(name)
    if not isinstance(label, Label):
        raise step.unknown()
    return label


def _bra(step: Step) -> None:
    step.ignore("uni")
    label = _label(step, step.operands[0])
    if label.index < step.index:
        step.emit(_SPEND)
    step.emit(f"goto {label_name(label)};")


def _brx(step: Step) -> None:
    step.ignore("idx", "uni")
    index, table = step.exactly(2)
    step.emit(_SPEND)
    step.emit(f"switch ({step.read(index, U32)}) {{")
    for number, name in enumerate(_label(step, table).targets):
        step.emit(f"case {number}: goto {label_name(_label(step, name))};")
    step.emit(f"default: bad_jump(t, {step.site}); }}")


def _call(step: Step) -> None:
    step.ignore("uni")
    lists = [operand for operand in step.operands if operand.startswith("(")]
    callee = next(operand for operand in step.operands if operand not in lists)
    pointers = []
    for name in [name for operand in lists for name in members(operand)]:
        variable = step.variable(name)
        if variable.space != "param":
            raise NotSimulated("a call that passes registers")
        pointers.append(step.function.bytes_of(variable))

    module = step.kernel.module
    function = module.find(step.function.function.unit, callee)
    if not function and callee in _SUPPLIED:
        step.kernel.takes_turns |= _SUPPLIED[callee].takes_turns
        step.kernel.note_access("generic", 1)  # they read text
        step.emit(_SUPPLIED[callee].code.format(*pointers, site=step.site))
        return
    step.emit(f"u8* const passed[] = {{{', '.join([*pointers, 'nullptr'])}}};")
    if isinstance(function, Function):
        step.emit(f"{step.kernel.function_name(function)}(t, passed);")
        return
    step.emit(f"switch ({step.read(callee, U64)}) {{")
    for each in _functions_with_an_address(module):
        if len(each.results) + len(each.parameters) == len(pointers):
            address = context.address_of(module, each)
            step.emit(f"case {address:#x}: {step.kernel.function_name(each)}(t, passed); break;")
    step.emit(f"default: bad_jump(t, {step.site}); }}")


def _functions_with_an_address(module: Module) -> list[Function]:
    """Return the functions that a call through a pointer may reach."""
    names: set[str] = set()
    for variable in module.variables:
        names.update(re.findall(r"[\w$]+", " ".join(variable.initial)))
    for function in module.functions:
        names.update(re.findall(r"mov\.[ub]64\s[^,;]+,\s*([\w$]+)\s*;", function.body))
    return [each for each in module.functions if each.name in names and not each.is_kernel]


def _ret(step: Step) -> None:
    step.ignore("uni")
    step.emit("return spend(t, work);")


def _exit(step: Step) -> None:
    step.emit(_SPEND)
    step.emit("exit_thread(t);")


def _trap(step: Step) -> None:
    step.emit(f"trap(t, {step.site});")


def _nanosleep(step: Step) -> None:
    step.require("u32")
    step.emit("yield(t);")


def _no_effect(step: Step) -> None:
    """Translate an instruction that only decides when or how fast something runs."""
    step.ignore("launch_dependents", "wait", "inc", "dec", "sync", "aligned", "u32", "mask")


HANDLERS: dict[str, Handler] = {
    "bra": _bra,
    "brx": _brx,
    "call": _call,
    "ret": _ret,
    "exit": _exit,
    "trap": _trap,
    "brkpt": _trap,
    "nanosleep": _nanosleep,
    **dict.fromkeys(("griddepcontrol", "setmaxnreg", "pmevent"), _no_effect),
}
