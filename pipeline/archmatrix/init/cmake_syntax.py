"""Parses a CMake file into calls, and evaluates the conditions of `if` as far as they can be known."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from archmatrix.system import files

UNKNOWN = "\0"
"""Stands for text that only CMake itself could work out."""

_TOKEN = re.compile(
    r"""\#\[(?P<comment_fence>=*)\[.*?\](?P=comment_fence)\] | \#[^\n]*
      | (?P<word> \[(?P<fence>=*)\[.*?\](?P=fence)\] | "(?:\\.|[^"\\])*" | [()] | (?:\\.|[^\s()#"\\])+ )""",
    re.S | re.X,
)
_BLOCKS = ("if", "foreach", "while", "function", "macro")
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.I)
_TRUE = re.compile(r"[1-9]\d*|ON|YES|TRUE|Y", re.I)


class Call(NamedTuple):
    name: str
    arguments: list[str]
    """As they were written, with their quotes."""
    body: list[Call]
    """For a block, the calls within. An `if` has its `elseif` and `else` calls among them."""


@functools.cache
def parse(path: Path) -> list[Call]:
    open_blocks: list[list[Call]] = [[]]
    for call in _calls(files.read_text(path)):
        if call.name.startswith("end") and call.name[3:] in _BLOCKS and len(open_blocks) > 1:
            open_blocks.pop()
            continue
        open_blocks[-1].append(call)
        if call.name in _BLOCKS:
            open_blocks.append(call.body)
    return open_blocks[0]


def _calls(text: str) -> Iterator[Call]:
    name, depth = "", 0
    arguments: list[str] = []
    for word in filter(None, (token["word"] for token in _TOKEN.finditer(text))):
        depth += {"(": 1, ")": -1}.get(word, 0)
        if depth > 0:
            arguments.append(word)
        elif word == ")":
            yield Call(name.lower(), arguments[1:], [])
            arguments, depth = [], 0
        else:
            name = word


def truth(value: str) -> bool | None:
    """Return whether a variable with this value is true. None where that is not known."""
    return None if UNKNOWN in value else not _FALSE.fullmatch(value)


def holds(words: Sequence[str], value_of: Callable[[str], str | None]) -> bool | None:
    """Return whether a condition is true, or None. `value_of` gives a variable's value, or None if it is unset."""
    for operator, deciding in (("OR", True), ("AND", False)):
        if len(operands := _split(words, operator)) > 1:
            results = [holds(operand, value_of) for operand in operands]
            return deciding if deciding in results else None if None in results else not deciding

    def text(word: str) -> str:
        value = None if word.startswith('"') else value_of(word)
        return word.strip('"') if value is None else value

    match words:
        case ["NOT", *rest]:
            inner = holds(rest, value_of)
            return None if inner is None else not inner
        case ["(", *rest, ")"]:
            return holds(rest, value_of)
        case []:
            return False
        case [word]:
            constant = UNKNOWN in word or _TRUE.fullmatch(word.strip('"'))
            return truth(word.strip('"') if constant else value_of(word) or "")
        case ["DEFINED", name]:
            value = UNKNOWN if name.startswith("ENV{") else value_of(name)
            return None if value == UNKNOWN else value is not None
        case [left, "STREQUAL" | "IN_LIST" as operator, right] if UNKNOWN not in text(left) + text(
            right
        ):
            return text(left) in (
                text(right).split(";") if operator == "IN_LIST" else [text(right)]
            )
    return None


def _split(words: Sequence[str], operator: str) -> list[list[str]]:
    operands: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += {"(": 1, ")": -1}.get(word, 0)
        if word == operator and not depth:
            operands.append([])
        else:
            operands[-1].append(word)
    return operands
