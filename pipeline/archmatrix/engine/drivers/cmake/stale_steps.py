"""Decides which steps of a tree must run again. Ninja goes by dates alone, and knows only the files that were found.

A step's output stands while every file that it read is unchanged, and nothing has appeared where it looked in vain.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.engine.compiled import Command
from archmatrix.engine.drivers.cmake import graph
from archmatrix.engine.drivers.cmake.configuration import STEPS
from archmatrix.engine.drivers.cmake.launcher import lookups, steps
from archmatrix.engine.layout import TreeState
from archmatrix.system import files, signatures
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_NOT_ELF = (".gch", ".pch", ".ptx", ".fatbin")
_SYSTEM_PREFIX = re.compile(r".*/include(?:-fixed)?/(?:[\w-]+-linux-gnu/)?(?:c\+\+/[\d.]+/)?")


def record_of(tree: Path, output: Path) -> steps.Step | None:
    """Return the launcher's record of the compile or link that made a file."""
    return steps.load(steps.place(str(tree / STEPS), str(output)))


class Reads:
    """What the steps of a tree read and looked for when they last ran."""

    def __init__(self, tree: Path, model: graph.Model, commands: list[Command], checkout: Path) -> None:
        self._tree, self._checkout = tree, checkout
        self._declared = graph.declared_inputs(tree)
        self._generated = graph.files_generated(tree)
        self._compiles = {str(command.output) for command in commands}
        self._read = graph.headers_read(tree)
        self._headers = {path for read in self._read.values() for path in read}
        self._found: dict[str, list[str]] = {}
        self._absent: dict[str, list[str]] = {}
        self._unrecorded: set[str] = set()
        linked = [product.output for product in model.products if product.kind != "STATIC_LIBRARY"]
        compiled = [command.output for command in commands if command.source.endswith(SOURCE_SUFFIXES)]
        for output in (*linked, *compiled):
            if not (step := record_of(tree, output)):
                self._unrecorded.add(str(output))
            else:
                _, _, found, absent = step
                (self._found if str(output) in self._compiles else self._read)[str(output)] = found
                self._absent[str(output)] = absent
        self._namesakes = set(self._unseen_lookups(model, checkout))

    def _unseen_lookups(self, model: graph.Model, checkout: Path) -> Iterator[str]:
        """Yield where the project could hide a header whose `#include` the launcher did not see."""
        include_dirs = model.include_dirs
        own = [each for each in include_dirs if files.within(each, checkout) or each not in model.system_include_dirs]
        for header in self._headers.difference(*self._found.values()) if own else ():
            spellings = {header[len(folder) + 1 :] for folder in include_dirs if files.within(header, folder)}
            spellings = spellings or {_SYSTEM_PREFIX.sub("", header).lstrip("/")}
            yield from (f"{folder}/{name}" for folder in own for name in spellings)

    def _all(self) -> set[str]:
        return {*self._declared, *(path for read in self._read.values() for path in read)}

    def _is_ours(self, path: str) -> bool:
        return files.within(path, self._tree)

    def signatures(self) -> dict[str, str]:
        """Return the signature of each file that was read, and that no step of the tree writes into it."""
        return signatures.take(path for path in self._all() if not (path in self._generated and self._is_ours(path)))

    def lookups(self) -> dict[str, str]:
        """Return the signatures of the paths outside the tree of which it only matters whether they exist."""
        absent = {path for paths in self._absent.values() for path in paths}
        absent.update(filter(None, map(lookups.first_missing, self._namesakes)))
        unread = {path for paths in self._found.values() for path in paths} - self._headers
        there = signatures.take(signatures.existence(path) for path in unread if not self._is_ours(path))
        return there | {path: "" for path in absent if not self._is_ours(path)}

    def changed_since(self, moment: int) -> set[str]:
        """Return the paths outside the tree that were changed, made or deleted since a moment of the file clock."""
        clock = signatures.Clock()
        changed = {path for path in self._all() | self._namesakes if clock.last_change(path) > moment}
        changed.update(path for paths in self._absent.values() for path in paths if os.path.exists(path))
        own = (path for paths in self._read.values() for path in paths if files.within(path, self._checkout))
        found = (path for paths in self._found.values() for path in paths)
        changed.update(path for path in {*own, *found} if not os.path.exists(path))
        return {path for path in changed if not self._is_ours(path)}

    def stale_outputs(self, state: TreeState, now: dict[str, str]) -> set[str]:
        """Return the outputs to make again, given the signatures `now`. It holds after a killed run too."""
        clock = signatures.Clock()
        changed = {path for path, signature in now.items() if state.read.get(path, signature) != signature}
        # A signature from the end of a run does not show that the file changed during it, or in a run that was killed.
        uncertain = (
            path for path in now if path not in state.read or not (self._is_ours(path) or path in self._generated)
        )
        changed.update(path for path in uncertain if clock.last_change(path) > state.started)

        stale = self._unrecorded | (changed & self._generated)
        stale.update(output for output, read in self._read.items() if not changed.isdisjoint(read))
        stale.update(graph.users_of(self._tree, [name for path, name in self._declared.items() if path in changed]))
        stale.update(output for output, paths in self._absent.items() if any(map(os.path.exists, paths)))
        stale.update(output for output, paths in self._found.items() if not all(map(os.path.exists, paths)))
        hiding = (path for path in self._namesakes - self._headers if clock.last_change(path) > state.started)
        return stale | self._compiles if any(hiding) else stale


def remove_damaged(outputs: Iterable[Path]) -> None:
    for path in outputs:
        if path.is_file() and path.suffix not in _NOT_ELF and not elf.is_whole(path):
            path.unlink()
