from __future__ import annotations

import argparse
import functools

from archmatrix.cli import shared
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import UsageError
from archmatrix.wheel import pack, summary


def arguments(parser: argparse.ArgumentParser) -> None:
    shared.build_arguments(parser)


def packed(args: argparse.Namespace) -> tuple[Workspace, list[pack.Wheel]]:
    if args.configure_only:
        raise UsageError("--configure-only leaves nothing to pack", "Give it to a build session.")
    workspace = Workspace(shared.matrix_of(args), shared.options(args))
    wheels = pack.pack_all(workspace, functools.partial(shared.build_and_report, workspace))
    for wheel in wheels:
        summary.show(wheel)
    return workspace, wheels


def run(args: argparse.Namespace) -> None:
    packed(args)
