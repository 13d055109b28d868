"""What the functions do that run when a binary is opened."""

from __future__ import annotations

import bisect
import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from archmatrix.audit import cpu_features
from archmatrix.audit.cpu_readers import BY_MACHINE, CpuReader
from archmatrix.audit.elf import Elf, is_code
from archmatrix.audit.steps import Flow, Step

_POINTER = struct.Struct("<Q")
_POINTER_SECTIONS = (".init_array", ".got", ".got.plt")

_RELOCATION = struct.Struct("<QIIq")
_RELOCATIONS_AT_ONCE = 4096

# The header of .eh_frame_hdr, with the encodings that every linker uses.
_SEARCH_TABLE = b"\x01\x1b\x03\x3b"
_SEARCH_ENTRY = struct.Struct("<ii")

_DEEPEST_CALL = 8


@dataclass(frozen=True)
class Initialiser:
    """A function that runs when its binary is opened."""

    address: int
    features: frozenset[str]
    sets_float_mode: bool


def of(elf: Elf) -> list[Initialiser]:
    """Return what each static initialiser of a linked binary does.

    That includes the functions that it is sure to call.
    """
    array = elf.section(".init_array")
    reader = BY_MACHINE.get(elf.machine)
    if not array or not reader:
        return []
    walker = _Walker(elf, reader)
    found = []
    entries = _POINTER.iter_unpack(elf.contents(array).get())
    for index, (written,) in enumerate(entries):
        place = array["sh_addr"] + index * _POINTER.size
        found.append(_read(walker, walker.pointers.get(place, written)))
    return found


def _read(walker: _Walker, address: int) -> Initialiser:
    features: set[str] = set()
    sets_float_mode = False
    for step, follows_branch in walker.walk(address, depth=0, seen=set()):
        sets_float_mode |= step.sets_float_mode
        if follows_branch:
            # An x86 flag changes a whole function. Other features are also written by hand, just
            # after a test of the CPU.
            features.update(filter(cpu_features.comes_with_x86_flag, step.features))
        else:
            features |= step.features
    return Initialiser(
        address=address, features=frozenset(features), sets_float_mode=sets_float_mode
    )


def _relocated_pointers(elf: Elf, reader: CpuReader) -> dict[int, int]:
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
            if kind == reader.POINTS_TO_OFFSET:
                pointers[place] = addend
            elif kind in reader.POINTS_TO_SYMBOL:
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

    def __init__(self, elf: Elf, reader: CpuReader) -> None:
        self._reader = reader
        self._code = [
            (each["sh_addr"], elf.contents(each)) for each in elf.sections if is_code(each)
        ]
        self.pointers = _relocated_pointers(elf, reader)
        self._function_starts = _function_starts(elf)
        self._step_at = functools.cache(self._decode)  # initialisers call the same functions

    def _decode(self, address: int) -> Step | None:
        for start, code in self._code:
            if start <= address < start + code.size:
                return self._reader.step_at(code.part(address - start), address)
        return None

    def _function_at(self, address: int) -> int:
        """Return a number that all addresses within one function share."""
        return bisect.bisect(self._function_starts, address)

    def _destination(self, step: Step) -> int:
        """Return where a call or jump leads, or 0 where that is not known or not in this binary."""
        if step.pointer:
            return self.pointers.get(step.pointer, 0)
        return step.destination

    def walk(self, start: int, depth: int, seen: set[int]) -> Iterator[tuple[Step, bool]]:
        """Yield the instructions that run from `start` on, each with whether a branch precedes it.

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
            step = self._step_at(address)
            if not step:
                continue
            seen.add(address)
            yield step, has_branched
            if step.flow == Flow.STOP:
                continue

            onward = [step.next]
            if step.flow == Flow.BRANCH:
                if depth > 1 or not self._function_starts:
                    return
                has_branched = True
                onward.append(self._destination(step))
            elif step.flow == Flow.JUMP:
                destination = self._destination(step)
                onward = [destination]
                if not has_branched:  # a tail call is followed as any other call is
                    function = self._function_at(destination)
            elif step.flow == Flow.CALL and not has_branched and depth < _DEEPEST_CALL:
                yield from self.walk(self._destination(step), depth + 1, seen)
            pending += [each for each in onward if self._function_at(each) == function]
