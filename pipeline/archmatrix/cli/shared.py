"""Arguments that several commands take."""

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
from archmatrix.machine.detected import detected_builds
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.system import secrets


def _define(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([A-Za-z_][\w./+-]*(?::[A-Z]+)?)=(.*)", text, re.S | re.A)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return found[1], found[2]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 up")
    return int(text)


def build_arguments(parser: argparse.ArgumentParser) -> None:
    add, step = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--clean", action="store_true", help="empty the build tree first")
    step("--configure-only", action="store_true", help="stop after writing compile_commands.json")
    step("--no-configure", action="store_true", help="use the tree as it was last configured")
    add(
        "--build-dir",
        type=Path,
        metavar="DIR",
        help="the build tree; for several builds, the folder of their trees",
    )
    add(
        "--build-type",
        default="",
        metavar="TYPE",
        help="Debug, Release, RelWithDebInfo or MinSizeRel",
    )
    add(
        "-D",
        dest="defines",
        type=_define,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a CMake variable",
    )
    add("--jobs", "-j", type=_count, metavar="N", help="compiles at once, over all builds")
    add("--toolchain", default="", metavar="PATH", help="use this compiler or toolkit folder")
    add("--verbose", action="store_true", help="show every command and its output")
    add("--no-refresh", action="store_true", help="leave editable Python packages as they are")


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
    return (
        loader.default()
        if args.matrix == loader.NAMES[0] and not loader.find()
        else matrix_of(args)
    )


def named_builds(matrix: Matrix, names: list[str]) -> list[Build]:
    """Return the builds that these names stand for.

    No name stands for the detected targets, and `all` for every build without a profile.
    """
    if not names:
        return detected_builds(matrix)
    everything = (
        [build for build in builds.all_builds(matrix) if not build.profile]
        if "all" in names
        else []
    )
    found = [*everything, *(builds.find(matrix, name) for name in names if name != "all")]
    return list({build.id: build for build in found}.values())


def build_and_report(
    workspace: Workspace, chosen: Sequence[Build], *, refresh: bool = True
) -> list[Outcome]:
    """Build, refresh the editable packages and show the summary. Raises if any build failed."""
    outcomes = build_all(workspace, chosen)
    built = [outcome.build for outcome in outcomes if outcome.manifest]
    if refresh and built and workspace.matrix.python_packages and not workspace.options.no_refresh:
        from archmatrix import develop  # with uv and the binary readers, which a no-op does without

        develop.refresh(workspace, built)
    summary.show(workspace.layout, outcomes)
    summary.raise_failures(outcomes)
    return outcomes
