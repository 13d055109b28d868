"""One budget of jobs for every build of a project, across processes."""

from __future__ import annotations

import fcntl
import os
import time
import zlib


class Slots:
    """Holds `weight` of the `count` slots within a `with` block. A slot is a lock on a file."""

    def __init__(self, folder: str, count: int, weight: int = 1) -> None:
        self._folder = folder
        self._count = count
        self._weight = min(weight, count)
        self._descriptors: list[int] = []

    def _open(self, name: str) -> int:
        descriptor = os.open(f"{self._folder}/{name}", os.O_RDWR | os.O_CREAT, 0o666)
        self._descriptors.append(descriptor)
        return descriptor

    def __enter__(self) -> None:
        os.makedirs(self._folder, exist_ok=True)
        # Only the head of the queue collects slots, so two heavy jobs never each hold half of what
        # they need.
        queue = self._open("queue")
        fcntl.flock(queue, fcntl.LOCK_EX)
        not_held = [self._open(str(index)) for index in range(self._count)]
        for _ in range(self._weight):
            slot = _lock_any(not_held)
            not_held.remove(slot)
        fcntl.flock(queue, fcntl.LOCK_UN)

    def __exit__(self, *error: object) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def wait_for_twin(folder: str, command: list[str]) -> None:
    """Wait while another build runs the same command, whose result the compiler cache then has.

    The first to come holds a lock on one byte until its process ends. The others then all go on at
    once, since the same command may yet read other files.
    """
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(f"{folder}/commands", os.O_RDWR | os.O_CREAT, 0o666)
    byte = zlib.crc32(os.fsencode("\0".join(command))) >> 1
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except OSError:
        fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, byte)
        os.close(descriptor)


def _lock_any(descriptors: list[int]) -> int:
    """Wait until one of the files is free, lock it and return it."""
    while True:
        for descriptor in descriptors:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            return descriptor
        time.sleep(0.005)
