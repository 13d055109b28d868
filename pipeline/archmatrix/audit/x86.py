"""Reads x86-64 instructions, and the features that they need."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from iced_x86 import CpuidFeature, Decoder, FlowControl, Instruction, Mnemonic

from archmatrix.audit import cpu_features
from archmatrix.audit.elf import Elf, is_code
from archmatrix.audit.span import Span
from archmatrix.audit.steps import Flow, Step

POINTS_TO_SYMBOL = (1, 6, 7)  # R_X86_64_64, R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT
POINTS_TO_OFFSET = 8  # R_X86_64_RELATIVE

_BLOCK = 1 << 20
_LONGEST_INSTRUCTION = 15
_SET_FLOAT_MODE = (Mnemonic.LDMXCSR, Mnemonic.VLDMXCSR)
_FLOWS = {
    FlowControl.RETURN: Flow.STOP,
    FlowControl.INTERRUPT: Flow.STOP,
    FlowControl.EXCEPTION: Flow.STOP,
    FlowControl.CONDITIONAL_BRANCH: Flow.BRANCH,
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.INDIRECT_BRANCH: Flow.JUMP,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.CALL,
}


@functools.cache
def _feature_names() -> dict[Any, str]:
    """Return our name for each of the decoder's features that has one."""
    names = {}
    for word, number in vars(CpuidFeature).items():
        name = cpu_features.named(word)
        if name:
            names[number] = name
    return names


@functools.cache
def _features_of_code(code: Any) -> frozenset[str]:
    """Return the features that one kind of instruction needs."""
    instruction = Instruction()
    instruction.code = code
    if instruction.mnemonic == Mnemonic.TZCNT:
        return frozenset()  # compilers use it at every level, as older CPUs run it as BSF
    names = _feature_names()
    return frozenset(names[number] for number in instruction.cpuid_features() if number in names)


def _features_of(codes: Iterable[Any]) -> frozenset[str]:
    features: set[str] = set()
    for code in codes:
        features |= _features_of_code(code)
    return frozenset(features)


def features_used(elf: Elf) -> frozenset[str]:
    """Return the features of all instructions in a file.

    Data among the code is decoded too, so this is a hint.
    """
    codes: set[Any] = set()
    for section in elf.sections:
        if is_code(section):
            codes |= _codes_in(elf.contents(section))
    return _features_of(codes)


def features_in(code: Span) -> frozenset[str]:
    """Return the features of one stretch of instructions."""
    return _features_of(_codes_in(code))


def _codes_in(text: Span) -> set[Any]:
    """Return the kinds of instruction in a section, which is decoded a block at a time."""
    codes = set()
    start = 0
    while start < text.size:
        # A block's last instruction may reach beyond it.
        decoder = Decoder(64, text.get_at_most(start, _BLOCK + _LONGEST_INSTRUCTION))
        for instruction in decoder:
            codes.add(instruction.code)
            if instruction.next_ip >= _BLOCK:
                break
        start += decoder.position
    return codes


def step_at(code: Span, address: int) -> Step | None:
    """Return the instruction at the start of some code, which has this address."""
    instruction = Decoder(64, code.get_at_most(0, _LONGEST_INSTRUCTION), ip=address).decode()
    if not instruction:
        return None
    flow = _FLOWS.get(instruction.flow_control, Flow.NEXT)
    if instruction.mnemonic == Mnemonic.CPUID:
        flow = Flow.STOP
    pointer = 0
    if instruction.is_ip_rel_memory_operand:
        pointer = instruction.ip_rel_memory_address
    return Step(
        next=instruction.next_ip,
        flow=flow,
        destination=instruction.near_branch_target,
        pointer=pointer,
        features=_features_of_code(instruction.code),
        sets_float_mode=instruction.mnemonic in _SET_FLOAT_MODE,
    )
