"""Writes one kernel as C++, with the functions that it calls.

Registers become local variables, and labels stay labels. An instruction that we don't know ends the
launch as "not simulated", but only if a thread reaches it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from archmatrix.simulator.compiler import Compiler
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.kernel_facts import quoted
from archmatrix.simulator.ptx import body, local_arrays
from archmatrix.simulator.ptx.body import Instruction, Label
from archmatrix.simulator.ptx.context import FunctionContext, KernelContext
from archmatrix.simulator.ptx.instructions.control import LEAVING, label_name
from archmatrix.simulator.ptx.instructions.known import HANDLERS
from archmatrix.simulator.ptx.module import Function, Module
from archmatrix.simulator.ptx.step import Step
from archmatrix.simulator.ptx.types import PRED

_WARP_SIZE = 32
_TRITONS_SHARED = "global_smem"
_HEADERS = '#include "core/loads.h"\n#include "ptx/instructions.h"\nusing namespace sim;'


@dataclass(frozen=True, kw_only=True)
class _Translated:
    signature: str
    lines: list[str]


def build(module: Module, number: int, compiler: Compiler) -> Path:
    entry = module.kernels[number]
    if math.prod(entry.dimensions("reqnctapercluster")) > 1:
        raise NotSimulated("a launch in clusters of blocks")
    return compiler.kernel(_translate(module, entry))


def _translate(module: Module, entry: Function) -> str:
    kernel = KernelContext(module)
    name = kernel.function_name(entry)
    done: list[_Translated] = []
    while len(done) < len(kernel.functions):  # each may reach more
        waiting = list(kernel.functions)[len(done) :]
        done += [_translate_function(kernel, function) for function in waiting]

    lines = [f"#define {macro} {value}" for macro, value in kernel.macros.items()]
    lines += [_HEADERS, f"constexpr u32 kDynamicShared = {kernel.dynamic_shared_start};"]
    lines += [f"{function.signature};" for function in done]
    for function in done:
        lines += [f"{function.signature} {{", *function.lines, "}"]
    writes_copies = _TRITONS_SHARED in entry.unit.symbols
    return "\n".join([*lines, kernel.source(name, _WARP_SIZE, writes_copies=writes_copies)])


def _translate_function(kernel: KernelContext, function: Function) -> _Translated:
    statements = body.parse(function)
    instructions = [each for each in statements if isinstance(each, Instruction)]
    context = FunctionContext(kernel, function, local_arrays.by_register(instructions))
    lines = []
    if not function.is_kernel and instructions:
        lines.append(f"check_stack(t, {kernel.site(instructions[0].position)});")

    uncounted = 0
    for index, statement in enumerate(statements):
        ends_a_run = isinstance(statement, Label) or statement.opcode in LEAVING
        if ends_a_run and uncounted:
            lines.append(f"work += {uncounted};")
            uncounted = 0
        if isinstance(statement, Label):
            lines.append(f"{label_name(statement)}:;")
        else:
            lines.append(_translate_instruction(Step(context, statement, index)))
            uncounted += 1

    kernel.stack_bytes += context.stack_bytes + 16 * len(instructions)
    kernel.accesses += sum(
        each.opcode in ("ld", "st") and "param" not in each.spelling for each in instructions
    )
    given = "u8* parameters" if function.is_kernel else "u8* const* arguments"
    return _Translated(
        signature=f"static void {kernel.function_name(function)}(Thread& t, {given})",
        lines=["u64 work = 1;", "bool carry = false;", *context.declarations, *lines],
    )


def _translate_instruction(step: Step) -> str:
    try:
        handler = HANDLERS.get(step.opcode)
        if not handler:
            raise step.unknown()
        handler(step)
        if step.modifiers:
            raise step.unknown()
        code = " ".join(step.lines)
    except NotSimulated as reason:
        code = f"give_up(t, {quoted(str(reason))}, {step.site});"
    guard = step.instruction.guard
    if guard:
        return f"if ({step.read(guard, PRED)}) {{ {code} }}"
    return code if len(step.lines) == 1 else f"{{ {code} }}"
