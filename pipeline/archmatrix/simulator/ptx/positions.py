"""Follows PTX's `.loc` directives back to the user's own lines."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from archmatrix.simulator import kernel_facts

_LOCATION = re.compile(r"(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_UNKNOWN = "a line that the PTX does not give"

_Place = tuple[int, ...]
"""A file's number, a line and a column."""


class Positions:
    def __init__(self, files: Mapping[int, str]) -> None:
        self._files = {number: os.path.normpath(path) for number, path in files.items()}
        self._chains: dict[_Place, list[_Place]] = {}
        self.current = _UNKNOWN
        """Such as `a.cuh:3, called from a.cu:12`."""

    def move(self, directive: str) -> None:
        """Take note of what follows a `.loc`."""
        found = _LOCATION.search(directive)
        if not found:
            return
        numbers = tuple(int(number) for number in found.groups() if number)
        place, caller = numbers[:3], numbers[3:]
        chain = [place]
        if caller:
            # The caller's own callers are those of the last directive that named it.
            chain += self._chains.get(caller, [caller])
        self._chains[place] = chain

        lines = [f"{self._files.get(file, '?')}:{line}" for file, line, _ in chain if line]
        if lines:
            self.current = kernel_facts.position_of(lines)
