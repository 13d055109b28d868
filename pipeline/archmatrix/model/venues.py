"""What a test session's result is worth."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum


class Venue(Enum):
    """How the tests of a build ran. Records and reports store the value."""

    HARDWARE = "hardware"
    EMULATED = "emulated"
    SIMULATED = "simulated"
    NOT_SIMULATED = "not-simulated"
    NOT_RUN = "not-run"

    @property
    def words(self) -> str:
        return _WORDS[self]

    @property
    def has_run(self) -> bool:
        return self not in (Venue.NOT_SIMULATED, Venue.NOT_RUN)


def why_skipped(venues: Sequence[Venue]) -> str | None:
    """Return the words for a session in which no build's tests ran, or else None."""
    if any(venue.has_run for venue in venues):
        return None
    return (Venue.NOT_SIMULATED if Venue.NOT_SIMULATED in venues else Venue.NOT_RUN).words


_WORDS = {
    Venue.HARDWARE: "run on hardware",
    Venue.EMULATED: "emulated",
    Venue.SIMULATED: "simulated",
    Venue.NOT_SIMULATED: "not simulated",
    Venue.NOT_RUN: "built, not run",
}
