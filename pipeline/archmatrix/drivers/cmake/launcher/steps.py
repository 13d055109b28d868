"""The record that the launcher keeps of each compile and link, for as long as its output stands."""

from __future__ import annotations

import marshal
import os
from typing import NamedTuple


class Step(NamedTuple):
    command: list[str]
    printed: bytes
    found: list[str]
    """The files that its lookups found."""
    absent: list[str]
    """The paths at which they found nothing."""
    read: list[str]
    """The files that it read, apart from those that Ninja knows from a depfile."""


def place(folder: str, output: str) -> str:
    """Return the path of an output's record.

    It is not beside the output, which may lie among the user's files.
    """
    tree = os.path.join(folder, "../..")
    within_tree = os.path.relpath(os.path.realpath(output), tree)
    name = within_tree.replace("../", "__/").replace(":", "@")
    return f"{folder}/{name}.step"


def begin(path: str) -> None:
    """Empty a record, so that the output of a step that is killed has none."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "wb").close()


def save(path: str, step: Step) -> None:
    with open(path, "wb") as file:
        marshal.dump(tuple(step), file)


def load(path: str) -> Step | None:
    """Return a record, or None where it is absent or cut short."""
    try:
        with open(path, "rb") as file:
            return Step(*marshal.loads(file.read()))  # `load` would read a word at a time
    except (OSError, EOFError, ValueError, TypeError):
        return None
