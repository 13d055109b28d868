from __future__ import annotations

import argparse
import os

from archmatrix.cli import shared, wheel
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import UsageError
from archmatrix.model.venues import Venue, why_skipped
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.system import console
from archmatrix.testing.locations import known as locations
from archmatrix.wheel import pack, testing
from archmatrix.wheel.pack import Wheel


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [--] [pytest's arguments]"
    parser.add_argument(
        "--packed", action="store_true", help="test the wheels that dist/ holds, and pack none"
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="ID",
        help="test the wheels that carry this build, on its backend (repeatable)",
    )
    shared.build_arguments(parser)


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    args, others = parser.parse_known_args([word for word in words if word != "--"])
    args.pytest = others
    return args


def run(args: argparse.Namespace) -> str | None:
    if args.packed:
        workspace = Workspace(shared.matrix_of(args), shared.options(args))
        wheels = pack.already_packed(workspace)
    else:
        workspace, wheels = wheel.packed(args)
    named: list[Build | None] = [builds.find(workspace.matrix, text) for text in args.only]
    machine = os.uname().machine
    venues = []
    for only in named or [None]:
        for each in _carrying(wheels, only) if only else wheels:
            if each.share.machine == machine:
                venues += testing.test(workspace, each, only, args.pytest)
    if not venues:
        console.say(locations.nowhere(f"no wheel is for {machine}").about)
        return Venue.NOT_RUN.words
    return why_skipped(venues)


def _carrying(wheels: list[Wheel], build: Build) -> list[Wheel]:
    found = []
    for each in wheels:
        if any(member.build.id == build.id for member in each.share.members):
            found.append(each)
    if not found:
        raise UsageError(f"no wheel carries {build.id}", "See wheel.builds.")
    return found
