"""The one retry loop.

Whatever finds that the project changed under it raises GoAgain, and the work starts over. That is
cheap, since whatever still holds is not made again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from archmatrix.model.errors import BuildError

_MOST_ROUNDS = 12

Result = TypeVar("Result")


class GoAgain(Exception):
    """What was just made can't be trusted, for the reason given."""


@dataclass
class TreeHistory:
    """What the earlier rounds of a build saw in one tree."""

    is_new: bool = False
    """Whether this build has emptied it."""
    must_configure: bool = False
    changes: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For each input that changed under a round, its signature and content's hash each time."""
    changed_under_a_command: set[str] = field(default_factory=set)


def until_settled(work: Callable[[], Result]) -> Result:
    """Return the result of the first round that does not raise GoAgain."""
    for _ in range(_MOST_ROUNDS):
        try:
            return work()
        except GoAgain as again:
            reason = str(again)
    raise BuildError(
        f"the sources kept changing during the build: {reason}",
        "Run it again once they hold still.",
    )
