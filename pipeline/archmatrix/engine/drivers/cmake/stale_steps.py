"""Decides which steps of a tree must run again. Ninja goes by dates alone, and knows only the files that were found.

A step's output stands while every file that it read is unchanged, and nothing has appeared where it looked in vain.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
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

    def __init__(
        self,
        tree: Path,
        model: graph.Model,
        commands: list[Command],
        checkout: Path,
        named: Mapping[str, Iterable[str]],
    ) -> None:
        """`named` has the inputs of the steps that no launcher watches, by their outputs."""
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
        compiled = [
            command.output for command in commands if command.source.endswith(SOURCE_SUFFIXES)
        ]
        for output in (*linked, *compiled):
            if not (step := record_of(tree, output)):
                self._unrecorded.add(str(output))
            else:
                self._found[str(output)] = step.found
                self._absent[str(output)] = step.absent
                self._read.setdefault(str(output), []).extend(step.read)
        self._named = named
        self._system_folders = [
            *model.system_include_dirs,
            *itertools.chain(*model.implicit_include_dirs.values()),
        ]
        self._namesakes = set(self._unseen_lookups(model, checkout))

    def _unseen_lookups(self, model: graph.Model, checkout: Path) -> Iterator[str]:
        """Yield where the project could hide a header whose `#include` the launcher did not see."""
        include_dirs = model.include_dirs
        own = [
            each
            for each in include_dirs
            if files.within(each, checkout) or each not in model.system_include_dirs
        ]
        for header in self._headers.difference(*self._found.values()) if own else ():
            spellings = {
                header[len(folder) + 1 :] for folder in include_dirs if files.within(header, folder)
            }
            spellings = spellings or {_SYSTEM_PREFIX.sub("", header).lstrip("/")}
            yield from (f"{folder}/{name}" for folder in own for name in spellings)

    def _all(self) -> set[str]:
        return set(self._declared).union(*self._read.values(), *self._named.values())

    def _is_ours(self, path: str) -> bool:
        return files.within(path, self._tree)

    def signatures(self) -> dict[str, str]:
        """Return the signature of each file that was read, and that no step of the tree writes into it."""
        return signatures.take(
            path for path in self._all() if not (path in self._generated and self._is_ours(path))
        )

    def lookups(self) -> dict[str, str]:
        """Return the signatures of the paths outside the tree of which it only matters whether they exist."""
        absent = set().union(*self._absent.values())
        absent.update(filter(None, map(lookups.first_missing, self._namesakes)))
        absent = {path for path in absent if not self._is_ours(path)}
        # The system's folders lack thousands of names, and seldom change. For them, one look at the folder will do.
        of_system = {
            path
            for path in absent
            if files.within(os.path.dirname(path), *self._system_folders)
            and not files.within(path, self._checkout)
        }
        folders = {signatures.entries(os.path.dirname(path)) for path in of_system}
        unread = set().union(*self._found.values()) - self._headers
        there = [signatures.existence(path) for path in unread if not self._is_ours(path)]
        return signatures.take([*folders, *there]) | dict.fromkeys(absent - of_system, "")

    def changed_since(self, moment: int) -> set[str]:
        """Return the paths outside the tree that were changed, made or deleted since a moment of the file clock."""
        clock = signatures.Clock()
        changed = {
            path for path in self._all() | self._namesakes if clock.last_change(path) > moment
        }
        own = {
            path
            for paths in self._read.values()
            for path in paths
            if files.within(path, self._checkout)
        }
        changed.update(path for path in own if not os.path.exists(path))
        return {path for path in changed | self._lookups_that_differ() if not self._is_ours(path)}

    def _lookups_that_differ(self) -> set[str]:
        appeared = filter(os.path.exists, set().union(*self._absent.values()))
        gone = (path for path in set().union(*self._found.values()) if not os.path.exists(path))
        return {*appeared, *gone}

    def stale_outputs(self, state: TreeState, now: dict[str, str]) -> set[str]:
        """Return the outputs to make again, given the signatures `now`. It holds after a killed run too."""
        clock = signatures.Clock()
        changed = {
            path for path, signature in now.items() if state.read.get(path, signature) != signature
        }
        # A signature from the end of a run does not show that the file changed during it, or in a run that was killed.
        uncertain = (
            path
            for path in now
            if path not in state.read or not (self._is_ours(path) or path in self._generated)
        )
        changed.update(path for path in uncertain if clock.last_change(path) > state.started)

        stale = self._unrecorded | (changed & self._generated)
        stale.update(
            graph.users_of(
                self._tree, [name for path, name in self._declared.items() if path in changed]
            )
        )
        for table in (self._read, self._named):
            stale.update(
                output for output, inputs in table.items() if not changed.isdisjoint(inputs)
            )
        differing = self._lookups_that_differ()
        for table in (self._absent, self._found):
            stale.update(
                output for output, paths in table.items() if not differing.isdisjoint(paths)
            )
        hiding = (
            path
            for path in self._namesakes - self._headers
            if clock.last_change(path) > state.started
        )
        return stale | self._compiles if any(hiding) else stale


def remove_damaged(outputs: Iterable[Path]) -> None:
    for path in outputs:
        if path.is_file() and path.suffix not in _NOT_ELF and not elf.is_whole(path):
            path.unlink()
