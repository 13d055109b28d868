"""What the user sees: plain lines, or on a terminal one live line per build."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from . import secrets

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_LONGEST_SILENCE = 20

_lock = threading.RLock()
_live: Progress | None = None
_rows: dict[str, TaskID] = {}
_logged: dict[str, tuple[float, float]] = {}
"""How far each row was when it was last printed, and when that was."""
_logs_all_progress = False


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
    """Print to stderr, without secrets.

    This is for what is not the command's result, so that `--json` and requirement lists stay clean.
    """
    with _lock:
        print(secrets.redacted(text), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return the rows in aligned columns, under the header and a rule."""
    columns = zip(header, *rows, strict=True)
    widths = [max(map(len, column)) for column in columns]
    rule = ["-" * width for width in widths]
    lines = []
    for row in (header, rule, *rows):
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _escaped(text: str, also: str = "") -> str:
    """Return text as it is written in one of GitHub's workflow commands."""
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
    """On GitHub, show an error as an annotation, with properties such as `file` and `line`."""
    if not on_github():
        return
    properties = []
    for name, value in place.items():
        if value:
            escaped = _escaped(value, also=":,")
            properties.append(f"{name}={escaped}")
    where = ",".join(properties)
    say(f"::error {where}::{_escaped(message)}")


def log_all_progress() -> None:
    """Have every row's progress printed, for a run under a program that hides our output."""
    global _logs_all_progress
    _logs_all_progress = True


def announce(text: str) -> None:
    """Print a notice, and under `log_all_progress` to the terminal itself if there is one."""
    if not _logs_all_progress or sys.stderr.isatty():
        notice(text)
        return
    try:
        with _lock, open("/dev/tty", "w") as terminal:
            # The installer's spinner is on this line.
            print(f"\r\033[K  {secrets.redacted(text)}", file=terminal)
    except OSError:
        notice(text)


def progress(
    row: str, activity: str, done: float = 0, total: float | None = None, *, logged: bool = False
) -> None:
    """Update a live line. Without a terminal, a `logged` one prints a bar now and then."""
    with _lock:
        if sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            _update_live_line(row, activity, done, total)
        elif total and (logged or _logs_all_progress):
            _log_if_due(row, activity, done, total)


def _log_if_due(row: str, activity: str, done: float, total: float) -> None:
    now = time.monotonic()
    share = done / total
    last_share, last_time = _logged.setdefault(row, (0, now))
    is_new_quarter = int(4 * share) > int(4 * last_share)
    if not is_new_quarter and now < last_time + _LONGEST_SILENCE:
        return
    _logged[row] = (share, now)
    bar = "#" * int(20 * share)
    announce(f"{row}: [{bar:<20}] {int(100 * share)}% {activity}")


def _update_live_line(row: str, activity: str, done: float, total: float | None) -> None:
    global _live
    if not _live:
        _live = _new_display()
        _live.start()
    if row not in _rows:
        _rows[row] = _live.add_task(row, total=None, note="")
    _live.update(_rows[row], completed=done, total=total, note=activity)


def _new_display() -> Progress:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        transient=True,
    )


def finish(row: str) -> None:
    """Take down a live line, and with the last one the whole display."""
    global _live
    with _lock:
        _logged.pop(row, None)
        if _live and row in _rows:
            _live.remove_task(_rows.pop(row))
            if not _rows:
                _live.stop()
                _live = None


def restore_terminal() -> None:
    """Take down the live lines after Ctrl-C, when the threads that own them will never finish."""
    if _live:
        _live.stop()
