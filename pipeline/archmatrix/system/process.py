"""The one place that starts processes. Commands are argument lists; no shell is involved."""

from __future__ import annotations

import os
import select
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from . import reaper

_SILENCE = 0.3

_running: set[int] = set()
_watchdog: subprocess.Popen[bytes] | None = None
_supervisors = 0
_state = threading.Lock()
_stopping = threading.Event()


class Result(NamedTuple):
    code: int | None
    """None where the program could not start or was stopped; `failure` then says why."""
    stdout: str = ""
    output: str = ""
    """Both streams, in the order in which they arrived."""
    failure: str = ""

    def describe(self) -> str:
        """Say how the program ended, to follow its name in a sentence."""
        if self.code is None:
            return self.failure
        ending = (
            f"crashed with signal {-self.code}" if self.code < 0 else f"exited with {self.code}"
        )
        said = next((line.strip() for line in self.output.splitlines() if line.strip()), "")
        return f"{ending}: {''.join(filter(str.isprintable, said[:200]))}" if said else ending


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    on_line: Callable[[str], None] | None = None,
    attached: bool = False,
    echo: Callable[[str], None] | None = None,
    limit: int = 1 << 30,
) -> Result:
    """Run to the end, or until `timeout` seconds or `limit` bytes.

    An attached child uses our own streams. With `echo`, it reads our input, and its output is handed over and not kept.
    """
    if _stopping.is_set():
        raise KeyboardInterrupt
    pipe = None if attached else subprocess.PIPE
    stdin = None if attached or echo else subprocess.DEVNULL
    stderr = subprocess.STDOUT if echo else pipe
    try:
        child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=stdin,
            stdout=pipe,
            stderr=stderr,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Result(None, failure=f"could not be started ({getattr(error, 'strerror', error)})")
    _track(child.pid, running=True)
    try:
        result = _relay(child, echo) if echo else _collect(child, timeout, on_line, limit)
    finally:
        if child.poll() is None:
            reaper.end_sessions({child.pid}, grace=0.1)
            child.poll()
        for stream in filter(None, (child.stdout, child.stderr)):
            stream.close()
        _track(child.pid, running=False)
    if _stopping.is_set():
        raise KeyboardInterrupt
    return result


def _collect(
    child: subprocess.Popen[bytes],
    timeout: float | None,
    on_line: Callable[[str], None] | None,
    limit: int,
) -> Result:
    deadline = time.monotonic() + (timeout or float("inf"))
    stdout, output, delivered = bytearray(), bytearray(), 0
    too_slow = Result(None, failure=f"timed out: no answer within {timeout or 0:g} s")
    with selectors.DefaultSelector() as selector:
        for stream in filter(None, (child.stdout, child.stderr)):
            selector.register(stream, selectors.EVENT_READ)
        while selector.get_map():
            if time.monotonic() > deadline or _stopping.is_set():
                return too_slow
            if len(output) > limit:
                return Result(None, failure="printed without end")
            ended = child.poll() is not None
            ready = selector.select(0.05)
            if ended and not ready:
                break  # a daemon that the child started holds the pipe open
            for key, _ in ready:
                chunk = os.read(key.fd, 1 << 16)
                if not chunk:
                    selector.unregister(key.fileobj)
                output += chunk
                if key.fileobj is child.stdout:
                    stdout += chunk
            if on_line and (end := output.rfind(b"\n", delivered) + 1):
                for line in _text(output[delivered:end]).splitlines():
                    on_line(line)
                delivered = end
    if on_line and output[delivered:]:
        on_line(_text(output[delivered:]))
    try:
        code = child.wait(timeout and max(deadline - time.monotonic(), 0.1))
    except subprocess.TimeoutExpired:
        return too_slow
    return Result(code, _text(stdout), _text(output))


def _relay(child: subprocess.Popen[bytes], echo: Callable[[str], None]) -> Result:
    """Hand over a child's output as whole lines, and an unfinished line, such as a prompt, once it falls silent."""
    assert child.stdout
    pending = bytearray()
    finished = False
    while not finished and not _stopping.is_set():
        has_exited = child.poll() is not None  # a daemon that it started may hold the pipe open
        is_ready = bool(select.select([child.stdout], [], [], _SILENCE)[0])
        chunk = os.read(child.stdout.fileno(), 1 << 16) if is_ready else b""
        finished = not chunk and (is_ready or has_exited)
        pending += chunk
        end = pending.rfind(b"\n") + 1 if chunk else len(pending)
        if end:
            echo(_text(pending[:end]))
            del pending[:end]
    return Result(child.poll() if _stopping.is_set() else child.wait())


def _text(data: bytearray) -> str:
    return data.decode(errors="replace")


def _track(pid: int, *, running: bool) -> None:
    global _watchdog
    with _state:
        (_running.add if running else _running.discard)(pid)
        if _supervisors and not _watchdog:
            script = [sys.executable, "-I", "-S", reaper.__file__]
            _watchdog = subprocess.Popen(
                script, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
            )
        if _watchdog and _watchdog.stdin:
            with suppress(OSError):
                _watchdog.stdin.write(f"{'+' if running else '-'}{pid}\n".encode())


@contextmanager
def supervised() -> Iterator[None]:
    """Make sure that no child started within the block outlives us, even if we are killed."""
    global _supervisors, _watchdog
    with _state:
        _supervisors += 1
    try:
        yield
    finally:
        with _state:
            _supervisors -= 1
            if not _supervisors and _watchdog and _watchdog.stdin:
                _watchdog.kill()  # closing the pipe would not do: a forked worker may hold it too
                _watchdog.stdin.close()
                _watchdog.wait()
                _watchdog = None


@contextmanager
def interruptible() -> Iterator[None]:
    """Make Ctrl-C end every thread's children within the block. `nox -j` sends it as SIGTERM."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with supervised():
        try:
            yield
        except KeyboardInterrupt:
            _stopping.set()
            reaper.end_sessions(set(_running), grace=0.5)
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)
