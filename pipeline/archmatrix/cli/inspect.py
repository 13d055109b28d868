from __future__ import annotations

import argparse
from pathlib import Path

from archmatrix.audit.read import inspect
from archmatrix.system import console, files

_COLUMNS = (
    "target",
    "registers",
    "spills",
    "shared_bytes",
    "dynamic_shared",
    "stack_bytes",
    "max_threads",
    "name",
)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a library, an executable, an object or an archive")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    found = inspect(args.file)
    if args.json:
        console.say(files.to_json(found, indent=2))
        return
    targets = ", ".join(found["targets"]) or "none that can be read"
    console.say(f"targets: {targets}")
    need = found["driver_need"]
    if need:
        console.say(f"needs driver {need['driver']} or later: {need['reason']}")
    rows = []
    for function in found["functions"]:
        rows.append([_cell(function[key]) for key in _COLUMNS])
    if rows:
        console.say(console.table(_COLUMNS, rows))
    for reason in found["unverified"]:
        console.say(f"unverified: {reason}")


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)
