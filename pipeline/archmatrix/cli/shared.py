"""The arguments and steps that several commands share."""

from __future__ import annotations

import argparse
import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from archmatrix.builder import summary
from archmatrix.builder.parallel import build_all
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Outcome, Workspace
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model import switches
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.system import expiry, secrets

_DEFINE = re.compile(r"(?P<name>[A-Za-z_][\w./+-]*(?::[A-Z]+)?)=(?P<value>.*)", re.S | re.A)


def _define(text: str) -> tuple[str, str]:
    found = _DEFINE.fullmatch(text)
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return found["name"], found["value"]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 up")
    return int(text)


def build_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_mutually_exclusive_group()
    parser.add_argument("--clean", action="store_true", help="empty the build tree first")
    steps.add_argument(
        "--configure-only", action="store_true", help="stop after writing compile_commands.json"
    )
    steps.add_argument(
        "--no-configure", action="store_true", help="use the tree as it was last configured"
    )
    parser.add_argument(
        "--build-dir",
        type=Path,
        metavar="DIR",
        help="the build tree; for several builds, the folder of their trees",
    )
    parser.add_argument(
        "--build-type",
        default="",
        metavar="TYPE",
        help="Debug, Release, RelWithDebInfo or MinSizeRel",
    )
    parser.add_argument(
        "-D",
        dest="defines",
        type=_define,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a CMake variable",
    )
    parser.add_argument(
        "--jobs", "-j", type=_count, metavar="N", help="compiles at once, over all builds"
    )
    parser.add_argument(
        "--toolchain", default="", metavar="PATH", help="use this compiler or toolkit folder"
    )
    parser.add_argument("--verbose", action="store_true", help="show every command and its output")
    parser.add_argument(
        "--no-refresh", action="store_true", help="leave editable Python packages as they are"
    )


def options(args: argparse.Namespace) -> Options:
    names = [field.name for field in dataclasses.fields(Options)]
    given = {name: getattr(args, name) for name in names if hasattr(args, name)}
    given["defines"] = dict(args.defines)
    secrets.learn(given["defines"])
    if os.path.exists(args.toolchain):
        given["toolchain"] = os.path.abspath(args.toolchain)
    if args.build_dir:
        given["build_dir"] = args.build_dir.absolute()
    return Options(**given)


def matrix_of(args: argparse.Namespace) -> Matrix:
    """Return the matrix that the arguments name, or the one that the session was made from."""
    return getattr(args, "loaded", None) or loader.load(args.matrix)


def matrix_or_default(args: argparse.Namespace) -> Matrix:
    """Return the matrix, or the built-in backends where none is named and none is found."""
    if args.matrix == loader.NAMES[0] and not loader.find():
        return loader.default()
    return matrix_of(args)


def named_builds(matrix: Matrix, names: list[str]) -> list[Build]:
    """Return the builds that these names stand for.

    No name stands for the detected targets, and `all` for every build without a profile.
    """
    if not names:
        from archmatrix.machine.detected import detected_builds  # with all the probes

        return detected_builds(matrix)
    found = []
    if "all" in names:
        found += [build for build in builds.all_builds(matrix) if not build.profile]
    found += [builds.find(matrix, name) for name in names if name != "all"]
    by_id = {build.id: build for build in found}
    return list(by_id.values())


def build_and_report(
    workspace: Workspace, chosen: Sequence[Build], *, refresh: bool = True
) -> list[Outcome]:
    """Build, refresh the editable packages and show the summary. Raises if any build failed."""
    days = switches.cache_days()
    outcomes = build_all(workspace, chosen)
    built = [outcome.build for outcome in outcomes if outcome.manifest]
    if refresh and built and workspace.matrix.python_packages and not workspace.options.no_refresh:
        from archmatrix import develop  # with uv and the binary readers, which a no-op does without

        develop.refresh(workspace, built)
    summary.show(workspace.layout, outcomes)
    summary.raise_failures(outcomes)
    expiry.prune_daily(days)
    return outcomes
