"""Makes the library of one kernel."""

from __future__ import annotations

from pathlib import Path

from archmatrix.simulator import description
from archmatrix.simulator.compiler import Compiler
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import blocks, calls, clang, extract, function, syntax
from archmatrix.simulator.gcn import module as modules
from archmatrix.simulator.gcn.blocks import Block
from archmatrix.simulator.gcn.description import Program
from archmatrix.simulator.gcn.function import FunctionRewriter
from archmatrix.simulator.gcn.module import SHARED
from archmatrix.simulator.gcn.syntax import Operand
from archmatrix.simulator.gcn.writer import KernelWriter, host_name

_ENTRY = "sim_entry"
_HEADER = f'#include "gcn/halves.h"\nextern "C" void {_ENTRY}(sim::Thread&, sim::u8*);\n'


def build(program: Program, number: int, compiler: Compiler) -> Path:
    entry = program.kernels[number]
    if entry.name not in program.module.functions:
        raise NotSimulated(f"kernels that come only as machine code, such as {entry.name[:100]}")
    text = clang.optimised(compiler, extract.kernel(program, entry.name), program.chip)
    kernel = KernelWriter(program, modules.parse(text))
    code = clang.host_object(compiler, _rewritten(kernel, entry), kernel.facts.macros)
    return compiler.kernel(_HEADER + kernel.facts.source(_ENTRY, program.warp_size), [code])


def _rewritten(kernel: KernelWriter, entry: description.Kernel) -> str:
    """Return the host's IR for a kernel and its functions."""
    module = kernel.module
    original = kernel.program.module
    for name in module.variables:
        variable = original.variables.get(name)
        if variable and variable.space == SHARED and variable.initial:
            size = original.types[variable.type].stride
            kernel.facts.place_shared(name, size, variable.alignment)
    defined = {name: function.parse(each) for name, each in module.functions.items() if each.body}
    _find_waves(kernel, defined)

    lines = [f"{name} = type {text}" for name, text in module.types.named.items()]
    for name, parsed in defined.items():
        lines.append(FunctionRewriter(kernel, module.functions[name], parsed).text())
    lines += [_entry(kernel, entry), *kernel.declarations.values(), ""]
    return syntax.for_host("\n".join(lines))


def _find_waves(kernel: KernelWriter, defined: dict[str, list[Block]]) -> None:
    count = -1
    while count < len(kernel.with_waves):  # each may add its callers
        count = len(kernel.with_waves)
        for name, parsed in defined.items():
            instructions = blocks.instructions_in(list(parsed))
            if any(calls.is_of_a_wave(kernel, each) for each in instructions):
                kernel.with_waves.add(name)


def _entry(kernel: KernelWriter, entry: description.Kernel) -> str:
    """Return the function that calls a kernel with the arguments of its launch."""
    parameters = [
        Operand.of(each) for each in kernel.module.functions[entry.name].signature.arguments
    ]
    lines = [f"define hidden void @{_ENTRY}(ptr %thread, ptr %all) nounwind {{"]
    arguments = ["ptr %thread"]
    for parameter, (offset, _) in zip(parameters, entry.parameters, strict=True):
        value = f"%at.{len(arguments)}"
        lines.append(f"{value} = getelementptr i8, ptr %all, i64 {offset}")
        if "byref" not in parameter.attributes:
            place, value = value, f"%value.{len(arguments)}"
            lines.append(f"{value} = load {parameter.type}, ptr {place}, align 1")
        arguments.append(f"{parameter.type} {value}")
    lines += [f"call void {host_name(entry.name)}({', '.join(arguments)})", "ret void", "}"]
    return "\n".join(lines)
