"""Checks of text that has a grammar of its own. The schema's `x-grammar` gives each key's."""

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

_UNCLOSED_PLACEHOLDER = re.compile(r"(?<![{$])(?<!\$ENV)\{(\w+)\b(?![^{}]*\})")


def _placeholders(known: frozenset[str], text: str) -> Faults:
    if "{" not in text:
        return
    for name in dict.fromkeys(placeholders.names(text)):
        written = "{" + name + "}"
        if name not in known:
            suggestion = nearest(name, sorted(known))
            yield f"unknown placeholder {written}", suggestion + " Write {{ for a brace."
        elif name in placeholders.LISTS and text != written:
            yield f"{written} becomes a list", "Make it an argument by itself."
    for name in _UNCLOSED_PLACEHOLDER.findall(text):
        if name in known:
            yield f"the placeholder {{{name} is not closed", "Add }, or write {{ for a brace."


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
        remedy = 'Write one such as "torch>=2.1.2", in quotes.'
        yield f"'{text}' is not a Python requirement", remedy


GRAMMARS: dict[str, Callable[[str], Faults]] = {
    "placeholders": functools.partial(_placeholders, placeholders.BUILD),
    "command": functools.partial(_placeholders, placeholders.COMMAND),
    "range": _range,
    "version": _version,
    "regex": _regex,
    "requirement": _requirement,
}
