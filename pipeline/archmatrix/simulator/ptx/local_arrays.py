"""Works out which of a function's local arrays an address belongs to.

nvcc lays them end to end in one block, so an overrun of one would pass for an access to the next.
But each address starts as `add %r, %SPL, START`, and can be followed from register to register.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence

from archmatrix.simulator.ptx import literals
from archmatrix.simulator.ptx.body import Instruction

_BLOCK_ADDRESSES = ("%SP", "%SPL")
_REGISTER = re.compile(r"%\w+")
_KEEPING_THE_ARRAY = ("add", "mov", "cvta", "or", "selp")
_WRITING_NO_REGISTER = ("st", "red", "cp", "prefetch")
_ELSEWHERE = -1


def by_register(instructions: Sequence[Instruction]) -> dict[str, range]:
    """Return the bytes of the block that a register may point to, where that is one array.

    The last array is left out: its end is the block's, which every access is checked against.
    """
    origins: dict[str, set[int]] = defaultdict(set)
    definitions = []
    for instruction in instructions:
        operands = instruction.operands
        if instruction.opcode == "add" and operands[1] in _BLOCK_ADDRESSES:
            is_constant = literals.is_number(operands[2])
            origins[operands[0]].add(literals.integer(operands[2]) if is_constant else _ELSEWHERE)
        elif operands and instruction.opcode not in _WRITING_NO_REGISTER:
            definitions.append(instruction)
    starts = sorted(set().union(*origins.values()) - {_ELSEWHERE})
    if len(starts) < 2:
        return {}

    _spread(origins, definitions)
    for instruction in definitions:
        # A register that is also set from anything else may point anywhere.
        if not _origins_of_sources(origins, instruction):
            for register in _REGISTER.findall(instruction.operands[0]):
                if origins[register]:
                    origins[register].add(_ELSEWHERE)
    _spread(origins, definitions)

    ends = dict(itertools.pairwise(starts))
    arrays = {}
    for register, found in origins.items():
        if len(found) == 1 and (start := min(found)) in ends:
            arrays[register] = range(start, ends[start])
    return arrays


def _origins_of_sources(origins: dict[str, set[int]], instruction: Instruction) -> set[int]:
    found: set[int] = set()
    for operand in instruction.operands[1:]:
        found |= origins.get(operand, set())
    if found and instruction.opcode not in _KEEPING_THE_ARRAY:
        return {_ELSEWHERE}
    return found


def _spread(origins: dict[str, set[int]], definitions: list[Instruction]) -> None:
    has_grown = True
    while has_grown:
        has_grown = False
        for instruction in definitions:
            known = origins[instruction.operands[0]]
            new = _origins_of_sources(origins, instruction) - known
            known |= new
            has_grown |= bool(new)
