"""The host code of a build: its compiles, its binaries, and what `dispatch` excuses."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.artifact.cpu_flags import CpuFlags
from archmatrix.engine.compiled import Command, Compiled, Link
from archmatrix.engine.job import Job
from archmatrix.matrix import sources

Features = frozenset[str]


class HostCode:
    """A build's compiles and binaries, with the features that each compile was allowed."""

    def __init__(self, job: Job, compiled: Compiled, contents: Contents) -> None:
        self.job = job
        self.links = compiled.links
        self.parts_of = compiled.parts_of
        self.contents = contents
        self.flags = CpuFlags(job, compiled.inputs)
        self.commands: dict[str, Command] = {}
        """The compiles, by the objects that they made."""
        for command in compiled.commands:
            if command.output.is_file():
                self.commands[str(command.output)] = command
        self._folder = job.matrix.source(job.backend)
        self._patterns = job.settings.dispatch
        self._dispatched: set[str] = set()
        for pattern in self._patterns:
            self._dispatched.update(sources.expand(job.matrix, self._folder, pattern))

    def features(self, command: Command) -> Features:
        return self.flags.features(self.flags.of(command))

    def shown(self, path: str) -> str:
        """Return a file's name for a message, or for an object that of its source."""
        if path in self.commands:
            path = self.commands[path].source
        return self.job.shown(path)

    def is_dispatched(self, path: str) -> bool:
        """Return whether `dispatch` names a source, a prebuilt library or an artifact's file."""
        if path in self._dispatched:
            return True
        name = os.path.relpath(self._folder / path, self._folder)
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)

    def compiles_of(self, link: Link) -> list[Command]:
        """Return a binary's own compiles, or where it has none, those of its static libraries."""
        commands = [self.commands[path] for path in link.inputs if path in self.commands]
        if commands:
            return commands
        for part in self.links:
            if part.kind == "static" and part.output in link.inputs:
                commands += self.compiles_of(part)
        return commands

    def used_by_everyone(self) -> list[Link]:
        """Return the shipped binaries that are no plug-in, no test and no part of another."""
        all_inputs: set[str] = set()
        for link in self.links:
            all_inputs.update(link.inputs)
        used = []
        for link in self.links:
            if not link.name or self.contents.role(link.name) == "test":
                continue
            is_optional = link.kind == "module" or self.is_dispatched(link.name)
            is_part_of_another = link.kind == "static" and link.output in all_inputs
            if not is_optional and not is_part_of_another:
                used.append(link)
        return used

    def needed_features(self) -> Features:
        """Return what all the host sources, or all the device sources, of some binary have on.

        The two kinds count apart, as CMake keeps their flags apart.
        """
        device_suffixes = self.job.backend.suffixes
        needed = Features()
        for link in self.used_by_everyone():
            if not link.name or not self.contents.is_loaded(link.name):
                continue
            commands = self.compiles_of(link)
            device = [each for each in commands if each.source.endswith(device_suffixes)]
            host = [each for each in commands if not each.source.endswith(device_suffixes)]
            needed |= self._common_features(device) | self._common_features(host)
        return needed

    def _common_features(self, commands: list[Command]) -> Features:
        """Return the features that every one of these compiles has on, unless one is dispatched."""
        if not commands or any(self.is_dispatched(command.source) for command in commands):
            return Features()
        of_each = [self.features(command) for command in commands]
        return Features.intersection(*of_each)
