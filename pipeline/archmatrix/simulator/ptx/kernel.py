"""Writes one kernel as C++, with the functions that it calls.

Registers become local variables, and labels stay labels. An instruction that we don't know ends the
launch as "not simulated", but only if a thread reaches it.
"""

from __future__ import annotations

import json
from dataclasses import dataclass

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.ptx import body, local_arrays
from archmatrix.simulator.ptx.body import Instruction, Label
from archmatrix.simulator.ptx.context import FunctionContext, KernelContext
from archmatrix.simulator.ptx.instructions.control import LEAVING, label_name
from archmatrix.simulator.ptx.instructions.known import HANDLERS
from archmatrix.simulator.ptx.module import Function, Module
from archmatrix.simulator.ptx.step import Step
from archmatrix.simulator.ptx.types import PRED

_MOST_INLINED_ACCESSES = 150
_TRITONS_SHARED = "global_smem"

_SOURCE = """\
#define SIM_CELL_SIZE {cell_size}
#define SIM_ACCESS static __attribute__(({inlining})) inline
#include "core/loads.h"
#include "ptx/instructions.h"
using namespace sim;

constexpr u32 kDynamicShared = {dynamic_shared_start};
{functions}
static const char* const kSites[] = {{{sites}}};
static const Range kShared[] = {{{shared}{{0, 0}}}};
extern "C" const Kernel sim_kernel = {{
  function0, kSites, kShared, kDynamicShared, {cell_size}, {stack_bytes}, {takes_turns},
  {writes_copies}}};
"""


@dataclass(frozen=True, kw_only=True)
class _Translated:
    signature: str
    lines: list[str]
    stack_bytes: int
    accesses: int


def translate(module: Module, entry: Function) -> str:
    kernel = KernelContext(module)
    kernel.function_name(entry)
    done: list[_Translated] = []
    while len(done) < len(kernel.functions):  # each may reach more
        waiting = list(kernel.functions)[len(done) :]
        done += [_translate_function(kernel, function) for function in waiting]

    lines = [f"{function.signature};" for function in done]
    for function in done:
        lines += [f"{function.signature} {{", *function.lines, "}"]
    accesses = sum(function.accesses for function in done)
    shared = [f"{{{start}, {variable.size}}}, " for variable, start in kernel.shared.items()]
    return _SOURCE.format(
        cell_size=kernel.cell_size,
        inlining="always_inline" if accesses <= _MOST_INLINED_ACCESSES else "noinline",
        dynamic_shared_start=kernel.dynamic_shared_start,
        functions="\n".join(lines),
        sites=",\n".join(_quoted(site) for site in [*kernel.sites, ""]),
        shared="".join(shared),
        stack_bytes=sum(function.stack_bytes for function in done),
        takes_turns=int(kernel.takes_turns),
        writes_copies=int(_TRITONS_SHARED in entry.unit.symbols),
    )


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

    given = "u8* parameters" if function.is_kernel else "u8* const* arguments"
    return _Translated(
        signature=f"static void {kernel.function_name(function)}(Thread& t, {given})",
        lines=["u64 work = 1;", "bool carry = false;", *context.declarations, *lines],
        stack_bytes=context.stack_bytes + 16 * len(instructions),
        accesses=sum(
            each.opcode in ("ld", "st") and "param" not in each.spelling for each in instructions
        ),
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
        code = f"give_up(t, {_quoted(str(reason))}, {step.site});"
    guard = step.instruction.guard
    if guard:
        return f"if ({step.read(guard, PRED)}) {{ {code} }}"
    return code if len(step.lines) == 1 else f"{{ {code} }}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
