from __future__ import annotations

import argparse
import itertools
import re

from archmatrix.cli import shared
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import BuildError, Error, UsageError
from archmatrix.model.venues import Venue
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
    args, before = parser.parse_known_args(words[:cut])
    args, after = parser.parse_known_args([word for word in words[cut:] if word != "--"], args)
    args.ids = list(itertools.takewhile(lambda word: not _FOR_PYTEST.search(word), before))
    args.pytest = [*before[len(args.ids) :], *after]
    return args


def run(args: argparse.Namespace) -> str | None:
    if args.configure_only:
        raise UsageError("--configure-only leaves nothing to test", "Give it to a build session.")
    matrix = shared.matrix_of(args)
    workspace = Workspace(matrix, shared.options(args))
    results, errors = {}, {}
    workspace.expect(builds := shared.named_builds(matrix, args.ids))
    for build in builds:
        try:
            results[build.id] = session.test(workspace, build, args.pytest, shared.build_and_report)
        except Error as error:
            errors[build.id] = error
    for name, record in results.items():
        console.say(f"{name}: {record['message']}")
    if len(errors) == 1:
        raise errors.popitem()[1]
    if errors:
        raise BuildError("\n".join(f"{name}: {error}" for name, error in errors.items()))
    return (
        Venue.NOT_RUN.words
        if all(record["status"] == Venue.NOT_RUN.value for record in results.values())
        else None
    )
