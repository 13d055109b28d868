"""Which kernel each device function of an artifact belongs to."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from archmatrix.audit import read
from archmatrix.audit.code import Binary, Function
from archmatrix.dialects.base import Dialect
from archmatrix.engine.compiled import Command


class Share(NamedTuple):
    """One kernel's part of an artifact."""

    compiled: bool
    functions: list[Function]
    complete: bool
    """False where some code could not be read, so that a missing function proves nothing."""


def _is_readable(binaries: Iterable[Binary]) -> bool:
    return not any(
        binary.unread or any(piece.opaque for piece in binary.pieces) for binary in binaries
    )


class Attribution:
    """The device functions of the shipped binaries, by kernel. The objects only say where each came from."""

    def __init__(
        self,
        dialect: Dialect,
        commands: Sequence[Command],
        objects: Mapping[Path, list[Binary]],
        shipped: Sequence[Binary],
    ):
        self._dialect = dialect
        self._commands = commands
        self._objects = objects
        self._readable = _is_readable(shipped)
        self._unclaimed = dict.fromkeys(read.functions(shipped))
        self._by_name: dict[str, list[Function]] = defaultdict(list)
        self._by_source: dict[str, list[Command]] = defaultdict(list)
        for function in self._unclaimed:
            self._by_name[function.name].append(function)
        for command in commands:
            self._by_source[os.path.realpath(command.source)].append(command)

    def claim(self, kernel: str, sources: Iterable[str]) -> Share:
        commands = [
            command for source in sources for command in self._by_source[os.path.realpath(source)]
        ]
        # Two kernels may compile one file with different macros.
        commands = [
            command for command in commands if f"/archmatrix.{kernel}.dir/" in str(command.output)
        ] or commands
        objects = [
            binary for command in commands for binary in self._objects.get(command.output, [])
        ]
        made, complete = set(read.functions(objects)), self._readable
        names = {function.name for function in made}
        if not _is_readable(objects):
            registered = [read.registered_names(command.output) for command in commands]
            names.update(*filter(None, registered))
            complete &= None not in registered
        named = [function for name in sorted(names) for function in self._by_name.get(name, [])]
        # Two files may each have a static function of one name. Then the figures tell them apart.
        told_apart = {(function.name, function.target) for function in named if function in made}
        own = [
            function
            for function in named
            if function in made or (function.name, function.target) not in told_apart
        ]
        for function in own:
            self._unclaimed.pop(function, None)
        return Share(bool(commands), self._with_spills(own, commands), complete)

    def unclaimed(self) -> list[Function]:
        return self._with_spills(self._unclaimed, self._commands)

    def _with_spills(
        self, functions: Iterable[Function], commands: Sequence[Command]
    ) -> list[Function]:
        """Return the functions, with the spills that the compiler reported for them."""
        reported = self._dialect.spills(command.output for command in commands)
        completed = []
        for function in functions:
            spills = reported.get((function.name, function.target), function.spills)
            completed.append(function._replace(spills=spills))
        return completed
