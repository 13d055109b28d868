"""Reads x86-64 instructions: the features that a binary uses, and what its static initialisers do."""

from __future__ import annotations

import bisect
import functools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from iced_x86 import CpuidFeature, Decoder, FlowControl, Instruction, Mnemonic

from archmatrix.audit import cpu_features
from archmatrix.audit.elf import Elf

_FEATURES = {
    number: name
    for word, number in vars(CpuidFeature).items()
    if (name := cpu_features.named(word))
}
_BLOCK, _LONGEST_INSTRUCTION = 1 << 20, 15
_RELOCATION = struct.Struct("<QIIq")
_ABSOLUTE, _GLOBAL_DATA, _JUMP_SLOT, _RELATIVE = 1, 6, 7, 8
_SEARCH_TABLE = (
    b"\x01\x1b\x03\x3b"  # the header of .eh_frame_hdr, with the encodings that every linker uses
)
_SET_FLOAT_MODE = (Mnemonic.LDMXCSR, Mnemonic.VLDMXCSR)
_STOPS = (FlowControl.RETURN, FlowControl.INTERRUPT, FlowControl.EXCEPTION)


@functools.cache
def _features_of(code: Any) -> frozenset[str]:
    instruction = Instruction()
    instruction.code = code
    if (
        instruction.mnemonic == Mnemonic.TZCNT
    ):  # compilers use it at every level, as older CPUs run it as BSF
        return frozenset()
    return frozenset(
        _FEATURES[number] for number in instruction.cpuid_features() if number in _FEATURES
    )


def features_used(elf: Elf) -> frozenset[str]:
    """Return the features of all instructions in a file. Data among the code is decoded too, so this is a hint."""
    codes: set[Any] = set()
    for section in elf.sections if elf.machine == "x86_64" else ():
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
            text, start = elf.contents(section), 0
            while start < text.size:
                decoder = Decoder(
                    64, text.get(start, min(_BLOCK + _LONGEST_INSTRUCTION, text.size - start))
                )
                for instruction in decoder:
                    codes.add(instruction.code)
                    if instruction.next_ip >= _BLOCK:
                        break
                start += decoder.position
    return frozenset().union(*map(_features_of, codes))


class Initialiser(NamedTuple):
    """A function that runs when its binary is opened."""

    address: int
    features: frozenset[str]
    sets_float_mode: bool


def initialisers(elf: Elf) -> list[Initialiser]:
    """Return what each static initialiser of a linked binary does, with the functions that it is sure to call."""
    array = elf.section(".init_array")
    if elf.machine != "x86_64" or not array:
        return []
    walker, found = _Walker(elf), []
    for index, (written,) in enumerate(struct.iter_unpack("<Q", elf.contents(array).get())):
        address = walker.pointers.get(array["sh_addr"] + 8 * index, written)
        run = list(walker.walk(address, depth=0, seen=set()))
        features = frozenset().union(*(_features_of(instruction.code) for instruction in run))
        found.append(
            Initialiser(address, features, any(each.mnemonic in _SET_FLOAT_MODE for each in run))
        )
    return found


class _Walker:
    """Follows the flow of control through a linked binary."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._sections = [
            section for section in elf.sections if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        ]
        self.pointers = dict(self._relocated((".init_array", ".got", ".got.plt")))
        self._function_starts = list(self._unwind_starts())

    def _relocated(self, names: tuple[str, ...]) -> Iterator[tuple[int, int]]:
        """Yield the address of each pointer in these sections, and where in this binary the loader points it."""
        wanted = [section for section in self._elf.sections if section.name in names]
        places = [
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"]) for section in wanted
        ]
        symbols = self._elf.section(".dynsym")
        for table in (*self._elf.named(".rela.dyn"), *self._elf.named(".rela.plt")):
            for _, block in table.blocks(size=_RELOCATION.size << 12):
                for place, kind, symbol, addend in _RELOCATION.iter_unpack(block):
                    if not any(place in each for each in places):
                        continue
                    if kind == _RELATIVE:
                        yield place, addend
                    elif kind in (_ABSOLUTE, _GLOBAL_DATA, _JUMP_SLOT):
                        yield place, symbols.get_symbol(symbol)["st_value"] + addend

    def _unwind_starts(self) -> Iterator[int]:
        """Yield where each function starts, in order, from the unwind table, which even a stripped binary has."""
        section = self._elf.section(".eh_frame_hdr")
        if section and (table := self._elf.contents(section)).starts_with(_SEARCH_TABLE):
            count = int.from_bytes(table.get(8, 4), "little")
            yield from (
                section["sh_addr"] + start
                for start, _ in struct.iter_unpack("<ii", table.get(12, 8 * count))
            )

    def _at(self, address: int) -> Instruction | None:
        for section in self._sections:
            if 0 <= (offset := address - section["sh_addr"]) < section["sh_size"]:
                data = self._elf.contents(section).get(
                    offset, min(_LONGEST_INSTRUCTION, section["sh_size"] - offset)
                )
                return Decoder(64, data, ip=address).decode()
        return None

    def _destination(self, instruction: Instruction) -> int:
        """Return where a call or jump leads, or 0 where that is not known or not in this binary."""
        if instruction.is_ip_rel_memory_operand:
            return self.pointers.get(instruction.ip_rel_memory_address, 0)
        return instruction.near_branch_target

    def walk(self, address: int, depth: int, seen: set[int]) -> Iterator[Instruction]:
        """Yield the instructions that run from `address` on, whatever the CPU.

        A branch may be a test of the CPU, so no call after one is followed. The initialiser and the functions that it
        calls itself are read to their ends, since compilers put a test of the priority at their top.
        """
        function = bisect.bisect(self._function_starts, address)
        pending, branched = [address], False
        while pending:
            if (address := pending.pop()) in seen or not (instruction := self._at(address)):
                continue
            seen.add(address)
            if instruction.mnemonic == Mnemonic.CPUID or instruction.flow_control in _STOPS:
                continue
            yield instruction
            flow, onward = instruction.flow_control, [instruction.next_ip]
            if flow == FlowControl.CONDITIONAL_BRANCH:
                if depth > 1 or not self._function_starts:
                    return
                branched, onward = True, [*onward, self._destination(instruction)]
            elif flow in (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH):
                onward = [self._destination(instruction)]
                if not branched:
                    function = bisect.bisect(self._function_starts, onward[0])
            elif (
                flow in (FlowControl.CALL, FlowControl.INDIRECT_CALL) and not branched and depth < 8
            ):
                yield from self.walk(self._destination(instruction), depth + 1, seen)
            pending += [
                each for each in onward if bisect.bisect(self._function_starts, each) == function
            ]
