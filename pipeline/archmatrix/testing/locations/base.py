"""What a test location does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from archmatrix.model.venues import Venue
from archmatrix.testing.subject import Subject


@dataclass(frozen=True, kw_only=True)
class Place:
    """How the tests are started at a location, and how their result is reported."""

    venue: Venue
    about: str
    """Such as `on NVIDIA H100`, or for tests that are not run, the reason."""
    launcher: tuple[str, ...] = ()
    """The words to put before each command."""
    env: Mapping[str, str] = field(default_factory=dict)
    devices: int = 1
    chip: str | None = None
    """The target of the device that the tests get first, where that is known."""
    twin: Subject | None = None
    """Another build of the same sources, where that runs in the artifact's place."""


class Unavailable(Exception):
    """A location can't run a build's tests on this machine, for the reason given."""


class Location(ABC):
    """A kind of place in which a build's tests can run."""

    is_a_substitute: ClassVar[bool] = False
    """Whether it stands in for an absent device, which ARCHMATRIX_REQUIRE_DEVICE forbids."""
    excludes_others: ClassVar[bool] = False
    """Whether, where it applies, no later location may take its place."""

    @abstractmethod
    def applies_to(self, subject: Subject) -> bool:
        """Return whether the matrix would have the tests run here, on a machine that can."""

    @abstractmethod
    def place_for(self, subject: Subject) -> Place:
        """Return how the tests run here. Raises Unavailable where they can't."""
