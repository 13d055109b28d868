"""Reads the kernels and the variables of an image."""

from __future__ import annotations

import math
import re

from archmatrix.audit import code
from archmatrix.simulator import description
from archmatrix.simulator.compiler import Compiler
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import context, declarations, images, literals
from archmatrix.simulator.ptx.declarations import Variable
from archmatrix.simulator.ptx.module import Function, Module

_USUAL_REGISTERS = 32
"""For PTX of which no machine code was made."""
_ADDRESS = re.compile(
    r"(?:(?P<mask>0x[\dA-Fa-f]+)\()?(?:generic\()?(?P<name>[A-Za-z_$][\w$]*)\)?(?:\+(?P<offset>\d+))?\)?"
)
_FIRST_BYTE = 0xFF


def read(data: bytes, chip: str, _: Compiler) -> tuple[Module, str] | None:
    image = images.read(data, chip)
    if not image:
        return None
    module = Module(image.texts)
    variables = [_variable(module, variable) for variable in module.variables]
    by_name = {each.name: each for each in image.figures}
    kernels = [_kernel(kernel, by_name.get(kernel.name)) for kernel in module.kernels]
    return module, description.text(variables, kernels)


def _variable(module: Module, variable: Variable) -> description.Variable:
    pointers = {}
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
            pointers[start] = list(module.variables).index(target)
        elif target:
            raise NotSimulated(f"the initial value of {variable.name}")
        data[start : start + 8] = number.to_bytes(8, "little")
    return description.Variable(
        name=variable.name,
        size=variable.size,
        is_managed=variable.is_managed,
        initial=bytes(data),
        pointers=pointers,
    )


def _kernel(kernel: Function, figures: code.Function | None) -> description.Kernel:
    registers = _USUAL_REGISTERS
    shared = _own_shared_bytes(kernel)
    local = 0
    if figures:
        registers = figures.registers or registers
        shared = figures.shared_bytes or 0
        local = figures.stack_bytes or 0
    required = kernel.dimensions("reqntid")
    bound = math.prod(kernel.dimensions("maxntid")) or math.prod(required)
    sizes = [parameter.size for parameter in kernel.parameters]
    return description.Kernel(
        name=kernel.name,
        registers=registers,
        shared_bytes=shared,
        local_bytes=local,
        bound=bound,
        parameters=list(zip(declarations.offsets(kernel.parameters), sizes, strict=True)),
        required=required,
        ptx_version=kernel.unit.target,
    )


def _own_shared_bytes(kernel: Function) -> int:
    """Return the size of the shared variables that a kernel declares in its own body."""
    total = 0
    for text in re.findall(r"(?m)^\s*(\.shared\s[^;]*);", kernel.body):
        total += sum(variable.size for variable in declarations.parse(text))
    return total
