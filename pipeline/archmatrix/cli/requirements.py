from __future__ import annotations

import argparse

from archmatrix import python_requirements
from archmatrix.cli import shared
from archmatrix.machine import detected
from archmatrix.system import console, files


def group_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="by default the detected one")
    parser.add_argument(
        "--extra",
        "--extras",
        dest="extras",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="GROUP",
        help="add a group of extras",
    )


def arguments(parser: argparse.ArgumentParser) -> None:
    group_arguments(parser)
    parser.add_argument(
        "--json", action="store_true", help="print the requirements and the whole mapping of extras"
    )


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    backend = detected.one_backend(matrix, args.backend)
    wanted = python_requirements.of(matrix, backend, args.extras)
    if args.json:
        extras = python_requirements.extras_of(matrix, backend)
        console.result(files.to_json({"requirements": wanted, "extras": extras}, indent=2))
    elif wanted:
        console.result("\n".join(wanted))
