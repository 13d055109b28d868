"""What can be known about a kernel on a target, from best to worst."""

from dataclasses import dataclass
from typing import Literal, get_args

from archmatrix.model.venues import Venue

WHOLE_PROJECT = "(whole project)"

RAN: tuple[str, ...] = tuple(venue.value for venue in Venue if venue.has_run)
"""The venues in which tests do run. Each is also the status of a test that passed there."""


@dataclass(frozen=True, kw_only=True)
class State:
    label: str
    mark: str
    """So that colour is never the only sign."""
    rank: int
    """Higher is better. A fall since the baseline is reported."""


def _passed_in(venue: Venue, *, mark: str, rank: int) -> dict[str, State]:
    return {venue.value: State(label=venue.words, mark=mark, rank=rank)}


STATES = {
    **_passed_in(Venue.HARDWARE, mark="●", rank=4),
    **_passed_in(Venue.EMULATED, mark="◐", rank=3),
    **_passed_in(Venue.SIMULATED, mark="◒", rank=3),
    "built": State(label="built only", mark="○", rank=2),
    "left-out": State(label="left out", mark="/", rank=1),
    "stale": State(label="out of date", mark="△", rank=0),
    "missing": State(label="never reported", mark="?", rank=0),
    "failed": State(label="failed", mark="✕", rank=-1),
}
STATUSES = {name: state.label for name, state in STATES.items()} | {
    "built": "built",
    Venue.NOT_RUN.value: "not run",
    Venue.NOT_SIMULATED.value: Venue.NOT_SIMULATED.words,
    "none": "not tested",
    "proved": "proved",
    "unproved": "not proved",
}
"""The words for a whole build, test or floor."""
UNSOUND = ("failed", "stale", "missing", "unproved")

Figure = Literal["registers", "spills", "shared_bytes"]
FIGURES: tuple[Figure, ...] = get_args(Figure)
