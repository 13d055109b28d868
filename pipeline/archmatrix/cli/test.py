from __future__ import annotations

import argparse
import re

from archmatrix.cli import shared
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import BuildError, Error, UsageError
from archmatrix.model.venues import Venue, why_skipped
from archmatrix.system import console
from archmatrix.testing import session

_FOR_PYTEST = re.compile(r"^-|\.py($|::)|/$")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [ID ...] [options] [--] [pytest's arguments]"
    shared.build_arguments(parser)


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Parse the command line.

    Ids come before pytest's arguments and before any `--`. Our own options may stand anywhere.
    """
    cut = words.index("--") if "--" in words else len(words)
    tail = [word for word in words[cut:] if word != "--"]
    args, before = parser.parse_known_args(words[:cut])
    args, after = parser.parse_known_args(tail, args)

    args.ids = []
    while before and not _FOR_PYTEST.search(before[0]):
        args.ids.append(before.pop(0))
    args.pytest = before + after
    return args


def run(args: argparse.Namespace) -> str | None:
    if args.configure_only:
        raise UsageError("--configure-only leaves nothing to test", "Give it to a build session.")
    matrix = shared.matrix_of(args)
    workspace = Workspace(matrix, shared.options(args))
    builds = shared.named_builds(matrix, args.ids)
    workspace.expect(builds)

    results = {}
    errors = {}
    for build in builds:
        try:
            results[build.id] = session.test(workspace, build, args.pytest, shared.build_and_report)
        except Error as error:
            errors[build.id] = error
    for name, record in results.items():
        console.say(f"{name}: {record['message']}")

    if len(errors) == 1:
        (only,) = errors.values()
        raise only
    if errors:
        raise BuildError("\n".join(f"{name}: {error}" for name, error in errors.items()))
    return why_skipped([Venue(record["status"]) for record in results.values()])
