"""Workflows are built as data and then dumped, so no text can change their structure."""

from __future__ import annotations

from typing import Any

import yaml

Node = dict[str, Any]
"""A mapping in a workflow. Its keys are written in their order."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = None
    if "\n" in text:
        style = "|"
    elif text[:1].isdigit():
        # PyYAML quotes what YAML 1.1 would take for a number. The services also read 1e3 and 0o7
        # as numbers.
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(tuple, yaml.SafeDumper.represent_list)


def dump(data: Node, command: str) -> str:
    """Return a workflow as YAML, under a comment with the command that made it."""
    heading = f"Generated. To change it, run this again:\n{command}"
    comment = "".join(f"# {line}\n" for line in heading.splitlines())
    return comment + yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1 << 20)
