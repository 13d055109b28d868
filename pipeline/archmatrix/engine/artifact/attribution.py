"""Which kernel each device function of an artifact belongs to."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import read
from archmatrix.audit.code import Binary, Function
from archmatrix.dialects.base import Dialect
from archmatrix.engine.compiled import Command
from archmatrix.matrix.units import Unit


@dataclass(frozen=True, kw_only=True)
class Share:
    """One kernel's part of an artifact."""

    unit: Unit
    objects: list[Path]
    """What its sources were compiled to."""
    functions: list[Function]
    complete: bool
    """False where some code could not be read, so that a missing function proves nothing."""


def _is_readable(binaries: Iterable[Binary]) -> bool:
    for binary in binaries:
        if binary.unread or any(piece.opaque for piece in binary.pieces):
            return False
    return True


class Attribution:
    """The device functions of the shipped binaries, by kernel.

    The objects only say where each came from.
    """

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

    def claim(self, kernel: Unit, sources: Iterable[str]) -> Share:
        """Return the share of the kernel with these sources, which is then no longer unclaimed."""
        commands = self._compiles_of(kernel.name, sources)
        objects = []
        for command in commands:
            objects += self._objects.get(command.output, [])
        made = set(read.functions(objects))
        names = {function.name for function in made}
        complete = self._readable
        if not _is_readable(objects):
            for command in commands:
                registered = read.registered_names(command.output)
                if registered is None:
                    complete = False
                else:
                    names.update(registered)
        own = self._shipped_functions(names, made)
        for function in own:
            self._unclaimed.pop(function, None)
        functions = self._with_spills(own, commands)
        outputs = [command.output for command in commands]
        return Share(unit=kernel, objects=outputs, functions=functions, complete=complete)

    def _compiles_of(self, kernel: str, sources: Iterable[str]) -> list[Command]:
        commands = []
        for source in sources:
            commands += self._by_source[os.path.realpath(source)]
        # Two kernels may compile one file with different macros.
        # In a second binary, a kernel's CMake target has a number before its name.
        own_folder = re.compile(rf"/archmatrix\.(\+{{4}}\d+\.)?{re.escape(kernel)}\.dir/")
        own = [command for command in commands if own_folder.search(str(command.output))]
        return own or commands

    def _shipped_functions(self, names: set[str], made: set[Function]) -> list[Function]:
        """Return the shipped functions with these names. `made` are those of a kernel's objects."""
        named = []
        for name in sorted(names):
            named += self._by_name.get(name, [])
        # Two files may each have a static function of one name. Then the figures tell them apart.
        told_apart = {(function.name, function.target) for function in named if function in made}
        own = []
        for function in named:
            if function in made or (function.name, function.target) not in told_apart:
                own.append(function)
        return own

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
            completed.append(dataclasses.replace(function, spills=spills))
        return completed
