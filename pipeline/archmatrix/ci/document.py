"""Workflows are built as data and then dumped, so no text can change their structure."""

from __future__ import annotations

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # PyYAML quotes what YAML 1.1 would take for a number. The services also read 1e3 and 0o7 as numbers.
    style = "|" if "\n" in text else "'" if text[:1].isdigit() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(tuple, yaml.SafeDumper.represent_list)


def dump(data: dict[str, Any], command: str) -> str:
    comment = "".join(
        f"# {line}\n"
        for line in f"Generated. To change it, run this again:\n{command}".splitlines()
    )
    return comment + yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=1 << 20)
