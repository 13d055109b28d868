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
        self.job, self.links, self.contents = job, compiled.links, contents
        self.flags = CpuFlags(job, compiled.inputs)
        self.commands = {
            str(command.output): command
            for command in compiled.commands
            if command.output.is_file()
        }
        self._folder, self._patterns = job.matrix.source(job.backend), job.settings.dispatch
        self._dispatched = {
            path
            for each in self._patterns
            for path in sources.expand(job.matrix, self._folder, each)
        }

    def features(self, command: Command) -> Features:
        return self.flags.features(self.flags.of(command))

    def shown(self, path: str) -> str:
        """Return a file's name for a message, or for an object that of its source."""
        return self.job.shown(self.commands[path].source if path in self.commands else path)

    def is_dispatched(self, path: str) -> bool:
        """Return whether `dispatch` names a source, a prebuilt library or a file of the artifact."""
        name = os.path.relpath(self._folder / path, self._folder)
        return path in self._dispatched or any(
            fnmatchcase(name, pattern) for pattern in self._patterns
        )

    def compiles_of(self, link: Link) -> list[Command]:
        """Return a binary's own compiles, or where it has none, those of the static libraries that it is made of."""
        own = [self.commands[path] for path in link.inputs if path in self.commands]
        parts = (
            part for part in self.links if part.kind == "static" and part.output in link.inputs
        )
        return own or [command for part in parts for command in self.compiles_of(part)]

    def used_by_everyone(self) -> list[Link]:
        """Return the shipped binaries that are no plug-in, no test and no part of another."""
        parts = {path for link in self.links for path in link.inputs}
        return [
            link
            for link in self.links
            if link.name
            and self.contents.role(link.name) != "test"
            and not self.is_dispatched(link.name)
            if link.kind != "module" and not (link.kind == "static" and link.output in parts)
        ]

    def common_features(self, commands: list[Command]) -> Features:
        """Return the features that every one of these compiles has on, unless one is dispatched."""
        each = [
            Features() if self.is_dispatched(command.source) else self.features(command)
            for command in commands
        ]
        return Features.intersection(*each) if each else Features()

    def needed_features(self) -> Features:
        """Return what all the host sources, or all the device sources, of some binary have on.

        The two kinds count apart, as CMake keeps their flags apart.
        """
        groups = [
            [
                command
                for command in self.compiles_of(link)
                if command.source.endswith(self.job.backend.suffixes) == kind
            ]
            for link in self.used_by_everyone()
            if link.name and self.contents.is_loaded(link.name)
            for kind in (True, False)
        ]
        return Features().union(*map(self.common_features, groups))
