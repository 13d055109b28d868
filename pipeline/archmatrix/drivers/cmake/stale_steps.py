"""Decides which steps of a tree must run again.

Ninja goes by dates alone, and knows only the files that were found. Here a step's output stands
while every file that it read is unchanged, and nothing has appeared where it looked in vain.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from archmatrix.audit import elf
from archmatrix.drivers.cmake import file_api, graph
from archmatrix.drivers.cmake.configuration import STEPS
from archmatrix.drivers.cmake.launcher import lookups, steps
from archmatrix.engine.compiled import Command
from archmatrix.engine.layout import TreeState
from archmatrix.system import files, signatures
from archmatrix.system.signatures import Clock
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
        model: file_api.Model,
        commands: list[Command],
        checkout: Path,
        named: Mapping[str, Iterable[str]],
    ) -> None:
        """`named` has the inputs of the steps that no launcher watches, by their outputs."""
        self._tree = tree
        self._checkout = checkout
        self._named = named
        self._declared = graph.declared_inputs(tree)
        self._generated = graph.files_generated(tree)
        self._compiles = {str(command.output) for command in commands}
        self._system_folders = [
            *model.system_include_dirs,
            *itertools.chain(*model.implicit_include_dirs.values()),
        ]

        # By a step's output: the paths that it read, that it found, and that it looked for in vain.
        self._read = graph.headers_read(tree)
        self._found: dict[str, list[str]] = {}
        self._absent: dict[str, list[str]] = {}
        self._headers = _all_paths(self._read)  # before the launcher's records add other files
        self._unrecorded: set[str] = set()
        for output in _launched_outputs(model, commands):
            self._add_record(output)
        self._shadowing_headers = set(self._find_shadowing_headers(model))

    def _add_record(self, output: Path) -> None:
        step = record_of(self._tree, output)
        name = str(output)
        if not step:
            self._unrecorded.add(name)
            return
        self._found[name] = step.found
        self._absent[name] = step.absent
        self._read.setdefault(name, []).extend(step.read)

    def _find_shadowing_headers(self, model: file_api.Model) -> Iterator[str]:
        """Yield where the project could hide a header whose `#include` the launcher did not see."""
        include_dirs = model.include_dirs
        own_folders = [
            folder
            for folder in include_dirs
            if files.within(folder, self._checkout) or folder not in model.system_include_dirs
        ]
        if not own_folders:
            return
        for header in self._headers - _all_paths(self._found):
            for name in _include_spellings(header, include_dirs):
                for folder in own_folders:
                    yield f"{folder}/{name}"

    def _all_inputs(self) -> set[str]:
        return set(self._declared) | _all_paths(self._read) | _all_paths(self._named)

    def _in_tree(self, path: str) -> bool:
        return files.within(path, self._tree)

    def _outside_tree(self, paths: set[str]) -> set[str]:
        return {path for path in paths if not self._in_tree(path)}

    def _in_system_folder(self, path: str) -> bool:
        if not files.within(os.path.dirname(path), *self._system_folders):
            return False
        return not files.within(path, self._checkout)

    def signatures(self) -> dict[str, str]:
        """Return the signature of each file that was read, unless a step writes it in the tree."""
        made_in_tree = {path for path in self._generated if self._in_tree(path)}
        return signatures.take(self._all_inputs() - made_in_tree)

    def lookups(self) -> dict[str, str]:
        """Return the signatures of the paths outside the tree whose mere existence matters."""
        absent = _all_paths(self._absent)
        for header in self._shadowing_headers:
            missing = lookups.first_missing(header)
            if missing:
                absent.add(missing)
        absent = self._outside_tree(absent)

        # The system's folders lack thousands of names, and seldom change. For them, one look at
        # the folder will do.
        absent_from_system = {path for path in absent if self._in_system_folder(path)}
        folders = {signatures.entries(os.path.dirname(path)) for path in absent_from_system}

        found_but_unread = self._outside_tree(_all_paths(self._found) - self._headers)
        present = [signatures.existence(path) for path in found_but_unread]
        still_absent = dict.fromkeys(absent - absent_from_system, "")
        return signatures.take([*folders, *present]) | still_absent

    def changed_since(self, moment: int) -> set[str]:
        """Return the paths outside the tree that were changed, made or deleted since a moment.

        The moment is one of the file clock.
        """
        clock = Clock()
        watched = self._all_inputs() | self._shadowing_headers
        changed = {path for path in watched if clock.last_change(path) > moment}
        for path in _all_paths(self._read):
            if files.within(path, self._checkout) and not os.path.exists(path):
                changed.add(path)
        return self._outside_tree(changed | self._lookups_that_differ())

    def _lookups_that_differ(self) -> set[str]:
        appeared = {path for path in _all_paths(self._absent) if os.path.exists(path)}
        gone = {path for path in _all_paths(self._found) if not os.path.exists(path)}
        return appeared | gone

    def stale_outputs(self, state: TreeState, now: dict[str, str]) -> set[str]:
        """Return the outputs to make again, given the signatures `now`.

        The answer holds after a killed run too.
        """
        clock = Clock()
        changed = self._changed_inputs(state, now, clock)
        stale = self._unrecorded | (changed & self._generated)
        declared = [name for path, name in self._declared.items() if path in changed]
        stale.update(graph.users_of(self._tree, declared))
        stale |= _outputs_using(changed, self._read)
        stale |= _outputs_using(changed, self._named)

        differing = self._lookups_that_differ()
        stale |= _outputs_using(differing, self._absent)
        stale |= _outputs_using(differing, self._found)

        unread = self._shadowing_headers - self._headers
        if any(clock.last_change(path) > state.started for path in unread):
            stale |= self._compiles
        return stale

    def _changed_inputs(self, state: TreeState, now: dict[str, str], clock: Clock) -> set[str]:
        changed = set()
        for path, signature in now.items():
            if path in state.read:
                if state.read[path] != signature:
                    changed.add(path)
                    continue
                if self._in_tree(path) or path in self._generated:
                    continue
            # A signature from the end of a run does not show that the file changed during it, or
            # in a run that was killed.
            if clock.last_change(path) > state.started:
                changed.add(path)
        return changed


def _launched_outputs(model: file_api.Model, commands: list[Command]) -> list[Path]:
    """Return the outputs of the links and compiles, which run through the launcher."""
    linked = [product.output for product in model.products if product.kind != "STATIC_LIBRARY"]
    compiled = [command.output for command in commands if command.source.endswith(SOURCE_SUFFIXES)]
    return linked + compiled


def _all_paths(by_output: Mapping[str, Iterable[str]]) -> set[str]:
    return set().union(*by_output.values())


def _outputs_using(paths: set[str], by_output: Mapping[str, Iterable[str]]) -> set[str]:
    return {output for output, used in by_output.items() if not paths.isdisjoint(used)}


def _include_spellings(header: str, include_dirs: Iterable[str]) -> set[str]:
    """Return the names by which an `#include` may have reached a header."""
    holders = [folder for folder in include_dirs if files.within(header, folder)]
    if holders:
        return {header[len(folder) + 1 :] for folder in holders}
    return {_SYSTEM_PREFIX.sub("", header).lstrip("/")}


def remove_damaged(outputs: Iterable[Path]) -> None:
    for path in outputs:
        if path.is_file() and path.suffix not in _NOT_ELF and not elf.is_whole(path):
            path.unlink()
