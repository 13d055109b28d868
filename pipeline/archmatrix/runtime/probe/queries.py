"""A fact, such as a version, read from a command or a file by a pattern."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from ...model import placeholders
from ...model.spec import Query
from ...system import files
from .findings import Machine

ANY_VERSION = Query(
    ("{compiler}", "--version"), match=r"(?s)(?:.*?, V|.*?)(?P<version>\d+(?:\.\d+)+(?:\+\w+)?)"
)


def path_of(query: Query, values: Mapping[str, str], machine: Machine) -> str | None:
    path = machine.expand(placeholders.fill(query.file, values)) if query.file else None
    return path and os.path.join(machine.cwd or "", path)


def ask(
    queries: Sequence[Query], values: Mapping[str, str], machine: Machine
) -> tuple[list[str], str]:
    """Return every match of the first query that has any, and otherwise what went wrong.

    Named groups are joined by dots.
    """
    fault = "gives no answer"
    for query in queries:
        if query.run:
            result = machine.run(placeholders.fill_all(query.run, values))
            text, fault = result.output if result.code == 0 else "", result.describe()
        else:
            path = path_of(query, values, machine)
            text, fault = files.peek(path or ""), f"has no readable {path or query.file}"
        found = re.finditer(query.match, text, re.M)
        if answers := [
            ".".join(filter(None, match.groupdict().values())) or match[0] for match in found
        ]:
            return answers, ""
    return [], fault
