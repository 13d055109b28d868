"""Is this result the build that is wanted? Builds, tests, wheels, `jit` and reports all ask."""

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
    """What is known of how a result was made: this machine's record, or else its manifest."""

    @property
    def resolved(self) -> Mapping[str, str | None]:
        """Return the hash of each part of its build, or None for one that made no difference."""

    def first_change(self, seen: dict[str, str] | None = None) -> str | None:
        """Say which of the files and variables that went into it has changed, if any."""


def why_stale(
    wanted: Iterable[Part], made: Evidence, seen: dict[str, str] | None = None
) -> str | None:
    """Return why a result is not the wanted build of the present sources, or None where it is.

    `seen` keeps the signatures of files from one call to the next.
    """
    change = made.first_change(seen)
    if change:
        return change
    for part in wanted:
        made_with = made.resolved.get(part.name, "")
        if part.hash is None or made_with is None:
            continue
        if made_with != part.hash:
            return part.if_changed
    return None


def hashes(parts: Iterable[Part]) -> dict[str, str | None]:
    """Return the parts as they are stored. One without a hash will differ from any hash."""
    return {part.name: part.hash or "" for part in parts}
