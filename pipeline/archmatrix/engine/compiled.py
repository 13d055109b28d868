"""What a driver hands back: what it ran, what it read and what it made."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

LinkKind = Literal["shared", "module", "static", "program"]
"""A module is a plug-in: a program opens it by choice, and may supply its symbols."""


@dataclass(frozen=True, kw_only=True)
class Command:
    """One compile."""

    source: str
    output: Path
    arguments: list[str]


@dataclass(frozen=True, kw_only=True)
class Link:
    """One library or program, and what it was made of."""

    output: str
    kind: LinkKind
    name: str | None
    """Its path in the artifact. None where it is not shipped."""
    inputs: list[str]
    """Its objects, and every library that the linker read."""
    arguments: list[str]


@dataclass
class Compiled:
    commands: list[Command] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    """What each compile and link printed."""
    inputs: dict[str, str] = field(default_factory=dict)
    """Every file and variable that was read or looked for, with its signature from that time."""
    generated: set[str] = field(default_factory=set)
    """The inputs that the project itself wrote among its sources."""
    always_runs: bool = False
    """Whether the project has a step that must run every time."""
    roles: dict[str, str] = field(default_factory=dict)
    """For files of the artifact, roles that their form can't show."""
    installed: set[str] = field(default_factory=set)
    """The files of the artifact that the project's own rules install."""
    kernel_files: set[str] = field(default_factory=set)
    """Files of the artifact that are a kernel's code, whatever their format."""

    def parts_of(self, link: Link) -> list[str]:
        """Return a binary's objects and archives. The build's own archives give their objects."""
        own_archives = {part.output: part.inputs for part in self.links if part.kind == "static"}
        paths = []
        for path in link.inputs:
            paths += own_archives.get(path, [path])
        return [path for path in paths if path.endswith((".o", ".a"))]

    def add(self, other: Compiled) -> None:
        self.commands += other.commands
        self.links += other.links
        self.messages += other.messages
        # Where both read a file, the earlier state is the one to compare.
        self.inputs = other.inputs | self.inputs
        self.generated |= other.generated
        self.always_runs |= other.always_runs
        self.roles |= other.roles
        self.installed |= other.installed
        self.kernel_files |= other.kernel_files
