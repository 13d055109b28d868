"""Reads x86-64 instructions: the features that a binary uses, and what its initialisers do."""

from __future__ import annotations

import bisect
import functools
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.sections import Section
from iced_x86 import CpuidFeature, Decoder, FlowControl, Instruction, Mnemonic

from archmatrix.audit import cpu_features
from archmatrix.audit.elf import Elf
from archmatrix.audit.span import Span

_BLOCK = 1 << 20
_LONGEST_INSTRUCTION = 15
_POINTER = struct.Struct("<Q")
_POINTER_SECTIONS = (".init_array", ".got", ".got.plt")

_RELOCATION = struct.Struct("<QIIq")
_RELOCATIONS_AT_ONCE = 4096
_TO_SYMBOL = (1, 6, 7)  # R_X86_64_64, R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT
_RELATIVE = 8

# The header of .eh_frame_hdr, with the encodings that every linker uses.
_SEARCH_TABLE = b"\x01\x1b\x03\x3b"
_SEARCH_ENTRY = struct.Struct("<ii")

_SET_FLOAT_MODE = (Mnemonic.LDMXCSR, Mnemonic.VLDMXCSR)
_STOPS = (FlowControl.RETURN, FlowControl.INTERRUPT, FlowControl.EXCEPTION)
_JUMPS = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH)
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_DEEPEST_CALL = 8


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


def _code_sections(elf: Elf) -> list[Section]:
    return [section for section in elf.sections if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]


def features_used(elf: Elf) -> frozenset[str]:
    """Return the features of all instructions in a file.

    Data among the code is decoded too, so this is a hint.
    """
    if elf.machine != "x86_64":
        return frozenset()
    codes: set[Any] = set()
    for section in _code_sections(elf):
        codes |= _codes_in(elf.contents(section))
    return _features_of(codes)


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


@dataclass(frozen=True)
class Initialiser:
    """A function that runs when its binary is opened."""

    address: int
    features: frozenset[str]
    sets_float_mode: bool


def initialisers(elf: Elf) -> list[Initialiser]:
    """Return what each static initialiser of a linked binary does.

    That includes the functions that it is sure to call.
    """
    array = elf.section(".init_array")
    if elf.machine != "x86_64" or not array:
        return []
    walker = _Walker(elf)
    found = []
    entries = _POINTER.iter_unpack(elf.contents(array).get())
    for index, (written,) in enumerate(entries):
        place = array["sh_addr"] + index * _POINTER.size
        address = walker.pointers.get(place, written)
        instructions = list(walker.walk(address, depth=0, seen=set()))
        features = _features_of(instruction.code for instruction in instructions)
        sets_mode = any(instruction.mnemonic in _SET_FLOAT_MODE for instruction in instructions)
        found.append(Initialiser(address=address, features=features, sets_float_mode=sets_mode))
    return found


def _relocated_pointers(elf: Elf) -> dict[int, int]:
    """Return where in this binary the loader points each function pointer, by its address."""
    wanted = []
    for section in elf.sections:
        if section.name in _POINTER_SECTIONS:
            wanted.append(range(section["sh_addr"], section["sh_addr"] + section["sh_size"]))
    symbols = elf.section(".dynsym")
    pointers = {}
    for block in _relocation_blocks(elf):
        for place, kind, symbol, addend in _RELOCATION.iter_unpack(block):
            if not any(place in addresses for addresses in wanted):
                continue
            if kind == _RELATIVE:
                pointers[place] = addend
            elif kind in _TO_SYMBOL:
                pointers[place] = symbols.get_symbol(symbol)["st_value"] + addend
    return pointers


def _relocation_blocks(elf: Elf) -> Iterator[bytes]:
    for table in elf.contents_of(".rela.dyn") + elf.contents_of(".rela.plt"):
        for _, block in table.blocks(size=_RELOCATIONS_AT_ONCE * _RELOCATION.size):
            yield block


def _function_starts(elf: Elf) -> list[int]:
    """Return where each function starts, in order.

    They come from the unwind table, which even a stripped binary has.
    """
    section = elf.section(".eh_frame_hdr")
    if not section:
        return []
    table = elf.contents(section)
    if not table.starts_with(_SEARCH_TABLE):
        return []
    count = table.number(8, size=4)
    entries = table.get(12, count * _SEARCH_ENTRY.size)
    base = section["sh_addr"]
    return [base + start for start, _ in _SEARCH_ENTRY.iter_unpack(entries)]


class _Walker:
    """Follows the flow of control through a linked binary."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._sections = _code_sections(elf)
        self.pointers = _relocated_pointers(elf)
        self._function_starts = _function_starts(elf)

    def _instruction_at(self, address: int) -> Instruction | None:
        for section in self._sections:
            offset = address - section["sh_addr"]
            if 0 <= offset < section["sh_size"]:
                size = min(_LONGEST_INSTRUCTION, section["sh_size"] - offset)
                data = self._elf.contents(section).get(offset, size)
                return Decoder(64, data, ip=address).decode()
        return None

    def _function_at(self, address: int) -> int:
        """Return a number that all addresses within one function share."""
        return bisect.bisect(self._function_starts, address)

    def _destination(self, instruction: Instruction) -> int:
        """Return where a call or jump leads, or 0 where that is not known or not in this binary."""
        if instruction.is_ip_rel_memory_operand:
            return self.pointers.get(instruction.ip_rel_memory_address, 0)
        return instruction.near_branch_target

    def walk(self, start: int, depth: int, seen: set[int]) -> Iterator[Instruction]:
        """Yield the instructions that run from `start` on, whatever the CPU.

        A branch may be a test of the CPU, so no call after one is followed. The initialiser and the
        functions that it calls itself are read to their ends, since compilers put a test of the
        priority at their top.
        """
        function = self._function_at(start)
        pending = [start]
        has_branched = False
        while pending:
            address = pending.pop()
            if address in seen:
                continue
            instruction = self._instruction_at(address)
            if not instruction:
                continue
            seen.add(address)
            flow = instruction.flow_control
            if instruction.mnemonic == Mnemonic.CPUID or flow in _STOPS:
                continue
            yield instruction

            onward = [instruction.next_ip]
            if flow == FlowControl.CONDITIONAL_BRANCH:
                if depth > 1 or not self._function_starts:
                    return
                has_branched = True
                onward.append(self._destination(instruction))
            elif flow in _JUMPS:
                destination = self._destination(instruction)
                onward = [destination]
                if not has_branched:  # a tail call is followed as any other call is
                    function = self._function_at(destination)
            elif flow in _CALLS and not has_branched and depth < _DEEPEST_CALL:
                yield from self.walk(self._destination(instruction), depth + 1, seen)
            pending += [each for each in onward if self._function_at(each) == function]
