"""Python's garbage collector, set for a short run."""

from __future__ import annotations

import atexit
import gc


def collect_seldom() -> None:
    """Spare the searches for garbage among modules, which live until the run ends."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
