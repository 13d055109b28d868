"""What can be known about a kernel on a target, from best to worst."""

from typing import Literal, NamedTuple, get_args

WHOLE_PROJECT = "(whole project)"


class State(NamedTuple):
    label: str
    mark: str
    """So that colour is never the only sign."""
    rank: int


STATES = {
    "hardware": State("run on hardware", "●", 4),
    "emulated": State("emulated", "◐", 3),
    "built": State("built only", "○", 2),
    "left-out": State("left out", "/", 1),
    "stale": State("out of date", "△", 0),
    "missing": State("never reported", "?", 0),
    "failed": State("failed", "✕", -1),
}
STATUSES = {name: state.label for name, state in STATES.items()} | {
    "built": "built",
    "not-run": "not run",
    "none": "not tested",
    "proved": "proved",
    "unproved": "not proved",
}
"""The words for a whole build, test or floor."""
UNSOUND = ("failed", "stale", "missing", "unproved")
Figure = Literal["registers", "spills", "shared_bytes"]
FIGURES: tuple[Figure, ...] = get_args(Figure)
