"""Runs the compiler or the linker."""

from __future__ import annotations

import os

# Python ignores these, and a child would inherit that.
_SIGPIPE = 13
_SIGXFSZ = 25


def killed(signal: int) -> bytes:
    """Return the message for a compiler that a signal ended."""
    remedy = "If memory ran out, raise memory_per_job."
    return f"error: the compiler was killed by signal {signal}. {remedy}\n".encode()


def run(command: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    """Return a command's exit code and all that it printed. `env` is set on top of ours."""
    ours, theirs = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, theirs, 1), (os.POSIX_SPAWN_DUP2, theirs, 2)]
    child = os.posix_spawnp(
        command[0], command, os.environ | env, file_actions=streams, setsigdef=(_SIGPIPE, _SIGXFSZ)
    )
    os.close(theirs)
    with open(ours, "rb") as pipe:
        printed = pipe.read()
    _, status = os.waitpid(child, 0)
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        printed += killed(-code)
    return code, printed
