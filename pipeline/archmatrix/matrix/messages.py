"""Words jsonschema's errors for the author of a matrix, each with a remedy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jsonschema import ValidationError

from archmatrix.matrix.problems import KeyPath, Problem
from archmatrix.model.errors import nearest

_KINDS = {
    "object": "a map",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "more than", "maximum": "at most"}


def problems_in(error: ValidationError) -> Iterator[Problem]:
    path: KeyPath = tuple(error.absolute_path)
    where = ".".join(step for step in path if isinstance(step, str)) or "the matrix"
    value: Any = error.instance
    part: Any = error.schema
    limit: Any = error.validator_value
    match error.validator:
        case "pattern" if error.schema_path[-2] == "propertyNames":
            message = f"'{value}' cannot be a name in {where}"
            yield Problem((*path, value), message, f"Use {part['title']}.", at_key=True)
        case "pattern":
            yield Problem(path, f"'{value}' is not allowed for {where}", f"Use {part['title']}.")
        case "enum":
            # Anything but text has the wrong type, which is said by itself.
            if isinstance(value, str):
                yield Problem(path, f"'{value}' is not allowed for {where}", nearest(value, limit))
        case "type":
            yield _wrong_type(path, where, part["type"][0], value)
        case "additionalProperties":
            for name in value:
                if name not in part["properties"]:
                    message = f"unknown key '{name}' in {where}"
                    remedy = nearest(name, part["properties"])
                    yield Problem((*path, name), message, remedy, at_key=True)
        case "required":
            for name in limit:
                if name not in value:
                    description = part["properties"][name]["description"]
                    message = f"{where} lacks the key '{name}'"
                    yield Problem((*path, name), message, f"Add '{name}'. {description}")
        case "minLength":
            yield Problem(path, f"{where} has an empty entry", "Remove it.")
        case "minItems":
            yield Problem(path, f"{where} is empty", "Fill it in.")
        case "maxLength":
            message = f"{where} goes past the limit of {limit:,} characters"
            yield Problem(path, message, "Shorten or split it.")
        case "maxProperties":
            message = f"{where} goes past the limit of {limit:,} entries"
            yield Problem(path, message, "Shorten or split it.", at_key=True)
        case "minimum" | "exclusiveMinimum" | "maximum":
            bound = _BOUNDS[str(error.validator)]
            yield Problem(path, f"{where} cannot be {value}", f"Give {bound} {limit}.")
        case "x-grammar":
            message, _, remedy = error.message.rpartition("\n")
            yield Problem(path, message, remedy)
        case _:
            message = f"{where} is not valid: {error.message}"
            yield Problem(path, message, "See the matrix reference.")


def _wrong_type(path: KeyPath, where: str, kind: str, value: object) -> Problem:
    if isinstance(value, dict):
        found = "a map"
    elif isinstance(value, list):
        found = "a list"
    else:
        found = f"'{value}'"

    if kind == "string" and isinstance(value, dict):
        remedy = "Quote text that starts with { or holds ': '."
    elif kind == "object" and value and isinstance(value, str):
        remedy = "Write `key: value`, with a space after the colon."
    else:
        remedy = f"Give {_KINDS[kind]} here."
    return Problem(path, f"{where} must be {_KINDS[kind]}, not {found}", remedy)
