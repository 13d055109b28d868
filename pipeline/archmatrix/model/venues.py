"""What a test session's result is worth."""

from __future__ import annotations

from enum import Enum


class Venue(Enum):
    """How the tests of a build ran. Records and reports store the value."""

    HARDWARE = "hardware"
    EMULATED = "emulated"
    NOT_RUN = "not-run"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    Venue.HARDWARE: "run on hardware",
    Venue.EMULATED: "emulated",
    Venue.NOT_RUN: "built, not run",
}
