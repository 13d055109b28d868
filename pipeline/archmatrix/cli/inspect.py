from __future__ import annotations

import argparse
from pathlib import Path

from archmatrix.audit.read import inspect
from archmatrix.system import console, files

_COLUMNS = ("target", "registers", "spills", "shared_bytes", "name")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a library, an executable, an object or an archive")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    found = inspect(args.file)
    if args.json:
        console.say(files.to_json(found, indent=2))
        return
    console.say(f"targets: {', '.join(found['targets']) or 'none that can be read'}")
    if rows := [
        ["-" if function[key] is None else str(function[key]) for key in _COLUMNS]
        for function in found["functions"]
    ]:
        console.say(console.table(_COLUMNS, rows))
    for reason in found["unverified"]:
        console.say(f"unverified: {reason}")
