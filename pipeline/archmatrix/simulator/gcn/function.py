"""Rewrites one function for the host."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Callable

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import arithmetic, blocks, calls, memory, syntax
from archmatrix.simulator.gcn.blocks import Block, Instruction, Loop
from archmatrix.simulator.gcn.module import SHARED, Function
from archmatrix.simulator.gcn.syntax import NAME, Operand
from archmatrix.simulator.gcn.writer import KernelWriter, Writer, host_name

_SYMBOL = re.compile(rf'"[^"]*"|@({NAME})(?![-\w.$(])')
_EXPRESSION = re.compile(
    r"\b(getelementptr|addrspacecast|inttoptr|ptrtoint|bitcast|trunc|add|sub|mul|shl|xor)"
    r"((?: [a-z]+)*)(?: inrange\([^()]*\))? \(([^()]*)\)"
)
_BARRIER = re.compile(r"@llvm\.amdgcn\.(s|wave)\.barrier")
_WAVE_BARRIER = "call void @llvm.amdgcn.wave.barrier()"
_STACK_FOR_EACH_INSTRUCTION = 16


def parse(function: Function) -> list[Block]:
    """Return a function's blocks, with a barrier of the wave after each fence that has none near.

    As the chip runs a wave's lanes in step, a fence is all that they need to see each other's work.
    Cooperative groups count on that.
    """
    parsed = blocks.parse(function.body)
    for block in parsed:
        instructions: list[Instruction] = []
        for orders, group in itertools.groupby(block.instructions, _is_fence_or_barrier):
            run = list(group)
            instructions += run
            if orders and all(each.opcode == "fence" for each in run):
                instructions.append(dataclasses.replace(run[-1], text=_WAVE_BARRIER))
        block.instructions = instructions
    return parsed


def _is_fence_or_barrier(instruction: Instruction) -> bool:
    return instruction.opcode == "fence" or bool(_BARRIER.search(instruction.text))


def _unreachable(writer: Writer, instruction: Instruction) -> None:
    writer.intrinsic("unreachable")
    writer.emit(instruction.text)


_HANDLERS: dict[str, Callable[[Writer, Instruction], None]] = {
    **arithmetic.HANDLERS,
    **memory.HANDLERS,
    "call": calls.rewrite,
    "unreachable": _unreachable,
}


class FunctionRewriter:
    def __init__(self, kernel: KernelWriter, function: Function, parsed: list[Block]) -> None:
        self._kernel = kernel
        self._function = function
        self._blocks = parsed
        used = set()
        for instruction in blocks.instructions_in(list(parsed)):
            used.update(re.findall(rf"%{NAME}", instruction.text))
        self._writer = Writer(kernel, used)
        self._lines: dict[Block, list[str]] = {block: [] for block in parsed}
        self._lines[parsed[0]] = self._writer.entry
        self._starts: dict[Block, list[str]] = {block: [] for block in parsed}
        """What comes before each block's own instructions, and after its phis."""

    def text(self) -> str:
        writer = self._writer
        signature = self._function.signature
        if "..." in signature.arguments:
            raise NotSimulated("a function with a varying number of arguments")
        self._rewrite_in_order(blocks.in_order(self._blocks), is_loop=False)
        if "amdgpu_kernel" not in self._function.header:
            writer.lines = self._starts[self._blocks[0]]
            writer.intrinsic("check_stack")

        parameters = ["ptr %thread", *(str(Operand.of(each)) for each in signature.arguments)]
        name = host_name(signature.name[1:])
        lines = [f"define internal {signature.result} {name}({', '.join(parameters)}) nounwind {{"]
        for block in self._blocks:
            phis = sum(each.opcode == "phi" for each in block.instructions)
            own = self._lines[block]
            if block.label:
                lines.append(f"{block.label}:")
            if block is self._blocks[0]:
                lines += writer.prologue
            lines += [*own[:phis], *self._starts[block], *own[phis:]]
        return "\n".join([*lines, "}"])

    def _rewrite_in_order(self, parts: list[Block | Loop], *, is_loop: bool) -> None:
        """Rewrite a function or a loop. Its operations of a wave get rising positions that way."""
        writer = self._writer
        for part in parts:
            if isinstance(part, Loop):
                self._rewrite_in_order(part.parts, is_loop=True)
            else:
                for instruction in part.instructions:
                    writer.location = instruction.location or writer.location
                    writer.lines = self._lines[part]
                    self._rewrite(instruction)

        first = parts[0]
        assert isinstance(first, Block)
        writer.lines = self._starts[first]
        # Each round pays for all its blocks, whichever it then takes.
        count = sum(len(part.instructions) for part in parts if isinstance(part, Block))
        writer.help("void", "spend", count)
        writer.facts.stack_bytes += _STACK_FOR_EACH_INSTRUCTION * count
        inside = blocks.instructions_in(parts)
        if is_loop and any(calls.is_of_a_wave(self._kernel, each) for each in inside):
            writer.intrinsic("join")

    def _rewrite(self, instruction: Instruction) -> None:
        """Rewrite an instruction. One that we don't know gives up, but only if it is reached."""
        writer = self._writer
        instruction = self._with_plain_operands(instruction)
        done = len(writer.lines)
        try:
            _HANDLERS.get(instruction.opcode, _unchanged)(writer, instruction)
        except NotSimulated as reason:
            del writer.lines[done:]
            writer.intrinsic("give_up", [self._kernel.string(str(reason))])
            if instruction.result:
                writer.define(f"freeze {_type_of(instruction, reason)} poison", instruction.result)

    def _with_plain_operands(self, instruction: Instruction) -> Instruction:
        """Return an instruction without addresses and constant expressions, which go before it."""
        writer = self._writer
        lines = writer.lines
        if instruction.opcode == "phi":  # before which nothing may stand
            writer.lines = self._starts[self._blocks[0]]
        text = _SYMBOL.sub(self._address, instruction.text)
        count = 1
        while count:  # from the innermost
            text, count = _EXPRESSION.subn(self._computed, text)
        writer.lines = lines
        return dataclasses.replace(instruction, text=text)

    def _address(self, symbol: re.Match[str]) -> str:
        """Return a value that holds the address of a variable or a function."""
        name = symbol[1]
        if not name:
            return symbol[0]
        writer = self._writer
        program = self._kernel.program
        if name in program.functions:
            return writer.define(f"inttoptr i64 {program.functions[name]} to ptr")
        variable = program.module.variables.get(name)
        if not variable:
            raise NotSimulated(f"{name}, which the optimiser has added")
        if variable.space != SHARED:
            address = writer.help("i64", "variable", program.variables[name])
            its_type = f"ptr^{variable.space}".removesuffix("^0")
            return writer.define(f"inttoptr i64 {address} to {its_type}")
        start = writer.facts.dynamic_shared_start
        if variable.initial:
            start = writer.facts.shared[name].start
        return writer.define(f"inttoptr i32 {start} to ptr^{SHARED}")

    def _computed(self, expression: re.Match[str]) -> str:
        """Return a value that holds the result of a constant expression."""
        opcode, flags, operands = expression.groups()
        if opcode in ("add", "sub", "mul", "shl", "xor"):
            first, second = syntax.split(operands)
            operands = f"{first}, {Operand.of(second).value}"
        name = self._writer.new_name()
        self._rewrite(Instruction(result=name, text=f"{opcode}{flags} {operands}", location=""))
        return name


def _unchanged(writer: Writer, instruction: Instruction) -> None:
    if instruction.result:
        writer.define(instruction.text, instruction.result)
    else:
        writer.emit(instruction.text)


def _type_of(instruction: Instruction, reason: NotSimulated) -> str:
    """Return the type of an instruction's result, or give up the whole kernel."""
    if instruction.opcode == "call":
        return calls.signature_of(instruction).result
    if instruction.opcode == "addrspacecast":
        return syntax.words(instruction.text)[-1]
    if instruction.opcode == "alloca":
        return "ptr^5"
    raise reason
