"""YAML as nodes that keep each value's text and position.

PyYAML's own loader reads 12.10 as 12.1, NO as false and 070 as 56, and keeps the last of two equal
keys. Building from its events avoids all that, runs no constructor, and lets us stop at a limit.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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

    def __init__(self, fault: Located) -> None:
        super().__init__(fault)
        self.fault = fault


def parse(file: Path, content: bytes) -> tuple[Node, list[Located]]:
    """Return the document, and the faults that did not stop the reading.

    Raises MatrixError for those that did.
    """
    faults: list[Located] = []
    text = ""
    try:
        text = _decode(content)
        _refuse_code_fence(text)
        return _Composer(faults).compose(text), faults
    except _Stop as stop:
        faults.append(stop.fault)
    except yaml.YAMLError as error:
        faults.append(_syntax_fault(error, text))
    raise problems.error(file, faults)


def _decode(content: bytes) -> str:
    if len(content) > MOST_BYTES:
        message = f"the file is larger than the limit of {MOST_BYTES >> 20} MB"
        raise _Stop(Located(1, 1, message, "Is it a matrix?"))
    try:
        return content.decode(json.detect_encoding(content))  # YAML's encodings are JSON's
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        fault = _fault_after(before, "this is not UTF-8 or UTF-16 text", "Save the file as UTF-8.")
        raise _Stop(fault) from None


def _fault_after(before: bytes, message: str, remedy: str) -> Located:
    """Return a fault at the byte that follows `before`, the start of the file."""
    lines = before.split(b"\n")
    return Located(line=len(lines), column=len(lines[-1]) + 1, message=message, remedy=remedy)


def _refuse_code_fence(text: str) -> None:
    fence = _FENCE.search(text)
    if fence:
        line = text.count("\n", 0, fence.start()) + 1
        message = "this line is a Markdown code fence, not YAML"
        raise _Stop(Located(line, 1, message, "Delete it, and its partner."))


@dataclass(slots=True)
class _OpenCollection:
    """A list or a map whose end is still to come."""

    node: Node
    anchor: str | None = None
    weight_before: int = 0
    children: list[Node] = field(default_factory=list)


class _Composer:
    """Builds nodes from the parser's events. Faults that don't stop it are added to `faults`."""

    def __init__(self, faults: list[Located]) -> None:
        self._faults = faults
        self._anchors: dict[str | None, Node] = {}
        self._stream = _OpenCollection(node=Node(1, 1))
        self._open = [self._stream]
        self._weight = 0

    def compose(self, text: str) -> Node:
        for event in yaml.parse(text, _LOADER):
            if isinstance(event, yaml.ScalarEvent):
                self._on_scalar(event)
            elif isinstance(event, yaml.CollectionStartEvent):
                self._on_collection_start(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                self._on_collection_end(event)
            elif isinstance(event, yaml.AliasEvent):
                self._on_alias(event)

        documents = [node for node in self._stream.children if not node.is_null]
        if not documents:
            return Node(1, 1, pairs={})
        if len(documents) > 1:
            message = "a second YAML document starts here"
            raise _Stop(documents[1].fault(message, "Remove the '---' above it."))
        return documents[0]

    def _on_scalar(self, event: Any) -> None:
        node = _scalar(event)
        self._anchors[event.anchor] = node
        self._weight += node.weight
        self._add(node, event)

    def _on_collection_start(self, event: Any) -> None:
        node = _node_at(event)
        if len(self._open) > MOST_DEPTH:
            message = f"nesting goes past the limit of {MOST_DEPTH} levels"
            raise _Stop(node.fault(message, "Flatten it."))
        collection = _OpenCollection(node=node, anchor=event.anchor, weight_before=self._weight)
        self._open.append(collection)
        self._weight += 1

    def _on_collection_end(self, event: Any) -> None:
        collection = self._open.pop()
        node = collection.node
        node.weight = self._weight - collection.weight_before
        if isinstance(event, yaml.MappingEndEvent):
            node.pairs = _pairs(collection.children, self._faults)
        else:
            node.items = collection.children
        self._anchors[collection.anchor] = node
        self._add(node, event)

    def _on_alias(self, event: Any) -> None:
        if event.anchor not in self._anchors:
            message = f"no anchor '&{event.anchor}' is complete above"
            raise _Stop(_node_at(event).fault(message, "Quote text that starts with *."))
        node = self._anchors[event.anchor]
        self._weight += node.weight
        self._add(node, event)

    def _add(self, node: Node, event: Any) -> None:
        """Put a complete node into the collection that holds it."""
        if self._weight > MOST_VALUES:
            message = (
                f"with its aliases expanded, the file goes past the limit of {MOST_VALUES:,} values"
            )
            remedy = "Look for aliases of aliases, or split the matrix."
            raise _Stop(_node_at(event).fault(message, remedy))
        self._open[-1].children.append(node)


def _node_at(event: Any) -> Node:
    """Return an empty node at an event's place, unless the event has a tag that we refuse."""
    mark = event.start_mark
    node = Node(mark.line + 1, mark.column + 1)
    tag = getattr(event, "tag", None)
    if tag and tag not in _HARMLESS_TAGS:
        as_written = tag.replace(_STANDARD, "!!")
        message = f"the tag {as_written} means nothing in a matrix"
        raise _Stop(node.fault(message, "Remove it, or quote text that starts with !."))
    return node


def _scalar(event: Any) -> Node:
    node = _node_at(event)
    text = event.value
    if len(text) > MOST_CHARACTERS:
        message = f"this text goes past the limit of {MOST_CHARACTERS:,} characters"
        raise _Stop(node.fault(message, "Shorten it."))
    if "\0" in text:
        raise _Stop(node.fault("this text holds a NUL character", "Remove it."))
    node.text = text
    node.plain = not event.style
    node.weight = 1 + len(text) // 32
    return node


def _pairs(children: list[Node], faults: list[Located]) -> Pairs:
    """Return a map's entries, given its keys and values in turn."""
    own: Pairs = {}
    merged: Pairs = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.text is None:
            faults.append(key.fault("a key must be text", "Quote text that starts with { or [."))
        elif key.text == "<<" and key.plain:
            _merge_into(merged, key, value, faults)
        elif key.text in own:
            earlier_key, _ = own[key.text]
            message = f"duplicate key '{key.text}': it is also on line {earlier_key.line}"
            faults.append(key.fault(message, "Merge the two, or remove one."))
        else:
            own[key.text] = (key, value)
    return merged | own if merged else own


def _merge_into(merged: Pairs, key: Node, value: Node, faults: list[Located]) -> None:
    """Apply a `<<` key, whose value is a map or a list of them. The earliest entry wins."""
    sources = [value] if value.items is None else value.items
    for source in sources:
        if source.pairs is None:
            message = "'<<' merges maps, and this is not one"
            faults.append(key.fault(message, "Give it the alias of a map."))
            continue
        for name, pair in source.pairs.items():
            merged.setdefault(name, pair)


def _syntax_fault(error: yaml.YAMLError, text: str) -> Located:
    """Word one of PyYAML's errors. Where an invisible character is the likely cause, name that."""
    if isinstance(error, yaml.reader.ReaderError):
        before = text.encode()[: error.position]
        return _fault_after(before, "a control character is not allowed here", "Remove it.")

    marks = [getattr(error, name, None) for name in ("problem_mark", "context_mark")]
    known_marks = [mark for mark in marks if mark]
    message = f"this is not valid YAML: {getattr(error, 'problem', error)}"
    remedy = (
        "Check the indentation and brackets. "
        "Quote text that starts with one of { [ * & > ! % @ or holds ': '."
    )
    if not known_marks:
        return Located(1, 1, message, remedy)

    lines = text.split("\n")
    first = known_marks[0]
    invisible = _tab_fault(lines, known_marks) or _special_space_fault(lines[: first.line + 1])
    if invisible:
        return invisible
    if len(known_marks) > 1:
        context = getattr(error, "context", "")
        message += f" ({context} on line {known_marks[1].line + 1})"
    return Located(first.line + 1, first.column + 1, message, remedy)


def _tab_fault(lines: list[str], marks: list[Any]) -> Located | None:
    for mark in marks:
        if mark.line >= len(lines):
            continue
        tab = lines[mark.line].find("\t", 0, mark.column + 1)
        if tab >= 0:
            message = "a tab is not allowed here"
            return Located(mark.line + 1, tab + 1, message, "Indent with spaces.")
    return None


def _special_space_fault(lines: list[str]) -> Located | None:
    for number, line in enumerate(lines, start=1):
        found = _SPECIAL_SPACE.match(line)
        if found:
            message = f"this is a no-break or other special space (U+{ord(found[1]):04X})"
            return Located(number, found.start(1) + 1, message, "Replace it with a plain space.")
    return None
