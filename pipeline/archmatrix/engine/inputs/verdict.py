"""The one question that builds, tests, wheels, `jit` and reports ask: is this result the build that is wanted?"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Part:
    """One field of the build that is wanted."""

    name: str
    hash: str | None
    """None where this machine has no view of it."""
    if_changed: str
    """The reason to give for a result that differs in it."""


class Evidence(Protocol):
    """What is known of how a result was made: the record on the machine that made it, or else its manifest."""

    @property
    def resolved(self) -> Mapping[str, str | None]:
        """Return the hash of each part of its build. None stands for a part that made no difference to it."""

    def first_change(self, seen: dict[str, str] | None = None) -> str | None:
        """Say which of the files and variables that went into it has changed, if any."""


def why_stale(
    wanted: Iterable[Part], made: Evidence, seen: dict[str, str] | None = None
) -> str | None:
    """Return why a result is not the wanted build of the present sources, or None where it is.

    `seen` keeps the signatures of files from one call to the next.
    """
    if change := made.first_change(seen):
        return change
    for part in wanted:
        had = made.resolved.get(part.name, "")
        if part.hash is not None and had not in (None, part.hash):
            return part.if_changed
    return None


def hashes(parts: Iterable[Part]) -> dict[str, str | None]:
    """Return the parts as they are stored. One that there was no view of will differ from any view."""
    return {part.name: part.hash or "" for part in parts}
