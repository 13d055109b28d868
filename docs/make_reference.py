"""Write matrix-reference.md from schema/matrix.schema.json. Run it after changing the schema."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

PAGE = Path(__file__).with_name("matrix-reference.md")
SCHEMA = PAGE.resolve().parents[1] / "schema/matrix.schema.json"

_HEAD = """\
<!-- Written by docs/make_reference.py. Edit schema/matrix.schema.json, then run that script. -->

# matrix.yaml reference

Every key of a matrix. [The guide](matrix.md) explains how they work together.
Keys in **bold** are required. A value is text unless its type is given, and a list or map holds
text unless it says otherwise. One value may stand wherever a list is expected.
"""
_SCALARS = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "true or false",
}
# Other sections repeat all the keys of these, so they link to them instead.
_SHARED_SECTIONS = ("settings", "unit", "shared_floors")


def _settings(root: Schema) -> Schema:
    """Return the keys that every layer takes. The schema repeats them and has no name for them."""
    in_profile = root["$defs"]["profile"]["properties"]
    shared = {key: part for key, part in root["properties"].items() if in_profile.get(key) == part}
    return {
        "description": "Keys that [each layer](matrix.md#layers) of a matrix may have.",
        "properties": shared,
    }


def _referred_name(part: Schema) -> str:
    """Return the name of the definition that `part` refers to, or "" if there is none."""
    reference: str = part.get("$ref", "")
    return reference.removeprefix("#/$defs/")


def _scalar_type(part: Schema) -> str | None:
    if "title" in part:
        return str(part["title"])
    if part.get("x-grammar") == "range":
        return "version or range"
    # Where several types are accepted, the first is the one that users are meant to write.
    main_type = part["type"]
    if isinstance(main_type, list):
        main_type = main_type[0]
    return _SCALARS.get(main_type)


def _container_type(container: str, item_type: str) -> str:
    if item_type == "text":
        return container
    if item_type == "list":
        return f"{container} of lists"
    return f"{container} of {item_type}"


class _Reference:
    """Writes the top level, then a section for each definition that a section links to."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._definitions: Schema = {**root["$defs"], "settings": _settings(root)}
        self._linked = ["settings"]

    def render(self) -> str:
        sections = [_HEAD, self._section("Top level", self._root)]
        for name in self._linked:  # grows as the sections link to others
            sections.append(self._section(name, self._definitions[name]))
        return "\n".join(sections)

    def _link(self, name: str) -> str:
        if name not in self._linked:
            self._linked.append(name)
        return f"[{name}](#{name})"

    def _section(self, title: str, definition: Schema) -> str:
        introduction = definition["description"]
        own_keys = dict(definition["properties"])
        for name in _SHARED_SECTIONS:
            shared_keys = self._definitions[name]["properties"]
            if name != title and shared_keys.items() <= own_keys.items():
                introduction += f" It also takes the keys of {self._link(name)}."
                for key in shared_keys:
                    del own_keys[key]

        lines = [f"## {title}", "", introduction, ""]
        required = definition.get("required", [])
        for key, part in own_keys.items():
            lines.append(self._entry(key, part, is_required=key in required))
        return "\n".join(lines) + "\n"

    def _entry(self, key: str, part: Schema, *, is_required: bool) -> str:
        label = f"`{key}`"
        if is_required:
            label = f"**{label}**"
        value_type = self._type(part)
        if value_type != "text":
            label += f" ({value_type})"
        return f"- {label}: {part['description']}"

    def _type(self, part: Schema) -> str:
        """Return a value's type in words. A map with fixed keys is a link to its section."""
        name = _referred_name(part)
        if name:
            definition = self._definitions[name]
            if "properties" in definition:
                return self._link(name)
            merged = definition | part
            del merged["$ref"]
            return self._type(merged)
        if "enum" in part:
            return ", ".join(f"`{choice}`" for choice in part["enum"])

        forms = []
        scalar = _scalar_type(part)
        if scalar:
            forms.append(scalar)
        if "items" in part:
            forms.append(_container_type("list", self._type(part["items"])))
        if "additionalProperties" in part:
            forms.append(_container_type("map", self._type(part["additionalProperties"])))
        return " or ".join(forms)


def render() -> str:
    return _Reference(json.loads(SCHEMA.read_text(encoding="utf-8"))).render()


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
