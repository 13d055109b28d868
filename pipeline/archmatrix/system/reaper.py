"""Ends whole process sessions. As a script, it does so for a parent that was killed.

Ninja gives each command its own process group, so signalling a group would miss the compilers.
They do stay in the session of the child that we started.
"""

from __future__ import annotations

import os
import signal
import sys
import time


def _members(sessions: set[int]) -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                state, _, _, session = stat.read().rpartition(b")")[2].split()[:4]
        except (OSError, ValueError):
            continue
        if int(session) in sessions and state != b"Z":
            found.append(int(pid))
    return found


def end_sessions(sessions: set[int], grace: float = 0.0) -> None:
    """End every process of these sessions: terminate, and after `grace` seconds kill.

    Gives up on one stuck in a driver.
    """
    started = time.monotonic()
    while (
        sessions
        and (waited := time.monotonic() - started) < grace + 0.5
        and (members := _members(sessions))
    ):
        for pid in members:
            try:
                os.kill(pid, signal.SIGTERM if waited < grace else signal.SIGKILL)
            except OSError:
                continue
        time.sleep(0.02)


if __name__ == "__main__":
    # The parent writes `+PID` and `-PID` as children come and go. However it dies, the pipe closes.
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    end_sessions(running)
