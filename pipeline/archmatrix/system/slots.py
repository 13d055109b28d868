"""One budget of jobs for every build of a project, across processes: a job holds a lock on one file or more."""

from __future__ import annotations

import fcntl
import os
import time
import zlib


class Slots:
    def __init__(self, folder: str, count: int, weight: int = 1) -> None:
        self._folder, self._count, self._weight = folder, count, min(weight, count)
        self._open: list[int] = []

    def _file(self, name: object) -> int:
        self._open.append(os.open(f"{self._folder}/{name}", os.O_RDWR | os.O_CREAT, 0o666))
        return self._open[-1]

    def __enter__(self) -> None:
        os.makedirs(self._folder, exist_ok=True)
        # Only the head of the queue collects slots, so two heavy jobs never each hold half of what they need.
        queue = self._file("queue")
        fcntl.flock(queue, fcntl.LOCK_EX)
        others = [self._file(index) for index in range(self._count)]
        while self._count - len(others) < self._weight:
            if (free := next(filter(_try_lock, others), None)) is None:
                time.sleep(0.005)
            else:
                others.remove(free)
        fcntl.flock(queue, fcntl.LOCK_UN)

    def __exit__(self, *error: object) -> None:
        while self._open:
            os.close(self._open.pop())


def wait_for_twin(folder: str, command: list[str]) -> None:
    """Wait while another build runs the same command, so that this one finds its result in the compiler cache.

    The first to come holds a lock on one byte until its process ends. The others then all go on at once, since the
    same command may yet read other files.
    """
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(f"{folder}/commands", os.O_RDWR | os.O_CREAT, 0o666)
    byte = zlib.crc32(os.fsencode("\0".join(command))) >> 1
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except OSError:
        fcntl.lockf(descriptor, fcntl.LOCK_SH, 1, byte)
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
