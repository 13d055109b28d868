"""Environment variables that turn something on or off."""

from __future__ import annotations

import os

from .errors import UsageError

ON = ("1", "on", "true", "yes")
OFF = ("0", "off", "false", "no")


def is_on(variable: str, *, default: bool = False) -> bool:
    """Return whether the variable turns its feature on. An empty one counts as unset."""
    value = os.environ.get(variable, "").strip()
    if not value:
        return default
    if value.lower() not in (*ON, *OFF):
        remedy = f"Set it to one of {', '.join(ON)}, or of {', '.join(OFF)}."
        raise UsageError(f"{variable} is '{value}'", remedy)
    return value.lower() in ON
