"""A matrix file as data that the schema accepts, with the place of every value.

The schema says what each scalar is, so `12.10` stays text and one value can stand for a list.
jsonschema then checks the data, and `messages.py` words its errors.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from archmatrix.matrix import messages, nodes, problems
from archmatrix.matrix.grammars import GRAMMARS
from archmatrix.matrix.nodes import Node
from archmatrix.matrix.problems import KeyPath, Located, Problem
from archmatrix.system import memo

Schema = dict[str, Any]

VERSION = 1
"""The newest format that this code reads."""

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?", re.A)
_VERSION_NUMBER = re.compile(r"\d{1,9}(\.\d+)?", re.A)


@functools.cache
def schema() -> Schema:
    """Return the matrix's schema, with its references inlined and every `type` a list."""
    root = json.loads((memo.schema_folder() / "matrix.schema.json").read_bytes())
    definitions = root.pop("$defs")
    del root["$schema"]  # jsonschema would go by it, and drop our own keyword

    def inline(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        own = {name: inline(value) for name, value in part.items()}
        if isinstance(own.get("type"), str):
            own["type"] = [own["type"]]
        if "$ref" not in own:
            return own
        referenced = definition(own.pop("$ref"))
        return {**referenced, **own}

    @functools.cache
    def definition(reference: str) -> Any:
        return inline(definitions[reference.rpartition("/")[2]])

    return dict(inline(root))


def _texts(value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yield every text within a value, with its path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, (*path, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, (*path, index))


def _check_grammar(
    validator: object, grammar: str, value: object, part: Schema
) -> Iterator[ValidationError]:
    """Apply the keyword `x-grammar`, which holds for every text within the value."""
    for path, text in _texts(value):
        if "maxLength" in part and len(text) > part["maxLength"]:
            continue
        for fault in GRAMMARS[grammar](text):
            yield ValidationError(f"{fault.message}\n{fault.remedy}", path=path)


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {"x-grammar": _check_grammar}
)


@dataclass(frozen=True, slots=True)
class _Place:
    """Where a value of the data stands in the file."""

    key: Node
    value: Node
    written: KeyPath
    """The path as the file has it. In the data, list items move up when one is left out."""


class Document:
    """One matrix file.

    A value that the schema refuses is noted in `faults` and left out of `data`, so that other
    checks can go on.
    """

    def __init__(self, file: Path, content: bytes, part: Schema | None = None) -> None:
        self._file = file
        self._root, self.faults = nodes.parse(file, content)
        if not part:
            self._refuse_newer()
            part = schema()
        self._refused: set[KeyPath] = set()
        self._places: dict[KeyPath, _Place] = {}
        self.data: Any = None
        # Leaving out a value can leave its parent without a required key, so go on until nothing
        # more is refused.
        while True:
            refused_before = len(self._refused)
            self._read_and_validate(part)
            if len(self._refused) == refused_before:
                break

    def locate(self, problem: Problem) -> Located:
        """Place a problem in the text. One with a missing value goes to the nearest key above."""
        path = problem.path
        while path not in self._places:
            path = path[:-1]
        place = self._places[path]
        node = place.key if problem.at_key or path != problem.path else place.value
        return node.fault(problem.message, problem.remedy)

    def explains(self, problem: Problem) -> bool:
        """Return whether the problem may only come of a value that was left out."""
        place = self._places.get(problem.path)
        if place is None:
            return False
        return any(refused[:-1] == place.written for refused in self._refused)

    def _refuse_newer(self) -> None:
        """Stop at a newer format.

        Its keys would all be unknown, which would bury the one fault that matters.
        """
        _, node = (self._root.pairs or {}).get("version", (None, self._root))
        if not node.text or not _VERSION_NUMBER.fullmatch(node.text):
            return
        if float(node.text) > VERSION:
            message = (
                f"this matrix has version {node.text}, "
                f"and this archmatrix reads up to version {VERSION}"
            )
            raise problems.error(self._file, [node.fault(message, "Upgrade archmatrix.")])

    def _read_and_validate(self, part: Schema) -> None:
        self._places = {}
        top = _Place(key=self._root, value=self._root, written=())
        self.data = self._read(top, part, ())
        for error in _Validator(part).iter_errors(self.data):
            for problem in messages.problems_in(error):
                self._note(problem, error)

    def _note(self, problem: Problem, error: ValidationError) -> None:
        """Keep a fault, and have its value left out.

        The value stays if it is only malformed text, or is the whole matrix.
        """
        if problem.path in self._places:
            place = self._places[problem.path]
            is_consequence = error.validator == "minItems" and self.explains(problem)
        else:
            # A key that is missing has no place of its own, and its map goes in its stead.
            place = self._places[problem.path[:-1]]
            missing_key = problem.path[-1]
            is_consequence = (*place.written, missing_key) in self._refused
        if not is_consequence:
            fault = self.locate(problem)
            if fault not in self.faults:
                self.faults.append(fault)

        is_whole_matrix = not place.written
        is_no_matrix = is_whole_matrix and error.validator == "type"
        if is_no_matrix or len(self.faults) > problems.MOST_SHOWN:
            raise problems.error(self._file, self.faults)
        if not is_whole_matrix and error.validator != "x-grammar":
            self._refused.add(place.written)

    def _read(self, place: _Place, part: Schema, path: KeyPath) -> object:
        """Return a node as the type that the schema asks for, or else as it stands."""
        self._places[path] = place
        node = place.value
        kind = part["type"][0]
        if node.pairs is not None and ("properties" in part or "additionalProperties" in part):
            return self._read_map(place, node.pairs, part, path)
        if kind == "array" or (node.items is not None and "items" in part):
            return self._read_list(place, part["items"], path)
        if node.text is not None:
            return _read_scalar(node.text, kind)
        # A collection that the schema does not allow here. Only its type matters.
        return [] if node.pairs is None else {}

    def _read_list(self, place: _Place, item_part: Schema, path: KeyPath) -> list[object]:
        values: list[object] = []
        for item in _item_places(place, item_part):
            is_bare_dash = item.value.text == "" and item.value.plain
            if not is_bare_dash and item.written not in self._refused:
                values.append(self._read(item, item_part, (*path, len(values))))
        return values

    def _read_map(
        self, place: _Place, pairs: nodes.Pairs, part: Schema, path: KeyPath
    ) -> dict[str, object]:
        known_keys = part.get("properties")
        values = {}
        for name, (key, node) in pairs.items():
            written = (*place.written, name)
            is_extension = name.startswith("x-") and "patternProperties" in part
            if is_extension or written in self._refused:
                continue
            # An empty section is as good as none, but a bare `cpu:` or `torch:` names one, and
            # `X: NULL` is text.
            if known_keys:
                value_part = known_keys.get(name, {"type": ["null"]})
                null_means_absent = name in known_keys and written != ("torch",)
            else:
                value_part = part["additionalProperties"]
                null_means_absent = value_part["type"][0] == "array"
            if node.is_null and null_means_absent:
                continue
            if node.is_null and value_part["type"][0] == "object":
                node = Node(key.line, key.column, pairs={})
            entry = _Place(key=key, value=node, written=written)
            values[name] = self._read(entry, value_part, (*path, name))
        return values


def _read_scalar(text: str, kind: str) -> object:
    if kind == "boolean":
        return _BOOLEANS.get(text.lower(), text)
    if kind in ("integer", "number") and _NUMBER.fullmatch(text):
        number = float(text)
        return int(number) if number.is_integer() else number
    return text


def _item_places(place: _Place, item_part: Schema) -> list[_Place]:
    """Return the places of a list's items.

    One value stands for a list of it, and so one command for a list of commands.
    """
    items = place.value.items
    if items is None or _is_one_inner_list(items, item_part):
        return [_Place(key=place.key, value=place.value, written=(*place.written, 0))]
    return [
        _Place(key=item, value=item, written=(*place.written, index))
        for index, item in enumerate(items)
    ]


def _is_one_inner_list(items: list[Node], item_part: Schema) -> bool:
    """Return whether the schema asks for a list of lists, and these items are all scalars."""
    if item_part["type"][0] != "array" or not items:
        return False
    return all(item.text is not None for item in items)
