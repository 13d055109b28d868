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
            yield Problem(
                (*path, value),
                f"'{value}' cannot be a name in {where}",
                f"Use {part['title']}.",
                True,
            )
        case "pattern":
            yield Problem(path, f"'{value}' is not allowed for {where}", f"Use {part['title']}.")
        case "enum" if isinstance(
            value, str
        ):  # anything else has the wrong type, which is said by itself
            yield Problem(path, f"'{value}' is not allowed for {where}", nearest(value, limit))
        case "type":
            yield Problem(path, *_wrong_type(where, part["type"][0], value))
        case "additionalProperties":
            for name in (name for name in value if name not in part["properties"]):
                yield Problem(
                    (*path, name),
                    f"unknown key '{name}' in {where}",
                    nearest(name, part["properties"]),
                    True,
                )
        case "required":
            for name in (name for name in limit if name not in value):
                remedy = f"Add '{name}'. {part['properties'][name]['description']}"
                yield Problem((*path, name), f"{where} lacks the key '{name}'", remedy)
        case "minLength":
            yield Problem(path, f"{where} has an empty entry", "Remove it.")
        case "minItems":
            yield Problem(path, f"{where} is empty", "Fill it in.")
        case "maxLength" | "maxProperties":
            unit = "characters" if isinstance(value, str) else "entries"
            message = f"{where} goes past the limit of {limit:,} {unit}"
            yield Problem(path, message, "Shorten or split it.", at_key=unit == "entries")
        case "minimum" | "exclusiveMinimum" | "maximum":
            yield Problem(
                path, f"{where} cannot be {value}", f"Give {_BOUNDS[str(error.validator)]} {limit}."
            )
        case "x-grammar":
            message, _, remedy = error.message.rpartition("\n")
            yield Problem(path, message, remedy)
        case keyword if keyword != "enum":
            yield Problem(
                path, f"{where} is not valid: {error.message}", "See the matrix reference."
            )


def _wrong_type(where: str, kind: str, value: object) -> tuple[str, str]:
    found = (
        "a map"
        if isinstance(value, dict)
        else "a list"
        if isinstance(value, list)
        else f"'{value}'"
    )
    remedy = f"Give {_KINDS[kind]} here."
    if kind == "string" and isinstance(value, dict):
        remedy = "Quote text that starts with { or holds ': '."
    elif kind == "object" and value and isinstance(value, str):
        remedy = "Write `key: value`, with a space after the colon."
    return f"{where} must be {_KINDS[kind]}, not {found}", remedy
