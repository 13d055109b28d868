"""Rewrites calls: of the kernel's own functions, of intrinsics, and of inline assembly."""

from __future__ import annotations

import re

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.gcn import matrices, memory, supplied, syntax
from archmatrix.simulator.gcn.blocks import Instruction
from archmatrix.simulator.gcn.syntax import Operand, Signature
from archmatrix.simulator.gcn.writer import KernelWriter, Writer, host_name

_WITHOUT_EFFECT = re.compile(
    r"llvm\.(lifetime|assume|dbg|prefetch|sideeffect|experimental\.noalias|debugtrap)\b.*"
    r"|llvm\.amdgcn\.(s\.(sleep|nop|setprio|wait\w*|wait\.\w+cnt|barrier\.signal)|sched\.\S+|iglp\.opt)"
)
_COPY_OR_FILL = re.compile(r"llvm\.mem(cpy|move|set)\.(inline\.)?p.*")
_NOT_PORTABLE = re.compile(r"llvm\.(amdgcn|r600|read_|write_|[gs]et\.|stack|va_).*|.*\.p\d+\b.*")
_ASSEMBLY = re.compile(r' asm [a-z ]*"(?P<code>[^"]*)", "(?P<constraints>[^"]*)"')
_NO_CODE = re.compile(r"(\s|\\0[9A]|;((?!\\0A).)*)*")
_READ_REGISTER = "llvm.read_register."
_MAY_TAKE_TURNS = ("ockl_dm_", "ockl_grid_sync", "rocprim_atomic_")


def signature_of(instruction: Instruction) -> Signature:
    return Signature.of(_ASSEMBLY.sub(" @asm", instruction.text))


def is_of_a_wave(kernel: KernelWriter, instruction: Instruction) -> bool:
    """Return whether an instruction may lead to an operation for which lanes must be in step."""
    if instruction.opcode != "call":
        return False
    name = signature_of(instruction).name
    if name.startswith("%"):
        return not kernel.with_waves.isdisjoint(kernel.program.functions)
    ours = supplied.find(name[1:])
    if ours:
        return supplied.is_of_a_wave(ours)
    if name.startswith(f"@{_READ_REGISTER}"):
        return True
    return name[1:] in kernel.with_waves or bool(matrices.NAME.fullmatch(name[1:]))


def rewrite(writer: Writer, instruction: Instruction) -> None:
    signature = signature_of(instruction)
    name = signature.name[1:]
    if _WITHOUT_EFFECT.fullmatch(name):
        return
    arguments = [Operand.of(argument) for argument in signature.arguments]
    result = Operand(signature.result, instruction.result)
    function = writer.kernel.module.functions.get(name)
    if assembly := _ASSEMBLY.search(instruction.text):
        _assembly(writer, assembly, arguments, result)
    elif signature.name.startswith("%") or (function and function.body):
        _own_function(writer, instruction, signature.name, arguments, result)
    elif ours := supplied.find(name):
        writer.facts.takes_turns |= ours.startswith(_MAY_TAKE_TURNS)
        writer.intrinsic(ours, arguments, result if result.value else None)
    elif name.startswith(_READ_REGISTER):
        _read_register(writer, arguments[0], result)
    elif _COPY_OR_FILL.fullmatch(name):
        memory.copy_or_fill(writer, arguments)
    elif product := matrices.NAME.fullmatch(name):
        matrices.rewrite(writer, product, arguments, result)
    elif name.startswith("llvm.") and not _NOT_PORTABLE.fullmatch(name):
        _emit(writer, writer.call(result.type, signature.name, *arguments), result)
    else:
        raise NotSimulated(f"the {'intrinsic' if name.startswith('llvm.') else 'call'} {name}")


def _emit(writer: Writer, text: str, result: Operand) -> None:
    writer.emit(f"{result.value} = {text}" if result.value else text)


def _read_register(writer: Writer, register: Operand, result: Operand) -> None:
    """Rewrite a read of the mask of active lanes, which LLVM makes of a vote that all must win."""
    name = writer.kernel.module.metadata[register.value].split('"')[1]
    if name not in ("exec", "exec_lo"):
        raise NotSimulated(f"the register {name}")
    writer.intrinsic("ballot", [Operand("i1", "true")], result)


def _assembly(
    writer: Writer, assembly: re.Match[str], arguments: list[Operand], result: Operand
) -> None:
    """Rewrite assembly that has no code, and only hides a value from the optimiser."""
    constraints = [each for each in syntax.split(assembly["constraints"]) if each[0] != "~"]
    passes_through = len(constraints) == 2 and constraints[1] == "0"
    if not _NO_CODE.fullmatch(assembly["code"]) or (result.value and not passes_through):
        raise NotSimulated("inline assembly")
    if result.value:
        writer.define(f"freeze {arguments[0]}", result.value)


def _own_function(
    writer: Writer, instruction: Instruction, name: str, arguments: list[Operand], result: Operand
) -> None:
    if any("byval" in argument.attributes for argument in arguments):
        raise NotSimulated("an argument that is passed as byval")
    callee = host_name(name[1:])
    if name.startswith("%"):
        callee = _function_at(writer, name)
    has_waves = is_of_a_wave(writer.kernel, instruction)
    if has_waves:
        writer.intrinsic("enter")
    given = ", ".join(["ptr %thread", *map(str, arguments)])
    _emit(writer, f"call {result.type} {callee}({given})", result)
    if has_waves:
        writer.intrinsic("leave")


def _function_at(writer: Writer, pointer: str) -> str:
    """Return the host's function for a pointer that the kernel calls."""
    kernel = writer.kernel
    address = writer.define(f"ptrtoint ptr {pointer} to i64")
    found = "null"
    for name, its_address in kernel.program.functions.items():
        function = kernel.module.functions.get(name)
        if function and function.body:
            is_it = writer.define(f"icmp eq i64 {address}, {its_address}")
            found = writer.define(f"select i1 {is_it}, ptr {host_name(name)}, ptr {found}")
    writer.intrinsic("check_callee", [Operand("ptr", found)])
    return found
