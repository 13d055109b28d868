from __future__ import annotations

import argparse
import time
from pathlib import Path

from archmatrix.model.errors import UsageError
from archmatrix.system import cache, console, expiry, files

_DAYS_FOR_PRUNE = 7
_LISTED_ONE_BY_ONE = "toolchains"
_WITHIN_ANOTHER = "translations"


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="remove what has not been used lately")
    parser.add_argument(
        "--days",
        type=int,
        metavar="N",
        help=f"with --prune, keep what was used in the last N days (default: {_DAYS_FOR_PRUNE})",
    )


def run(args: argparse.Namespace) -> None:
    if args.days is not None and (args.days < 0 or not args.prune):
        raise UsageError("--days takes 0 or more, and goes with --prune")
    if args.prune:
        days = _DAYS_FOR_PRUNE if args.days is None else args.days
        freed = expiry.prune(time.time() - days * expiry.DAY)
        console.say(f"Freed {_megabytes(freed)}.")
    _show(cache.root())


def _show(root: Path) -> None:
    rows = []
    for kind in expiry.KINDS:
        found = expiry.entries(kind)
        if kind == _LISTED_ONE_BY_ONE:
            rows += [_row(entry.name, [entry]) for entry in found]
        elif found and kind != _WITHIN_ANOTHER:
            rows.append(_row(f"{kind} ({len(found)})", found))
    if (root / "ccache").is_dir():
        rows.append(["ccache", _megabytes(files.size_on_disk(root / "ccache")), ""])
    if rows:
        console.say(console.table(["entry", "size", "last used"], rows))
    console.say(f"The user cache is {root}")


def _row(title: str, found: list[expiry.Entry]) -> list[str]:
    size = sum(files.size_on_disk(entry.path) for entry in found)
    when = time.strftime("%F", time.localtime(max(entry.last_used for entry in found)))
    if any(entry.is_in_use for entry in found):
        when = "in use"
    return [title, _megabytes(size), when]


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB"
