"""Background calls that never delay an exit.

concurrent.futures joins its workers when Python exits, so one thread that waits for a lock would
hold up Ctrl-C.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Task(Generic[R]):
    """A call that starts at once, in a thread of its own."""

    def __init__(self, call: Callable[[], R]) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(call,), daemon=True)
        self._thread.start()

    def _run(self, call: Callable[[], R]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the call to end, and return whether it has."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def result(self) -> R:
        """Wait for the call, and return its value or raise its error."""
        self.wait()
        if self._error:
            raise self._error
        return self._value


def each(call: Callable[[T], R], items: Sequence[T], workers: int = 32) -> list[R]:
    """Call a function on every item, concurrently.

    Results keep the order; an error is raised once all workers have stopped.
    """
    if len(items) < 2:
        return [call(item) for item in items]
    results: dict[int, R] = {}
    queue = enumerate(items)  # shared, so each item goes to one worker

    def work() -> None:
        for index, item in queue:
            results[index] = call(item)

    tasks = [Task(work) for _ in range(min(workers, len(items)))]
    for task in tasks:
        task.wait()
    for task in tasks:
        task.result()  # raises a worker's error
    return [results[index] for index in range(len(items))]
