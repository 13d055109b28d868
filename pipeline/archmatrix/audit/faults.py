"""How a check fails, and how it names several things."""

from __future__ import annotations

from collections.abc import Iterable

from archmatrix.model.errors import BuildError

_MOST_FAULTS = 20
_MOST_NAMES = 3


def fail(faults: Iterable[str], remedy: str) -> None:
    """Raise BuildError if there are faults."""
    unique = list(dict.fromkeys(faults))
    if not unique:
        return
    lines = unique[:_MOST_FAULTS]
    if len(unique) > _MOST_FAULTS:
        lines.append(f"and {len(unique) - _MOST_FAULTS} more")
    raise BuildError("\n    ".join(["the audit failed:", *lines]), remedy)


def some(names: Iterable[str]) -> str:
    """Return the first few names, and how many others there are."""
    unique = list(dict.fromkeys(names))
    text = ", ".join(unique[:_MOST_NAMES])
    if len(unique) > _MOST_NAMES:
        text += f" and {len(unique) - _MOST_NAMES} more"
    return text
