"""The one place that starts processes. Commands are argument lists; no shell is involved."""

from __future__ import annotations

import os
import selectors
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from . import reaper

CHUNK_SIZE = 1 << 16

Child = subprocess.Popen[bytes]

running: set[int] = set()
"""The ids of the children that have not ended. Each leads a session of its own."""
observers: list[Callable[[int, bool], None]] = []
"""Each is called with a child's id when that starts (True) and when it has ended (False)."""
stopping = threading.Event()
"""Once this is set, each thread that runs a child raises KeyboardInterrupt."""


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
        if self.code < 0:
            ending = f"crashed with signal {-self.code}"
        else:
            ending = f"exited with {self.code}"
        said = _first_line(self.output)
        if not said:
            return ending
        printable = "".join(character for character in said[:200] if character.isprintable())
        return f"{ending}: {printable}"


def _first_line(text: str) -> str:
    """Return the first line that is not blank."""
    for line in text.splitlines():
        if line.strip():
            return line.strip()
    return ""


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    on_line: Callable[[str], None] | None = None,
    limit: int = 1 << 30,
) -> Result:
    """Run a program and keep its output, to the end or for `timeout` seconds or `limit` bytes."""
    return run_with(
        lambda child: _collect(child, timeout, on_line, limit),
        command,
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def run_with(
    attend: Callable[[Child], Result], command: Sequence[str | Path], **options: Any
) -> Result:
    """Start a program with Popen's options, and have `attend` see it to its end."""
    if stopping.is_set():
        raise KeyboardInterrupt
    try:
        # In a session of its own, by which its own children can be found.
        child = subprocess.Popen(command, start_new_session=True, **options)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return Result(code=None, failure=f"could not be started ({reason})")
    running.add(child.pid)
    try:
        for observer in observers:
            observer(child.pid, True)
        result = attend(child)
    finally:
        _clean_up(child)
    if stopping.is_set():
        raise KeyboardInterrupt
    return result


def _clean_up(child: Child) -> None:
    """End a child that still runs, with its whole session, and close its pipes."""
    if child.poll() is None:
        reaper.end_sessions({child.pid}, grace=0.1)
        child.poll()
    for pipe in _pipes(child):
        pipe.close()
    running.discard(child.pid)
    for observer in observers:
        observer(child.pid, False)


def _pipes(child: Child) -> list[IO[bytes]]:
    return [pipe for pipe in (child.stdout, child.stderr) if pipe]


class _Output:
    """What a child has printed so far. Each line is also delivered to `on_line`, once."""

    def __init__(self, on_line: Callable[[str], None] | None) -> None:
        self.stdout = bytearray()
        self.both = bytearray()
        self._on_line = on_line
        self._delivered = 0

    def add(self, chunk: bytes, *, is_stdout: bool) -> None:
        self.both += chunk
        if is_stdout:
            self.stdout += chunk

    def deliver_whole_lines(self) -> None:
        if not self._on_line:
            return
        end = self.both.rfind(b"\n", self._delivered) + 1
        if not end:
            return
        for line in _text(self.both[self._delivered : end]).splitlines():
            self._on_line(line)
        self._delivered = end

    def deliver_rest(self) -> None:
        if self._on_line and self._delivered < len(self.both):
            self._on_line(_text(self.both[self._delivered :]))


def _collect(
    child: Child,
    timeout: float | None,
    on_line: Callable[[str], None] | None,
    limit: int,
) -> Result:
    """Read a child's output until it ends, takes too long or prints too much."""
    deadline = time.monotonic() + (timeout or float("inf"))
    output = _Output(on_line)
    with selectors.DefaultSelector() as selector:
        for pipe in _pipes(child):
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            if time.monotonic() > deadline or stopping.is_set():
                return _timed_out(timeout)
            if len(output.both) > limit:
                return Result(code=None, failure="printed without end")
            has_exited = child.poll() is not None
            ready = selector.select(0.05)
            if has_exited and not ready:
                break  # a daemon that the child started holds the pipe open
            for key, _ in ready:
                chunk = os.read(key.fd, CHUNK_SIZE)
                if not chunk:
                    selector.unregister(key.fileobj)
                output.add(chunk, is_stdout=key.fileobj is child.stdout)
            output.deliver_whole_lines()
    output.deliver_rest()

    time_left = timeout
    if timeout:
        time_left = max(deadline - time.monotonic(), 0.1)
    try:
        code = child.wait(time_left)
    except subprocess.TimeoutExpired:
        return _timed_out(timeout)
    return Result(code=code, stdout=_text(output.stdout), output=_text(output.both))


def _timed_out(timeout: float | None) -> Result:
    seconds = timeout or 0
    return Result(code=None, failure=f"timed out: no answer within {seconds:g} s")


def _text(data: bytearray) -> str:
    return data.decode(errors="replace")
