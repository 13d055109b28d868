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
from typing import IO, NamedTuple

from . import reaper

_SILENCE = 0.3
"""The seconds after which an unfinished line is taken for a prompt."""
_CHUNK_SIZE = 1 << 16

_running: set[int] = set()
_watchdog: subprocess.Popen[bytes] | None = None
_supervisors = 0
_state_lock = threading.Lock()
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
    attached: bool = False,
    echo: Callable[[str], None] | None = None,
    limit: int = 1 << 30,
) -> Result:
    """Run to the end, or until `timeout` seconds or `limit` bytes.

    An attached child uses our own streams. With `echo`, it reads our input, and its output is
    handed over and not kept.
    """
    if _stopping.is_set():
        raise KeyboardInterrupt
    try:
        child = _start(command, env=env, cwd=cwd, attached=attached, echoed=bool(echo))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return Result(code=None, failure=f"could not be started ({reason})")
    _track(child.pid, running=True)
    try:
        result = _relay(child, echo) if echo else _collect(child, timeout, on_line, limit)
    finally:
        _clean_up(child)
    if _stopping.is_set():
        raise KeyboardInterrupt
    return result


def _start(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None,
    cwd: Path | None,
    attached: bool,
    echoed: bool,
) -> subprocess.Popen[bytes]:
    """Start a child as the leader of a new session, by which its own children can be found."""
    stdin: int | None = subprocess.DEVNULL
    stdout: int | None = subprocess.PIPE
    stderr: int | None = subprocess.PIPE
    if attached:
        stdin = stdout = stderr = None
    if echoed:
        stdin = None
        stderr = subprocess.STDOUT
    return subprocess.Popen(
        command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
    )


def _clean_up(child: subprocess.Popen[bytes]) -> None:
    """End a child that still runs, with its whole session, and close its pipes."""
    if child.poll() is None:
        reaper.end_sessions({child.pid}, grace=0.1)
        child.poll()
    for pipe in _pipes(child):
        pipe.close()
    _track(child.pid, running=False)


def _pipes(child: subprocess.Popen[bytes]) -> list[IO[bytes]]:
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
    child: subprocess.Popen[bytes],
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
            if time.monotonic() > deadline or _stopping.is_set():
                return _timed_out(timeout)
            if len(output.both) > limit:
                return Result(code=None, failure="printed without end")
            has_exited = child.poll() is not None
            ready = selector.select(0.05)
            if has_exited and not ready:
                break  # a daemon that the child started holds the pipe open
            for key, _ in ready:
                chunk = os.read(key.fd, _CHUNK_SIZE)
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


def _relay(child: subprocess.Popen[bytes], echo: Callable[[str], None]) -> Result:
    """Hand over a child's output as whole lines.

    An unfinished line, such as a prompt, is handed over once the child falls silent.
    """
    assert child.stdout
    pending = bytearray()
    finished = False
    while not finished and not _stopping.is_set():
        has_exited = child.poll() is not None  # a daemon that it started may hold the pipe open
        ready, _, _ = select.select([child.stdout], [], [], _SILENCE)
        chunk = os.read(child.stdout.fileno(), _CHUNK_SIZE) if ready else b""
        if chunk:
            pending += chunk
            end = pending.rfind(b"\n") + 1
        else:
            finished = bool(ready) or has_exited  # a ready pipe that gives nothing is closed
            end = len(pending)
        if end:
            echo(_text(pending[:end]))
            del pending[:end]
    if _stopping.is_set():
        return Result(code=child.poll())
    return Result(code=child.wait())


def _text(data: bytearray) -> str:
    return data.decode(errors="replace")


def _track(pid: int, *, running: bool) -> None:
    """Note that a child has started or ended, and under `supervised` tell the watchdog."""
    global _watchdog
    with _state_lock:
        if running:
            _running.add(pid)
            message = f"+{pid}\n"
        else:
            _running.discard(pid)
            message = f"-{pid}\n"
        if _supervisors and not _watchdog:
            _watchdog = _start_watchdog()
        if _watchdog and _watchdog.stdin:
            with suppress(OSError):
                _watchdog.stdin.write(message.encode())


def _start_watchdog() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-I", "-S", reaper.__file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)


@contextmanager
def supervised() -> Iterator[None]:
    """Make sure that no child started within the block outlives us, even if we are killed."""
    global _supervisors, _watchdog
    with _state_lock:
        _supervisors += 1
    try:
        yield
    finally:
        with _state_lock:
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
