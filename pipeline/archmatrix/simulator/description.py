"""Describes a module for native/cuda/driver/modules.cpp, as lines of words.

variable NAME SIZE IS_MANAGED HEXADECIMAL_BYTES
pointer VARIABLE OFFSET TARGET      Adds one variable's address to a part of another, by number.
kernel NAME PTX_TARGET REGISTERS SHARED LOCAL BOUND REQUIRED_X _Y _Z (OFFSET SIZE)...
nothing-for-the-chip
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from archmatrix.audit import code
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import context, declarations, literals
from archmatrix.simulator.ptx.declarations import Variable
from archmatrix.simulator.ptx.module import Function, Module

NOTHING_FOR_THE_CHIP = "nothing-for-the-chip\n"

_USUAL_REGISTERS = 32
"""For PTX of which no machine code was made."""
_ADDRESS = re.compile(
    r"(?:(?P<mask>0x[\dA-Fa-f]+)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?(?:\+(?P<offset>\d+))?\)?"
)
_FIRST_BYTE = 0xFF


def describe(module: Module, figures: Sequence[code.Function]) -> str:
    lines = []
    pointers: list[str] = []
    for variable in module.variables:
        initial = _initial_bytes(module, variable, pointers).rstrip(b"\0")
        size = max(variable.size, 1)
        lines.append(f"variable {variable.name} {size} {int(variable.is_managed)} {initial.hex()}")
    by_name = {each.name: each for each in figures}
    kernels = [_kernel_line(kernel, by_name.get(kernel.name)) for kernel in module.kernels]
    return "\n".join([*lines, *pointers, *kernels, ""])


def _initial_bytes(module: Module, variable: Variable, pointers: list[str]) -> bytes:
    """Return a variable's initial value, and add a line to `pointers` for each address in it."""
    width = variable.type.bits // 8
    data = bytearray(variable.size)
    for index, value in enumerate(variable.initial):
        start = index * width
        address = _ADDRESS.fullmatch(value)
        if not address:
            number = literals.bits(value, variable.type)
            data[start : start + width] = number.to_bytes(width, "little")
            continue
        # Among bytes, an address is spelt as eight values, which each mask out one byte of it.
        if address["mask"] and int(address["mask"], 16) != _FIRST_BYTE:
            continue
        number = int(address["offset"] or 0)
        target = module.find(module.variables[variable], address["name"])
        if isinstance(target, Function):
            number += context.address_of(module, target)
        elif target in module.variables:
            numbered = list(module.variables)
            pointers.append(f"pointer {numbered.index(variable)} {start} {numbered.index(target)}")
        elif target:
            raise NotSimulated(f"the initial value of {variable.name}")
        data[start : start + 8] = number.to_bytes(8, "little")
    return bytes(data)


def _kernel_line(kernel: Function, figures: code.Function | None) -> str:
    registers = _USUAL_REGISTERS
    shared = _own_shared_bytes(kernel)
    local = 0
    if figures:
        registers = figures.registers or registers
        shared = figures.shared_bytes or 0
        local = figures.stack_bytes or 0
    required = kernel.dimensions("reqntid")
    bound = math.prod(kernel.dimensions("maxntid")) or math.prod(required)
    words = [kernel.name, kernel.unit.target, registers, shared, local, bound, *required]
    starts = declarations.offsets(kernel.parameters)
    for start, parameter in zip(starts, kernel.parameters, strict=True):
        words += [start, parameter.size]
    return " ".join(["kernel", *map(str, words)])


def _own_shared_bytes(kernel: Function) -> int:
    """Return the size of the shared variables that a kernel declares in its own body."""
    total = 0
    for text in re.findall(r"(?m)^\s*(\.shared\s[^;]*);", kernel.body):
        total += sum(variable.size for variable in declarations.parse(text))
    return total
