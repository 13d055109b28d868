"""What the user sees: plain lines, or on a terminal one live line per build."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from . import secrets

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_lock = threading.RLock()
_live: Progress | None = None
_rows: dict[str, TaskID] = {}
_quarters: dict[str, int] = {}


def say(text: str = "", end: str = "\n") -> None:
    """Print to stdout, without secrets."""
    text = secrets.redacted(text)
    with _lock:
        if _live:
            _live.console.print(text, end=end, markup=False, highlight=False, soft_wrap=True)
        else:
            print(text, end=end, flush=True)


def result(text: str) -> None:
    """Print, just as it is, what the matrix says for another program to read."""
    print(text, flush=True)


def notice(text: str) -> None:
    """Print to stderr what is not the command's result, so that `--json` and requirement lists stay clean."""
    with _lock:
        print(secrets.redacted(text), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _escaped(text: str, also: str = "") -> str:
    text = secrets.redacted(text)
    for character in "%\r\n" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return text


@contextmanager
def folded(title: str) -> Iterator[None]:
    """Fold what the block prints into a group in GitHub's log.

    Other threads stay silent meanwhile, since groups cannot interleave.
    """
    if not on_github():
        yield
        return
    with _lock:
        say(f"::group::{_escaped(title)}")
        try:
            yield
        finally:
            say("::endgroup::")


def annotate(message: str, **place: str) -> None:
    if on_github():
        properties = ",".join(
            f"{name}={_escaped(value, ':,')}" for name, value in place.items() if value
        )
        say(f"::error {properties}::{_escaped(message)}")


def progress(
    row: str, activity: str, done: float = 0, total: float | None = None, *, logged: bool = False
) -> None:
    """Update a live line. Without a terminal, a `logged` one prints a bar at each quarter."""
    global _live
    with _lock:
        if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
            if logged and total and (quarter := int(4 * done / total)) > _quarters.get(row, 0):
                _quarters[row] = quarter
                notice(f"{row}: [{'#' * 5 * quarter:<20}] {25 * quarter}% {activity}")
            return
        if not _live:
            from rich import progress as bars

            name, note = (
                bars.TextColumn(text, markup=False)
                for text in ("{task.description}", "{task.fields[note]}")
            )
            _live = bars.Progress(
                name, bars.BarColumn(), bars.TimeElapsedColumn(), note, transient=True
            )
            _live.start()
        if row not in _rows:
            _rows[row] = _live.add_task(row, total=None, note="")
        _live.update(_rows[row], completed=done, total=total, note=activity)


def finish(row: str) -> None:
    global _live
    with _lock:
        _quarters.pop(row, None)
        if _live and row in _rows:
            _live.remove_task(_rows.pop(row))
            if not _rows:
                _live.stop()
                _live = None


def restore_terminal() -> None:
    """Take down the live lines after Ctrl-C, when the threads that own them will never finish."""
    if _live:
        _live.stop()
