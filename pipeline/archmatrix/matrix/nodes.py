"""YAML as nodes that keep each value's text and position.

PyYAML's own loader reads 12.10 as 12.1, NO as false and 070 as 56, and keeps the last of two equal keys.
Building from its events avoids all that, runs no constructor, and lets us stop at a limit.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from archmatrix.matrix import problems
from archmatrix.matrix.problems import MOST_BYTES, Located

MOST_DEPTH = 32
MOST_VALUES = 250_000
MOST_CHARACTERS = 65_536

Pairs = dict[str, tuple["Node", "Node"]]
"""By name, the key's node and the value's."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Text pasted from a web page holds these. YAML reads them as letters, and fails some lines later.
_SPECIAL_SPACE = re.compile(r"[^#'\"]*?([\xa0\u2000-\u200b\u202f\u3000])")
_FENCE = re.compile(r"^(?:```|~~~)|\A\s*(?:```|~~~)", re.M)
_STANDARD = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {
    _STANDARD + name for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")
}


@dataclass(eq=False, slots=True)
class Node:
    line: int
    column: int
    text: str | None = None
    plain: bool = False
    items: list[Node] | None = None
    pairs: Pairs | None = None
    weight: int = 1
    """Values within it once aliases are expanded. Long text counts as several."""

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in ("", "~", "null", "Null", "NULL")

    def fault(self, message: str, remedy: str) -> Located:
        return Located(self.line, self.column, message, remedy)


class _Stop(Exception):
    """A fault after which the rest cannot be read."""


class _Open(NamedTuple):
    node: Node
    anchor: str | None
    children: list[Node]
    weight_before: int


def parse(file: Path, content: bytes) -> tuple[Node, list[Located]]:
    """Return the document, and the faults that did not stop the reading. Raises MatrixError for those that did."""
    faults: list[Located] = []
    text = ""
    try:
        text = _decode(content)
        if fence := _FENCE.search(text):
            line = text.count("\n", 0, fence.start()) + 1
            raise _Stop(
                Located(
                    line,
                    1,
                    "this line is a Markdown code fence, not YAML",
                    "Delete it, and its partner.",
                )
            )
        return _compose(text, faults), faults
    except _Stop as stop:
        faults.append(stop.args[0])
    except yaml.YAMLError as error:
        faults.append(_syntax_fault(error, text))
    raise problems.error(file, faults)


def _decode(content: bytes) -> str:
    if len(content) > MOST_BYTES:
        raise _Stop(
            Located(
                1,
                1,
                f"the file is larger than the limit of {MOST_BYTES >> 20} MB",
                "Is it a matrix?",
            )
        )
    try:
        return content.decode(json.detect_encoding(content))  # YAML's encodings are JSON's
    except UnicodeDecodeError as error:
        before = error.object[: error.start].split(b"\n")
        fault = Located(
            len(before),
            len(before[-1]) + 1,
            "this is not UTF-8 or UTF-16 text",
            "Save the file as UTF-8.",
        )
        raise _Stop(fault) from None


def _compose(text: str, faults: list[Located]) -> Node:
    anchors: dict[str | None, Node] = {}
    stack = [_Open(Node(1, 1), None, [], 0)]
    total = 0
    event: Any
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = node = _scalar(event)
            total += node.weight
        elif isinstance(event, yaml.CollectionStartEvent):
            node = _start(event)
            if len(stack) > MOST_DEPTH:
                raise _Stop(
                    node.fault(f"nesting goes past the limit of {MOST_DEPTH} levels", "Flatten it.")
                )
            stack.append(_Open(node, event.anchor, [], total))
            total += 1
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            node, anchor, children, before = stack.pop()
            anchors[anchor], node.weight = node, total - before
            if isinstance(event, yaml.MappingEndEvent):
                node.pairs = _pairs(children, faults)
            else:
                node.items = children
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                message = f"no anchor '&{event.anchor}' is complete above"
                raise _Stop(_start(event).fault(message, "Quote text that starts with *."))
            node = anchors[event.anchor]
            total += node.weight
        else:
            continue
        if total > MOST_VALUES:
            message = (
                f"with its aliases expanded, the file goes past the limit of {MOST_VALUES:,} values"
            )
            raise _Stop(
                _start(event).fault(message, "Look for aliases of aliases, or split the matrix.")
            )
        stack[-1].children.append(node)
    documents = [node for node in stack[0].children if not node.is_null]
    if len(documents) > 1:
        raise _Stop(
            documents[1].fault("a second YAML document starts here", "Remove the '---' above it.")
        )
    return documents[0] if documents else Node(1, 1, pairs={})


def _start(event: Any) -> Node:
    mark, tag = event.start_mark, getattr(event, "tag", None)
    node = Node(mark.line + 1, mark.column + 1)
    if tag and tag not in _HARMLESS_TAGS:
        message = f"the tag {tag.replace(_STANDARD, '!!')} means nothing in a matrix"
        raise _Stop(node.fault(message, "Remove it, or quote text that starts with !."))
    return node


def _scalar(event: Any) -> Node:
    node, text = _start(event), event.value
    node.text, node.plain, node.weight = text, not event.style, 1 + len(text) // 32
    if len(text) > MOST_CHARACTERS:
        raise _Stop(
            node.fault(
                f"this text goes past the limit of {MOST_CHARACTERS:,} characters", "Shorten it."
            )
        )
    if "\0" in text:
        raise _Stop(node.fault("this text holds a NUL character", "Remove it."))
    return node


def _pairs(children: list[Node], faults: list[Located]) -> Pairs:
    own: Pairs = {}
    merged: Pairs = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.text is None:
            faults.append(key.fault("a key must be text", "Quote text that starts with { or [."))
        elif key.text == "<<" and key.plain:
            for source in value.items if value.items is not None else [value]:
                if source.pairs is None:
                    faults.append(
                        key.fault(
                            "'<<' merges maps, and this is not one", "Give it the alias of a map."
                        )
                    )
                for name, pair in (source.pairs or {}).items():
                    merged.setdefault(name, pair)
        elif key.text in own:
            message = f"duplicate key '{key.text}': it is also on line {own[key.text][0].line}"
            faults.append(key.fault(message, "Merge the two, or remove one."))
        else:
            own[key.text] = (key, value)
    return merged | own if merged else own


def _syntax_fault(error: yaml.YAMLError, text: str) -> Located:
    if isinstance(error, yaml.reader.ReaderError):
        before = text.encode()[: error.position].split(b"\n")
        return Located(
            len(before),
            len(before[-1]) + 1,
            "a control character is not allowed here",
            "Remove it.",
        )
    marks = [
        mark for name in ("problem_mark", "context_mark") if (mark := getattr(error, name, None))
    ]
    lines = text.split("\n")
    for mark in marks:
        if mark.line < len(lines) and "\t" in lines[mark.line][: mark.column + 1]:
            return Located(
                mark.line + 1,
                lines[mark.line].index("\t") + 1,
                "a tab is not allowed here",
                "Indent with spaces.",
            )
    for number, content in enumerate(lines[: marks[0].line + 1] if marks else ()):
        if found := _SPECIAL_SPACE.match(content):
            message = f"this is a no-break or other special space (U+{ord(found[1]):04X})"
            return Located(
                number + 1, found.start(1) + 1, message, "Replace it with a plain space."
            )
    line, column = (marks[0].line + 1, marks[0].column + 1) if marks else (1, 1)
    context = (
        f" ({getattr(error, 'context', '')} on line {marks[1].line + 1})" if len(marks) > 1 else ""
    )
    remedy = "Check the indentation and brackets. Quote text that starts with one of { [ * & > ! % @ or holds ': '."
    return Located(
        line, column, f"this is not valid YAML: {getattr(error, 'problem', error)}{context}", remedy
    )
