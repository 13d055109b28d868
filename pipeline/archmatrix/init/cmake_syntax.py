"""Parses a CMake file into calls, and evaluates its conditions as far as they can be known."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.system import files

UNKNOWN = "\0"
"""Stands for text that only CMake itself could work out."""

_TOKEN = re.compile(
    r"""\#\[(?P<comment_fence>=*)\[.*?\](?P=comment_fence)\] | \#[^\n]*
      | (?P<word> \[(?P<fence>=*)\[.*?\](?P=fence)\]
                | "(?:\\.|[^"\\])*"
                | [()]
                | (?:\\.|[^\s()#"\\])+ )""",
    re.S | re.X,
)
_BLOCKS = ("if", "foreach", "while", "function", "macro")
_BLOCK_ENDS = tuple(f"end{name}" for name in _BLOCKS)
_DEPTH_CHANGE = {"(": 1, ")": -1}
_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.I)
_TRUE = re.compile(r"[1-9]\d*|ON|YES|TRUE|Y", re.I)


_Lookup = Callable[[str], str | None]
"""Gives a variable's value, or None if it is unset."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: list[str]
    """As they were written, with their quotes."""
    body: list[Call] = field(default_factory=list)
    """For a block, the calls within. An `if` has its `elseif` and `else` calls among them."""


@functools.cache
def parse(path: Path) -> list[Call]:
    """Return a file's calls, with those of each block nested in it."""
    open_blocks: list[list[Call]] = [[]]
    for call in _calls(files.read_text(path)):
        if call.name in _BLOCK_ENDS and len(open_blocks) > 1:
            open_blocks.pop()
            continue
        open_blocks[-1].append(call)
        if call.name in _BLOCKS:
            open_blocks.append(call.body)
    return open_blocks[0]


def _calls(text: str) -> Iterator[Call]:
    name = ""
    depth = 0
    arguments: list[str] = []
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if not word:  # a comment
            continue
        depth += _DEPTH_CHANGE.get(word, 0)
        if depth > 0:
            arguments.append(word)
        elif word == ")":
            yield Call(name=name.lower(), arguments=arguments[1:])  # without the opening bracket
            arguments = []
            depth = 0
        else:
            name = word


def truth(value: str) -> bool | None:
    """Return whether a variable with this value is true. None where that is not known."""
    if UNKNOWN in value:
        return None
    return not _FALSE.fullmatch(value)


def holds(words: Sequence[str], value_of: _Lookup) -> bool | None:
    """Return whether a condition is true. None where that is not known."""
    for operator, deciding in (("OR", True), ("AND", False)):
        operands = _split(words, operator)
        if len(operands) > 1:
            results = [holds(operand, value_of) for operand in operands]
            return _combine(results, deciding)

    match words:
        case ["NOT", *rest]:
            inner = holds(rest, value_of)
            return None if inner is None else not inner
        case ["(", *rest, ")"]:
            return holds(rest, value_of)
        case []:
            return False
        case [word]:
            return _word_holds(word, value_of)
        case ["DEFINED", name]:
            return _is_defined(name, value_of)
        case [left, "STREQUAL" | "IN_LIST" as operator, right]:
            return _compare(_operand(left, value_of), operator, _operand(right, value_of))
    return None


def _combine(results: list[bool | None], deciding: bool) -> bool | None:
    """Combine an operator's operands. One result settles it: True for OR, and False for AND."""
    if deciding in results:
        return deciding
    if None in results:
        return None
    return not deciding


def _word_holds(word: str, value_of: _Lookup) -> bool | None:
    if UNKNOWN in word:
        return None
    if _TRUE.fullmatch(word.strip('"')):
        return True
    return truth(value_of(word) or "")


def _is_defined(name: str, value_of: _Lookup) -> bool | None:
    if name.startswith("ENV{"):
        return None
    value = value_of(name)
    if value == UNKNOWN:
        return None
    return value is not None


def _operand(word: str, value_of: _Lookup) -> str:
    """Return the value of the variable that a bare word names, or else the word's own text."""
    if not word.startswith('"'):
        value = value_of(word)
        if value is not None:
            return value
    return word.strip('"')


def _compare(left: str, operator: str, right: str) -> bool | None:
    if UNKNOWN in left or UNKNOWN in right:
        return None
    if operator == "IN_LIST":
        return left in right.split(";")
    return left == right


def _split(words: Sequence[str], operator: str) -> list[list[str]]:
    """Split a condition at each use of an operator outside brackets."""
    operands: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += _DEPTH_CHANGE.get(word, 0)
        if word == operator and not depth:
            operands.append([])
        else:
            operands[-1].append(word)
    return operands
