"""Faults in a matrix, and their wording."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from archmatrix.model.errors import MatrixError
from archmatrix.system import files

KeyPath = tuple[str | int, ...]

MOST_BYTES = 4 << 20
MOST_SHOWN = 100


@dataclass(frozen=True)
class Problem:
    """A fault found in the data, which does not know its place in the text."""

    path: KeyPath
    message: str
    remedy: str
    at_key: bool = False


@dataclass(frozen=True)
class Fault:
    """What is wrong with a value, wherever that stands."""

    message: str
    remedy: str

    def at_key(self, path: KeyPath) -> Problem:
        return Problem(path, self.message, self.remedy, at_key=True)


@dataclass(frozen=True, order=True)
class Located:
    """A fault with its place in the text, by which it sorts."""

    line: int
    column: int
    message: str
    remedy: str


def first(found: Iterable[Problem]) -> list[Problem]:
    """Return one more problem than will be shown.

    Working out a remedy for each of a million would take minutes.
    """
    return list(itertools.islice(found, MOST_SHOWN + 1))


def error(file: Path, faults: Iterable[Located]) -> MatrixError:
    ordered = sorted(set(faults))
    lines = []
    for fault in ordered[:MOST_SHOWN]:
        lines.append(f"{files.shown(file)}:{fault.line}:{fault.column}: {_brief(fault.message)}")
        lines.append(f"  {_brief(fault.remedy)}")
    if len(ordered) > MOST_SHOWN:
        lines.append("and more")
    return MatrixError("\n".join(lines))


def _brief(text: str) -> str:
    """Shorten a message and make it printable. It quotes the matrix, which may hold anything."""
    if len(text) >= 600:
        text = f"{text[:300]} ... {text[-200:]}"
    return "".join(_printable(character) for character in text)


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return repr(character)[1:-1]  # its escape, without the quotes
