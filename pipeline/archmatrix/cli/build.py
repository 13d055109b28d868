from __future__ import annotations

import argparse

from archmatrix.cli import shared
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import UsageError


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ids",
        nargs="*",
        metavar="ID",
        help="builds or targets, listed in the matrix or not, or `all`",
    )
    shared.build_arguments(parser)


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    return parser.parse_intermixed_args(words)


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    builds = shared.named_builds(matrix, args.ids)
    if not builds:
        raise UsageError("the matrix lists no targets", "Add some under a backend's 'targets'.")
    shared.build_and_report(Workspace(matrix, shared.options(args)), builds)
