"""Follows PTX's `.loc` directives back to the user's own lines."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_LOCATION = re.compile(r"(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_LIBRARY = re.compile(
    r"/(site|dist)-packages/|^/usr/include/|/targets/[\w-]+/include/|/include/(cutlass|cute)/"
)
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
        own = [line for line in lines if not _LIBRARY.search(line)]
        if lines:
            self.current = ", called from ".join(dict.fromkeys(own or lines[-1:]))
