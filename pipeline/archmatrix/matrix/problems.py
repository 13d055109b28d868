"""Faults in a matrix, and their wording."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from archmatrix.model.errors import MatrixError
from archmatrix.system import files

KeyPath = tuple[str | int, ...]

MOST_BYTES = 4 << 20
MOST_SHOWN = 100


class Problem(NamedTuple):
    """A fault found in the data, which does not know its place in the text."""

    path: KeyPath
    message: str
    remedy: str
    at_key: bool = False


class Located(NamedTuple):
    line: int
    column: int
    message: str
    remedy: str


def first(found: Iterable[Problem]) -> list[Problem]:
    """Return one more problem than will be shown. Working out a remedy for each of a million would take minutes."""
    return list(itertools.islice(found, MOST_SHOWN + 1))


def error(file: Path, faults: Iterable[Located]) -> MatrixError:
    ordered = sorted(set(faults))
    lines = [
        f"{files.shown(file)}:{fault.line}:{fault.column}: {_brief(fault.message)}\n  {_brief(fault.remedy)}"
        for fault in ordered[:MOST_SHOWN]
    ]
    if len(ordered) > MOST_SHOWN:
        lines.append("and more")
    return MatrixError("\n".join(lines))


def _brief(text: str) -> str:
    """Shorten a message and make it printable, since it quotes the matrix, which may hold anything."""
    text = text if len(text) < 600 else f"{text[:300]} ... {text[-200:]}"
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )
