from __future__ import annotations

import argparse
import os

from archmatrix.cli import shared, wheel
from archmatrix.model.venues import Venue, why_skipped
from archmatrix.system import console
from archmatrix.testing.locations import known as locations
from archmatrix.wheel import testing


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [--] [pytest's arguments]"
    shared.build_arguments(parser)


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    args, others = parser.parse_known_args([word for word in words if word != "--"])
    args.pytest = others
    return args


def run(args: argparse.Namespace) -> str | None:
    workspace, wheels = wheel.packed(args)
    machine = os.uname().machine
    for each in wheels:
        if each.machine == machine:
            return why_skipped(testing.test(workspace, each, args.pytest))
    console.say(locations.nowhere(f"no wheel is for {machine}").about)
    return Venue.NOT_RUN.words
