from __future__ import annotations

import argparse
import os

from archmatrix.cli import shared, wheel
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
    own = next((each for each in wheels if each.machine == os.uname().machine), None)
    if not own:
        console.say(locations.nowhere(f"no wheel is for {os.uname().machine}").about)
    return None if own and testing.test(workspace, own, args.pytest) else "built, not run"
