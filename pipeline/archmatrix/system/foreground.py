"""Runs a program that the user watches and may type to, such as pytest."""

from __future__ import annotations

import os
import select
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from archmatrix.system import process
from archmatrix.system.process import Child, Result

_SILENCE = 0.3
"""The seconds after which an unfinished line is taken for a prompt."""


def run_attached(command: Sequence[str], *, env: Mapping[str, str], cwd: Path) -> Result:
    """Run a program on our own streams."""
    return process.run_with(lambda child: Result(code=child.wait()), command, env=env, cwd=cwd)


def run_echoed(
    command: Sequence[str], *, env: Mapping[str, str], cwd: Path, echo: Callable[[str], None]
) -> Result:
    """Run a program on our own input, and hand its output to `echo` as it comes."""
    return process.run_with(
        lambda child: _relay(child, echo),
        command,
        env=env,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def _relay(child: Child, echo: Callable[[str], None]) -> Result:
    """Hand over a child's output as whole lines.

    An unfinished line, such as a prompt, is handed over once the child falls silent.
    """
    assert child.stdout
    pending = bytearray()
    finished = False
    while not finished and not process.stopping.is_set():
        has_exited = child.poll() is not None  # a daemon that it started may hold the pipe open
        ready, _, _ = select.select([child.stdout], [], [], _SILENCE)
        chunk = os.read(child.stdout.fileno(), process.CHUNK_SIZE) if ready else b""
        if chunk:
            pending += chunk
            end = pending.rfind(b"\n") + 1
        else:
            finished = bool(ready) or has_exited  # a ready pipe that gives nothing is closed
            end = len(pending)
        if end:
            echo(pending[:end].decode(errors="replace"))
            del pending[:end]
    if process.stopping.is_set():
        return Result(code=child.poll())
    return Result(code=child.wait())
