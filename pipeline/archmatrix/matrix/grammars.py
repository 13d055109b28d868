"""Text with a grammar of its own. The schema's `x-grammar` says which one a key's text must follow."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

from archmatrix.model import placeholders, versions
from archmatrix.model.errors import nearest

Faults = Iterator[tuple[str, str]]
"""Each a message and a remedy."""


def _placeholders(known: frozenset[str], text: str) -> Faults:
    if "{" not in text:
        return
    for name in dict.fromkeys(placeholders.names(text)):
        if name not in known:
            yield (
                f"unknown placeholder {{{name}}}",
                f"{nearest(name, sorted(known))} Write {{{{ for a brace.",
            )
        elif name in placeholders.LISTS and text != f"{{{name}}}":
            yield f"{{{name}}} becomes a list", "Make it an argument by itself."
    for opened in re.findall(r"(?<![{$])(?<!\$ENV)\{(\w+)\b(?![^{}]*\})", text):
        if opened in known:
            yield f"the placeholder {{{opened} is not closed", "Add }, or write {{ for a brace."


def _range(text: str) -> Faults:
    try:
        versions.clauses(text)
    except ValueError as error:
        yield str(error), 'Write a version such as "12.4", or a range such as ">=12.4,<14".'


def _version(text: str) -> Faults:
    if not versions.is_version(text):
        yield f"'{text}' is not a version", 'Write one such as "12.4.1".'


def _regex(text: str) -> Faults:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        yield f"bad pattern: {error}", "Write a Python regular expression, in single quotes."


def _requirement(text: str) -> Faults:
    try:
        Requirement(text.replace("{version}", "1.0"))
    except (InvalidRequirement, RecursionError):
        yield (
            f"'{text}' is not a Python requirement",
            'Write one such as "torch>=2.1.2", in quotes.',
        )


GRAMMARS: dict[str, Callable[[str], Faults]] = {
    "placeholders": functools.partial(_placeholders, placeholders.BUILD),
    "command": functools.partial(_placeholders, placeholders.COMMAND),
    "range": _range,
    "version": _version,
    "regex": _regex,
    "requirement": _requirement,
}
