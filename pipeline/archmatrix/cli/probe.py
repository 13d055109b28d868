from __future__ import annotations

import argparse
from collections import Counter

from archmatrix.cli import shared
from archmatrix.machine.detected import named_backend
from archmatrix.machine.survey import survey
from archmatrix.system import console, files


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "backends",
        nargs="*",
        metavar="BACKEND",
        help="by default the matrix's, or with none, all built in",
    )
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_or_default(args)
    found = survey(
        matrix, [named_backend(matrix, name) for name in args.backends or matrix.backends]
    )
    if args.json:
        console.say(files.to_json({"backends": found}, indent=2))
        return
    rows, notes = [], []
    for name, entry in found.items():
        counts = Counter(
            f"{device['name']} ({device['target'] or 'unknown'})" for device in entry["devices"]
        )
        devices = ", ".join(
            f"{count} x {device}" if count > 1 else device for device, count in counts.items()
        )
        absent = "none; a build fetches one" if matrix.backends[name].toolchain.recipes else "none"
        toolchain = (
            f"{entry['toolchain']['version'] or 'found'} at {entry['toolchain']['compiler']}"
            if entry["toolchain"]
            else absent
        )
        rows.append([name, devices or "none", entry["driver"] or "", toolchain])
        notes += [f"{name}: {problem}" for problem in entry["problems"]]
    console.say(
        "\n".join([console.table(["backend", "devices", "driver", "toolchain"], rows), *notes])
    )
