"""What a driver hands back: what it ran, what it read and what it made."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    """One compile."""

    source: str
    output: Path
    arguments: list[str]
    spill_report: Path | None = None
    """Where the compiler's report of spilled registers is, if it made one."""


@dataclass
class Compiled:
    commands: list[Command] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    """Every file that was read, with its signature from that time."""
    generated: set[str] = field(default_factory=set)
    """The inputs that the project itself wrote among its sources."""
    variables: set[str] = field(default_factory=set)
    """The environment variables that the project reads."""
    always_runs: bool = False
    """Whether the project has a step that must run every time."""
    roles: dict[str, str] = field(default_factory=dict)
    """For files of the artifact, roles that their form can't show."""
    kernel_files: set[str] = field(default_factory=set)
    """Files of the artifact that are a kernel's code, whatever their format."""

    def add(self, other: Compiled) -> None:
        self.commands += other.commands
        self.inputs |= other.inputs
        self.generated |= other.generated
        self.variables |= other.variables
        self.always_runs |= other.always_runs
        self.roles |= other.roles
        self.kernel_files |= other.kernel_files
