"""A matrix file as data that the schema accepts, with the place of every value.

The schema says what each scalar is, so `12.10` stays text and one value can stand for a list. jsonschema then checks
the data, and `messages.py` words its errors.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, ValidationError, validators

from archmatrix.matrix import messages, nodes, problems
from archmatrix.matrix.grammars import GRAMMARS
from archmatrix.matrix.nodes import Node
from archmatrix.matrix.problems import KeyPath, Located, Problem
from archmatrix.system import cache

Schema = dict[str, Any]

VERSION = 1
"""The newest format that this code reads."""

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?", re.A)


@functools.cache
def schema() -> Schema:
    """Return the matrix's schema, with references replaced by what they name and every `type` a list."""
    root = json.loads((cache.schema_folder() / "matrix.schema.json").read_bytes())
    definitions = root.pop("$defs")
    del root["$schema"]  # jsonschema would go by it, and drop our own keyword

    def inline(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        own = {name: inline(value) for name, value in part.items()}
        if isinstance(own.get("type"), str):
            own["type"] = [own["type"]]
        return {**definition(own.pop("$ref")), **own} if "$ref" in own else own

    @functools.cache
    def definition(reference: str) -> Any:
        return inline(definitions[reference.rpartition("/")[2]])

    return dict(inline(root))


def _texts(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, (*path, step))


def _check_grammar(
    validator: object, grammar: str, value: object, part: Schema
) -> Iterator[ValidationError]:
    """Apply the keyword `x-grammar`, which holds for every text within the value."""
    for path, text in _texts(value):
        if len(text) <= part.get("maxLength", len(text)):
            yield from (
                ValidationError("\n".join(fault), path=path) for fault in GRAMMARS[grammar](text)
            )


_Validator = validators.extend(Draft202012Validator, {"x-grammar": _check_grammar})  # type: ignore[no-untyped-call]


class _Place(NamedTuple):
    key: Node
    value: Node
    written: KeyPath
    """The path as the file has it. In the data, list items move up when one before them is left out."""


class Document:
    """One matrix file.

    A value that the schema refuses is noted in `faults` and left out of `data`, so that other checks can go on.
    """

    def __init__(self, file: Path, content: bytes, part: Schema | None = None) -> None:
        self._file = file
        self._root, self.faults = nodes.parse(file, content)
        if not part:
            self._refuse_newer()
        part = part or schema()
        self._refused: set[KeyPath] = set()
        self._places: dict[KeyPath, _Place] = {}
        self.data: Any = None
        count = -1
        while count < len(
            self._refused
        ):  # leaving out a value can leave its parent without a required key
            count, self._places = len(self._refused), {}
            self.data = self._read(_Place(self._root, self._root, ()), part, ())
            for error in _Validator(part).iter_errors(self.data):
                for problem in messages.problems_in(error):
                    self._note(problem, error)

    def locate(self, problem: Problem) -> Located:
        path = problem.path
        while path not in self._places:
            path = path[:-1]
        place = self._places[path]
        node = place.key if problem.at_key or path != problem.path else place.value
        return node.fault(problem.message, problem.remedy)

    def explains(self, problem: Problem) -> bool:
        """Return whether the problem may only come of a value that was left out."""
        place = self._places.get(problem.path)
        return place is not None and any(written[:-1] == place.written for written in self._refused)

    def _refuse_newer(self) -> None:
        """Stop at a newer format. Its keys would all be unknown, which would bury the one fault that matters."""
        _, node = (self._root.pairs or {}).get("version", (None, self._root))
        if (
            node.text
            and re.fullmatch(r"\d{1,9}(\.\d+)?", node.text, re.A)
            and float(node.text) > VERSION
        ):
            message = f"this matrix has version {node.text}, and this archmatrix reads up to version {VERSION}"
            raise problems.error(self._file, [node.fault(message, "Upgrade archmatrix.")])

    def _note(self, problem: Problem, error: ValidationError) -> None:
        """Keep a fault, and have its value left out unless that is only malformed text or the whole matrix."""
        # A key that is missing has no place of its own, and its map goes in its stead.
        place = self._places.get(problem.path) or self._places[problem.path[:-1]]
        was_left_out = (
            (*place.written, problem.path[-1]) in self._refused
            if problem.path not in self._places
            else error.validator == "minItems" and self.explains(problem)
        )
        if not was_left_out and (fault := self.locate(problem)) not in self.faults:
            self.faults.append(fault)
        if len(self.faults) > problems.MOST_SHOWN or (
            not place.written and error.validator == "type"
        ):
            raise problems.error(self._file, self.faults)
        if place.written and error.validator != "x-grammar":
            self._refused.add(place.written)

    def _read(self, place: _Place, part: Schema, path: KeyPath) -> object:
        """Return a node as the type that the schema asks for where it can be one, and otherwise as it stands."""
        self._places[path] = place
        node, kind = place.value, part["type"][0]
        if node.pairs is not None and ("properties" in part or "additionalProperties" in part):
            return dict(self._entries(place, node.pairs, part, path))
        if kind == "array" or (node.items is not None and "items" in part):
            return self._items(place, part["items"], path)
        if node.text is None:
            return [] if node.pairs is None else {}
        if kind == "boolean":
            return _BOOLEANS.get(node.text.lower(), node.text)
        if kind in ("integer", "number") and _NUMBER.fullmatch(node.text):
            number = float(node.text)
            return int(number) if number.is_integer() else number
        return node.text

    def _items(self, place: _Place, inner: Schema, path: KeyPath) -> list[object]:
        """Return a list. One value stands for a list of it, and so one command for a list of commands."""
        items = place.value.items
        if items is None or (
            inner["type"][0] == "array" and items and all(item.text is not None for item in items)
        ):
            places = [_Place(place.key, place.value, (*place.written, 0))]
        else:
            places = [
                _Place(item, item, (*place.written, index)) for index, item in enumerate(items)
            ]
        # A dash with nothing after it is no item.
        kept = [
            each
            for each in places
            if each.written not in self._refused and (each.value.text != "" or not each.value.plain)
        ]
        return [self._read(each, inner, (*path, index)) for index, each in enumerate(kept)]

    def _entries(
        self, place: _Place, pairs: nodes.Pairs, part: Schema, path: KeyPath
    ) -> Iterator[tuple[str, object]]:
        fixed = part.get("properties")
        for name, (key, node) in pairs.items():
            written = (*place.written, name)
            if written in self._refused or (name.startswith("x-") and "patternProperties" in part):
                continue
            inner = fixed.get(name, {"type": ["null"]}) if fixed else part["additionalProperties"]
            # An empty section is as good as none, but a bare `cpu:` or `torch:` names one, and `X: NULL` is text.
            optional = (
                name in fixed and written != ("torch",) if fixed else inner["type"][0] == "array"
            )
            if node.is_null and optional:
                continue
            if node.is_null and inner["type"][0] == "object":
                node = Node(key.line, key.column, pairs={})
            yield name, self._read(_Place(key, node, written), inner, (*path, name))
