from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterable

from archmatrix.cli import shared
from archmatrix.machine.detected import named_backend
from archmatrix.machine.survey import survey
from archmatrix.model.data import Data
from archmatrix.model.spec import Backend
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
    names = args.backends or matrix.backends
    found = survey(matrix, [named_backend(matrix, name) for name in names])
    if args.json:
        console.say(files.to_json({"backends": found}, indent=2))
        return

    rows = []
    notes = []
    for name, entry in found.items():
        devices = _describe_devices(entry["devices"])
        toolchain = _describe_toolchain(matrix.backends[name], entry["toolchain"])
        rows.append([name, devices, entry["driver"] or "", toolchain])
        notes += [f"{name}: {problem}" for problem in entry["problems"]]
    table = console.table(["backend", "devices", "driver", "toolchain"], rows)
    console.say("\n".join([table, *notes]))


def _describe_devices(devices: Iterable[Data]) -> str:
    counts: Counter[str] = Counter()
    for device in devices:
        target = device["target"] or "unknown"
        counts[f"{device['name']} ({target})"] += 1
    kinds = [f"{count} x {kind}" if count > 1 else kind for kind, count in counts.items()]
    return ", ".join(kinds) or "none"


def _describe_toolchain(backend: Backend, toolchain: Data | None) -> str:
    if toolchain:
        version = toolchain["version"] or "found"
        return f"{version} at {toolchain['compiler']}"
    if backend.toolchain.recipes:
        return "none; a build fetches one"
    return "none"
