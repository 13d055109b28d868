"""Environment variables that turn something on or off, or limit it."""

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


def cache_days() -> int:
    """Return after how many days an unused entry of the user cache expires, or 0 for never."""
    value = os.environ.get("ARCHMATRIX_CACHE_DAYS", "").strip() or "30"
    if not value.isdecimal():
        remedy = "Set it to a number of days, or to 0 to keep everything."
        raise UsageError(f"ARCHMATRIX_CACHE_DAYS is '{value}'", remedy)
    return int(value)
