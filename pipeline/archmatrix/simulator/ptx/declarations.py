"""The declarations of variables, parameters and registers."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.kernel_facts import aligned
from archmatrix.simulator.ptx import literals
from archmatrix.simulator.ptx.types import TYPES, Type

SPACES = ("reg", "param", "local", "shared", "global", "const")

_QUALIFIER = re.compile(r"\s*\.(?:align\s+(\w+)|attribute\(([^)]*)\)|([\w:]+))")
_DECLARATOR = re.compile(r"([\w$%]+)\s*(?:<(\d+)>|((?:\[\w*\]\s*)*))")


@dataclass(frozen=True, kw_only=True, eq=False)
class Variable:
    name: str
    space: str
    type: Type
    size: int
    """In bytes. It is 0 for an array whose size each launch gives."""
    alignment: int
    is_numbered: bool
    """Whether it stands for many registers, as `%r<8>` does."""
    is_external: bool
    is_visible: bool
    is_managed: bool
    initial: tuple[str, ...]


def parse(text: str) -> list[Variable]:
    """Return the variables of a declaration such as `.shared .align 4 .b8 tile[1024]`."""
    head, _, values = text.partition("=")
    initial = tuple(value.strip("{} \t\n") for value in values.split(",")) if values else ()
    words = []
    alignment = 0
    end = 0
    while found := _QUALIFIER.match(head, end):
        aligned_to, attribute, word = found.groups()
        # After `.ptr`, the qualifiers are of what it points to.
        if aligned_to and "ptr" not in words:
            alignment = literals.integer(aligned_to)
        words.append(word or attribute)
        end = found.end()

    spaces = [word for word in words if word in SPACES]
    types = [TYPES[word] for word in words if word in TYPES]
    is_vector = any(word in ("v2", "v4") for word in words)
    if not spaces or not types or is_vector:
        raise NotSimulated(f"the PTX declaration {' '.join(head.split())}")
    width = max(types[0].bits // 8, 1)

    variables = []
    for name, numbered, dimensions in _DECLARATOR.findall(head, end):
        sizes = re.findall(r"\[(\w*)\]", dimensions)
        count = math.prod(literals.integer(size) if size else len(initial) for size in sizes)
        variable = Variable(
            name=name,
            space=spaces[0],
            type=types[0],
            size=count * width,
            alignment=alignment or width,
            is_numbered=bool(numbered),
            is_external="extern" in words,
            is_visible=any(word in ("visible", "weak", "common") for word in words),
            is_managed=".managed" in words,
            initial=initial,
        )
        variables.append(variable)
    return variables


def offsets(variables: list[Variable]) -> list[int]:
    """Return where each lies when they are packed in their order, as a kernel's parameters are."""
    starts = []
    end = 0
    for variable in variables:
        start = aligned(end, variable.alignment)
        starts.append(start)
        end = start + variable.size
    return starts
