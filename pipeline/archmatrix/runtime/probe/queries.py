"""A fact, such as a version, read from a command or a file by a pattern."""

import os
import re
from collections.abc import Mapping, Sequence

from ...model import placeholders
from ...model.load_rules import Query
from ...system import files
from .findings import Machine

ANY_VERSION = Query(
    run=("{compiler}", "--version"),
    match=r"(?s)(?:.*?, V|.*?)(?P<version>\d+(?:\.\d+)+(?:\+\w+)?)",
)


def path_of(query: Query, values: Mapping[str, str], machine: Machine) -> str | None:
    """Return the file that a query reads. None if it reads none, or names an unset variable."""
    if not query.file:
        return None
    path = machine.expand(placeholders.fill(query.file, values))
    if not path:
        return None
    return os.path.join(machine.cwd or "", path)


def ask(
    queries: Sequence[Query], values: Mapping[str, str], machine: Machine
) -> tuple[list[str], str]:
    """Return every match of the first query that has any, and otherwise what went wrong."""
    fault = "gives no answer"
    for query in queries:
        if query.run:
            result = machine.run(placeholders.fill_all(query.run, values))
            text = result.output if result.code == 0 else ""
            fault = result.describe()
        else:
            path = path_of(query, values, machine)
            text = files.peek(path or "")
            fault = f"has no readable {path or query.file}"
        answers = [_answer_in(match) for match in re.finditer(query.match, text, re.M)]
        if answers:
            return answers, ""
    return [], fault


def _answer_in(match: re.Match[str]) -> str:
    """Return the named groups joined by dots, or the whole match where they are all empty."""
    parts = [part for part in match.groupdict().values() if part]
    return ".".join(parts) or match[0]
