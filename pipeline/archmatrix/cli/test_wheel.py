from __future__ import annotations

import argparse
import os

from archmatrix.cli import shared, wheel
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.model.venues import Venue, why_skipped
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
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
    chosen: list[tuple[Wheel, Build | None]] = []
    for text in args.only:
        chosen += _carrying(workspace.matrix, wheels, builds.find(workspace.matrix, text))
    machine = os.uname().machine
    venues = []
    for each, only in chosen or [(each, None) for each in wheels]:
        if each.share.machine == machine:
            venues += testing.test(workspace, each, only, args.pytest)
    if not venues:
        console.say(locations.nowhere(f"no wheel is for {machine}").about)
        return Venue.NOT_RUN.words
    return why_skipped(venues)


def _carrying(matrix: Matrix, wheels: list[Wheel], wanted: Build) -> list[tuple[Wheel, Build]]:
    """Return each wheel that has the build, or one that stands for it under every Python."""
    for_any_python = builds.with_versions(matrix, wanted, python=None).id
    found = []
    for each in wheels:
        for member in each.share.members:
            suits_all = manifests.suits_any_python(member.manifest)
            is_alike = builds.with_versions(matrix, member.build, python=None).id == for_any_python
            if member.build.id == wanted.id or (suits_all and is_alike):
                found.append((each, member.build))
    if not found:
        raise UsageError(f"no wheel carries {wanted.id}", "See wheel.builds.")
    return found
