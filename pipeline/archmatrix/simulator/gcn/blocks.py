"""Reads a function's basic blocks, and puts them in the order in which a wave runs them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from archmatrix.simulator.gcn.syntax import NAME

_LINE = re.compile(
    rf"(?m)^(?:(?P<label>{NAME}):.*|  (?:(?P<result>%{NAME}) = )?(?P<text>switch [^\]]*\].*|\w.*))"
)
_METADATA = re.compile(r"(?:, ![\w.]+ !\d+)+$")


@dataclass(frozen=True, kw_only=True)
class Instruction:
    result: str
    """The name of its value, or nothing."""
    text: str
    location: str
    """The name of its DILocation, or nothing."""

    @property
    def opcode(self) -> str:
        first = self.text.partition(" ")[0]
        return "call" if first.endswith("tail") else first


@dataclass(eq=False)
class Block:
    label: str
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Loop:
    parts: list[Block | Loop]
    """In order. The first is the block at which each round starts."""


def parse(body: str) -> list[Block]:
    blocks: list[Block] = []
    for found in _LINE.finditer(body):
        if found["label"] or not blocks:
            blocks.append(Block(found["label"] or ""))
        if found["text"]:
            location = re.search(r"!dbg (!\d+)", found["text"])
            instruction = Instruction(
                result=found["result"] or "",
                text=_METADATA.sub("", found["text"]),
                location=location[1] if location else "",
            )
            blocks[-1].instructions.append(instruction)
    by_label = {block.label: block for block in blocks}
    for block in blocks:
        labels = re.findall(rf"label %({NAME})", block.instructions[-1].text)
        block.successors = [by_label[label] for label in labels]
    return blocks


def in_order(blocks: list[Block]) -> list[Block | Loop]:
    """Return the blocks that the first can reach, each before all that it leads to.

    Those that lead to each other form a Loop. No jump back to the first block counts, so the same
    method orders the inside of each loop.
    """
    inside = set(blocks[1:])
    finished = _by_finishing_time(blocks[0], inside)
    before: dict[Block, list[Block]] = {block: [] for block in finished}
    for block in finished:
        for successor in block.successors:
            if successor in inside:
                before[successor].append(block)

    parts: list[Block | Loop] = []
    left = set(finished)
    for block in reversed(finished):  # Kosaraju's method
        if block not in left:
            continue
        cycle = [block]
        left.remove(block)
        for member in cycle:  # which grows
            newly = [each for each in dict.fromkeys(before[member]) if each in left]
            left.difference_update(newly)
            cycle += newly
        is_loop = len(cycle) > 1 or block in before[block]
        parts.append(Loop(in_order(cycle)) if is_loop else block)
    return parts


def _by_finishing_time(first: Block, inside: set[Block]) -> list[Block]:
    """Return the blocks in the order in which a search in depth leaves them."""
    finished = []
    unseen = set(inside)
    path = [(first, iter(first.successors))]
    while path:
        block, successors = path[-1]
        deeper = next((each for each in successors if each in unseen), None)
        if deeper:
            unseen.remove(deeper)
            path.append((deeper, iter(deeper.successors)))
        else:
            finished.append(block)
            path.pop()
    return finished


def instructions_in(parts: list[Block | Loop]) -> Iterator[Instruction]:
    for part in parts:
        yield from part.instructions if isinstance(part, Block) else instructions_in(part.parts)
