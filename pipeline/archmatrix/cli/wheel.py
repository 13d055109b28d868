from __future__ import annotations

import argparse

from archmatrix.cli import shared
from archmatrix.engine.workspace import Workspace
from archmatrix.model.errors import UsageError
from archmatrix.wheel import pack, summary


def arguments(parser: argparse.ArgumentParser) -> None:
    shared.build_arguments(parser)


def packed(args: argparse.Namespace) -> tuple[Workspace, list[pack.Wheel]]:
    if args.configure_only:
        raise UsageError("--configure-only leaves nothing to pack", "Give it to a build session.")
    asked = Workspace(shared.matrix_of(args), shared.options(args))
    workspace, wheels = pack.pack_all(asked, shared.build_and_report)
    for wheel in wheels:
        summary.show(wheel)
    return workspace, wheels


def run(args: argparse.Namespace) -> None:
    packed(args)
