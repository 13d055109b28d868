"""Writes matrix-reference.md from the schema. Run it after changing schema/matrix.schema.json."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

PAGE = Path(__file__).with_name("matrix-reference.md")
SCHEMA = PAGE.resolve().parents[1] / "schema/matrix.schema.json"

_HEAD = """\
<!-- Written by docs/make_reference.py from schema/matrix.schema.json. Edit the schema, then run that script. -->

# matrix.yaml reference

Every key of a matrix. [The guide](matrix.md) explains how they work together.
One value may stand wherever a list is expected. Keys in **bold** are required.
"""
_SCALARS = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "true or false",
}


def _kind(part: Schema, definitions: Schema, linked: list[str]) -> str:
    """A type in words. Each map with fixed keys becomes a link, and is added to `linked`."""
    if name := part.get("$ref", "").rpartition("/")[2]:
        if "properties" not in definitions[name]:
            return _kind(definitions[name] | _own(part), definitions, linked)
        if name not in linked:
            linked.append(name)
        return f"[{name}](#{name})"
    if "enum" in part:
        return ", ".join(f"`{choice}`" for choice in part["enum"])
    first = part["type"] if isinstance(part["type"], str) else part["type"][0]
    forms = [
        part.get("title")
        or {"range": "version or range"}.get(part.get("x-grammar", ""))
        or _SCALARS.get(first)
    ]
    for keyword, words in (("items", "list of"), ("additionalProperties", "map of")):
        if keyword in part:
            forms.append(f"{words} {_kind(part[keyword], definitions, linked)}")
    return ", or ".join(filter(None, forms))


def _own(part: Schema) -> Schema:
    return {keyword: value for keyword, value in part.items() if keyword != "$ref"}


def _section(title: str, part: Schema, definitions: Schema, linked: list[str]) -> Iterator[str]:
    yield f"\n## {title}\n\n{part['description']}\n\n| Key | Value | Meaning |\n|---|---|---|\n"
    for name, inner in part["properties"].items():
        key = f"**`{name}`**" if name in part.get("required", ()) else f"`{name}`"
        cells = (key, _kind(inner, definitions, linked), inner["description"])
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def render() -> str:
    root = json.loads(SCHEMA.read_text(encoding="utf-8"))
    definitions = root["$defs"]
    linked: list[str] = []
    parts = [_HEAD, *_section("Top level", root, definitions, linked)]
    for name in linked:  # grows as the sections link to others
        parts += _section(name, definitions[name], definitions, linked)
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
