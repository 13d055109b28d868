"""Runs a vendor's tool, and ends it if it hangs or prints without end."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import IN_A_WHEEL

_MOST_OUTPUT = 4 << 20


class Result(NamedTuple):
    code: int | None
    """None where the tool could not start or was stopped; `failure` then says why."""
    stdout: str = ""
    output: str = ""
    """Both streams, in the order in which they arrived."""
    failure: str = ""

    def describe(self) -> str:
        """Say how the tool ended, to follow its name in a sentence."""
        if self.code is None:
            return self.failure
        if self.code < 0:
            ending = f"crashed with signal {-self.code}"
        else:
            ending = f"exited with {self.code}"
        lines = self.output.strip().splitlines()
        if not lines:
            return ending
        said = "".join(letter for letter in lines[0].strip()[:200] if letter.isprintable())
        return f"{ending}: {said}"


def run(command: Sequence[str], env: Mapping[str, str], cwd: Path | None, seconds: float) -> Result:
    """Run a tool to its end, or for at most `seconds`."""
    if IN_A_WHEEL:
        return _run_alone(command, env, cwd, seconds)
    # A build must end its children on Ctrl-C and SIGKILL too, which takes a watchdog process.
    # The import is absolute, so that wheels do not carry that.
    from archmatrix.system import process

    result = process.run(command, env=env, cwd=cwd, timeout=seconds, limit=_MOST_OUTPUT)
    return Result(
        code=result.code, stdout=result.stdout, output=result.output, failure=result.failure
    )


def _run_alone(
    command: Sequence[str], env: Mapping[str, str], cwd: Path | None, seconds: float
) -> Result:
    try:
        child = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return Result(code=None, failure=f"could not be started ({reason})")
    assert child.stdout and child.stderr
    with child.stdout, child.stderr:
        try:
            return _collect(child, seconds)
        except subprocess.TimeoutExpired:
            return Result(code=None, failure=f"timed out: no answer within {seconds:g} s")
        finally:
            if child.poll() is None:
                _end_group(child)


def _collect(child: subprocess.Popen[bytes], seconds: float) -> Result:
    """Read all that the child prints, and wait for it. Raises TimeoutExpired after `seconds`."""
    assert child.stdout and child.stderr
    deadline = time.monotonic() + seconds
    stdout = bytearray()
    output = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ)
        selector.register(child.stderr, selectors.EVENT_READ)
        while selector.get_map():
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(child.args, seconds)
            if len(output) > _MOST_OUTPUT:
                return Result(code=None, failure="printed without end")
            has_ended = child.poll() is not None
            ready = selector.select(0.05)
            if has_ended and not ready:
                break  # a daemon that the child started holds the pipe open
            for stream, _ in ready:
                chunk = os.read(stream.fd, 1 << 16)
                if not chunk:
                    selector.unregister(stream.fileobj)
                output += chunk
                if stream.fileobj is child.stdout:
                    stdout += chunk
    code = child.wait(max(deadline - time.monotonic(), 0.1))
    return Result(
        code=code, stdout=stdout.decode(errors="replace"), output=output.decode(errors="replace")
    )


def _end_group(child: subprocess.Popen[bytes]) -> None:
    """Terminate and then kill the child and what it started. Give up on one stuck in a driver."""
    for signal_number, patience in ((signal.SIGTERM, 0.1), (signal.SIGKILL, 0.5)):
        with suppress(OSError):
            os.killpg(child.pid, signal_number)
        with suppress(subprocess.TimeoutExpired):
            child.wait(patience)
