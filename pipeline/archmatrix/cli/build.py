from __future__ import annotations

import argparse

from archmatrix.cli import shared
from archmatrix.engine.options import Shard
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import UsageError


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ids",
        nargs="*",
        metavar="ID",
        help="builds or targets, listed in the matrix or not, or `all`",
    )
    parser.add_argument(
        "--shard",
        type=_shard,
        metavar="K/N",
        help="compile only the Kth of N shares of the sources, into the compiler cache",
    )
    shared.build_arguments(parser)


def _shard(text: str) -> Shard:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a share from 1/N to N/N, such as 2/4")
    return Shard(int(number), int(count))


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    return parser.parse_intermixed_args(words)


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    builds = shared.named_builds(matrix, args.ids)
    if not builds:
        raise UsageError("the matrix lists no targets", "Add some under a backend's 'targets'.")
    if args.shard:
        if args.configure_only:
            raise UsageError("--shard compiles, and --configure-only does not", "Give only one.")
        args.configure_only = True
    shared.build_and_report(Workspace(matrix, shared.options(args)), builds)
