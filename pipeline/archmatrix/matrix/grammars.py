"""Checks of text that has a grammar of its own. The schema's `x-grammar` gives each key's."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Callable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

from archmatrix.matrix.problems import Fault
from archmatrix.model import placeholders, versions
from archmatrix.model.errors import nearest

_UNCLOSED_PLACEHOLDER = re.compile(r"(?<![{$])(?<!\$ENV)\{(\w+)\b(?![^{}]*\})")


def _placeholders(known: frozenset[str], text: str) -> Iterator[Fault]:
    if "{" not in text:
        return
    for name in dict.fromkeys(placeholders.names(text)):
        written = "{" + name + "}"
        if name not in known:
            remedy = nearest(name, sorted(known)) + " Write {{ for a brace."
            yield Fault(f"unknown placeholder {written}", remedy)
        elif name in placeholders.LISTS and text != written:
            yield Fault(f"{written} becomes a list", "Make it an argument by itself.")
    for name in _UNCLOSED_PLACEHOLDER.findall(text):
        if name in known:
            message = f"the placeholder {{{name} is not closed"
            yield Fault(message, "Add }, or write {{ for a brace.")


def _range(text: str) -> Iterator[Fault]:
    try:
        versions.clauses(text)
    except ValueError as error:
        yield Fault(str(error), 'Write a version such as "12.4", or a range such as ">=12.4,<14".')


def _version(text: str) -> Iterator[Fault]:
    if not versions.is_version(text):
        yield Fault(f"'{text}' is not a version", 'Write one such as "12.4.1".')


def _regex(text: str) -> Iterator[Fault]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        yield Fault(f"bad pattern: {error}", "Write a Python regular expression, in single quotes.")


def _requirement(text: str) -> Iterator[Fault]:
    try:
        Requirement(text.replace("{version}", "1.0"))
    except (InvalidRequirement, RecursionError):
        remedy = 'Write one such as "torch>=2.1.2", in quotes.'
        yield Fault(f"'{text}' is not a Python requirement", remedy)


GRAMMARS: dict[str, Callable[[str], Iterator[Fault]]] = {
    "placeholders": functools.partial(_placeholders, placeholders.BUILD),
    "command": functools.partial(_placeholders, placeholders.COMMAND),
    "generator": functools.partial(_placeholders, placeholders.GENERATOR),
    "range": _range,
    "version": _version,
    "regex": _regex,
    "requirement": _requirement,
}
