from __future__ import annotations

import argparse

from archmatrix.builder import floors
from archmatrix.cli import shared
from archmatrix.machine.detected import named_backend
from archmatrix.model.errors import UsageError
from archmatrix.system import console


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backend")
    shared.build_arguments(parser)


def run(args: argparse.Namespace) -> str | None:
    if args.toolchain:
        raise UsageError("a floor chooses its own toolchain", "Leave out --toolchain.")
    matrix = shared.matrix_of(args)
    backend = named_backend(matrix, args.backend)
    records = floors.prove(matrix, backend, shared.options(args))
    for record in records:
        console.say(f"floor-{args.backend}: {record['message']}")
    if all(record["status"] == "proved" for record in records):
        return None
    return "the floor is not proved"
