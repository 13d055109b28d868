"""Calls a function in a forked child, for an application that has no Python to start."""

import json
import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ...system.process import CHUNK_SIZE, Result
from .findings import Machine


def run(call: Callable[[], object], machine: Machine) -> Result:
    """Return what the call returns, as if a program had printed it in JSON.

    The call must import nothing and take no lock: the child has none of our other threads.
    """
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as answers:
        try:
            child = os.fork()
            if not child:
                _answer(call, machine, writer)
        except OSError as error:
            return Result(code=None, failure=f"could not be started ({error.strerror})")
        finally:
            os.close(writer)

        seconds = machine.seconds_left
        poll = select.poll()
        poll.register(answers, select.POLLIN)
        if poll.poll(seconds * 1000):
            result = _result_of(answers.read(CHUNK_SIZE))
        else:
            os.kill(child, signal.SIGKILL)
            result = Result(code=None, failure=f"timed out: no answer within {seconds:g} s")
    with suppress(ChildProcessError):  # the application may collect all its children itself
        os.waitpid(child, 0)
    return result


def _answer(call: Callable[[], object], machine: Machine, writer: int) -> NoReturn:
    try:
        env = dict(machine.env)
        os.environ.clear()
        os.environ.update(env)
        os.write(writer, json.dumps(call()).encode())
    finally:
        os._exit(0)  # whatever happened, the application must not go on twice


def _result_of(answer: bytes) -> Result:
    if not answer:
        return Result(code=None, failure="ended without an answer")
    return Result(code=0, stdout=answer.decode())
