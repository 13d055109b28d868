"""Sees that no child outlives us, whether we are interrupted or killed."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from archmatrix.system import process, reaper

_WATCHDOG = os.path.join(os.path.dirname(__file__), "watchdog.py")


class _Watchdog:
    """Tells a process of our children, which ends them if we die. It starts with the first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._process: subprocess.Popen[bytes] | None = None

    def notify(self, pid: int, has_started: bool) -> None:
        with self._lock:
            if not self._users:
                return
            if not self._process:
                command = [sys.executable, "-I", "-S", _WATCHDOG]
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
                )
            sign = "+" if has_started else "-"
            assert self._process.stdin
            with suppress(OSError):
                self._process.stdin.write(f"{sign}{pid}\n".encode())

    def add_user(self) -> None:
        with self._lock:
            self._users += 1

    def remove_user(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users or not self._process:
                return
            self._process.kill()  # closing the pipe would not do: a forked worker may hold it too
            assert self._process.stdin
            self._process.stdin.close()
            self._process.wait()
            self._process = None


_watchdog = _Watchdog()
process.observers.append(_watchdog.notify)


@contextmanager
def supervised() -> Iterator[None]:
    """Make sure that no child started within the block outlives us, even if we are killed."""
    _watchdog.add_user()
    try:
        yield
    finally:
        _watchdog.remove_user()


@contextmanager
def interruptible() -> Iterator[None]:
    """Make Ctrl-C end every thread's children within the block. `nox -j` sends it as SIGTERM."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with supervised():
        try:
            yield
        except KeyboardInterrupt:
            process.stopping.set()
            reaper.end_sessions(set(process.running), grace=0.5)
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
