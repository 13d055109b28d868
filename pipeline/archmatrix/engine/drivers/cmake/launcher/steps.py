"""The record that the launcher keeps of each compile and link, for as long as its output stands."""

from __future__ import annotations

import marshal
import os

Step = tuple[list[str], bytes, list[str]]
"""The command, what it printed, and for a link the files that the linker read."""


def place(folder: str, output: str) -> str:
    """Return the path of an output's record. It is not beside the output, which may lie among the user's files."""
    return f"{folder}{os.path.realpath(output)}.step"


def save(path: str, step: Step) -> None:
    with open(path, "wb") as file:
        marshal.dump(step, file)


def load(path: str) -> Step | None:
    """Return a record, or None where it is absent or cut short."""
    try:
        with open(path, "rb") as file:
            command, printed, read = marshal.load(file)
    except (OSError, EOFError, ValueError, TypeError):
        return None
    return command, printed, read
