"""Ends whole process sessions.

Ninja gives each command its own process group, so signalling a group would miss the compilers.
They do stay in the session of the child that we started.
"""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress


def _members(sessions: set[int]) -> list[int]:
    """Return the living processes of these sessions."""
    found = []
    for pid in os.listdir("/proc"):
        if not pid.isdigit():
            continue
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                after_name = stat.read().rpartition(b")")[2]
            state, _parent, _group, session = after_name.split()[:4]
        except (OSError, ValueError):
            continue
        is_zombie = state == b"Z"
        if int(session) in sessions and not is_zombie:
            found.append(int(pid))
    return found


def end_sessions(sessions: set[int], grace: float = 0.0) -> None:
    """End every process of these sessions: terminate, and after `grace` seconds kill."""
    if not sessions:
        return
    started = time.monotonic()
    while True:
        waited = time.monotonic() - started
        if waited >= grace + 0.5:
            return  # give up on a process that is stuck in a driver
        members = _members(sessions)
        if not members:
            return
        ending = signal.SIGTERM if waited < grace else signal.SIGKILL
        for pid in members:
            with suppress(OSError):
                os.kill(pid, ending)
        time.sleep(0.02)
