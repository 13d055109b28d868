"""Writes sections of a matrix that were worked out as data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import yaml

_SHORTEST_SHARED_LIST = 4


def without_empty(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    cleaned = {key: without_empty(each) for key, each in value.items()}
    return {key: each for key, each in cleaned.items() if each}


class _Dumper(yaml.SafeDumper):
    """Writes a long list once, and refers to it wherever else it stands."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._lists: dict[tuple[str, ...], list[str]] = {}

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, list) and all(isinstance(each, str) for each in data):
            is_long = len(data) >= _SHORTEST_SHARED_LIST
            data = self._lists.setdefault(tuple(data), data) if is_long else list(data)
        return super().represent_data(data)

    def generate_anchor(self, node: yaml.Node) -> str:
        self.last_anchor_id += 1
        return f"same{self.last_anchor_id}"

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def lines(sections: dict[str, Any], remarks: Mapping[str, str]) -> list[str]:
    """Return the sections that are not empty, each with its remark as a comment."""
    data = {key: value for key, value in sections.items() if value}
    options: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "width": 88}
    written = []
    for line in yaml.dump(data, Dumper=_Dumper, allow_unicode=True, **options).splitlines():
        key, _, value = line.partition(":")
        written.append(f"\n{key}:{value}  # {remarks[key]}" if key in remarks else line)
    return written
