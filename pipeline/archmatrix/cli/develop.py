from __future__ import annotations

import argparse
import dataclasses

from archmatrix import develop
from archmatrix.cli import shared
from archmatrix.engine.workspace import Workspace
from archmatrix.machine import detected
from archmatrix.model.errors import UsageError
from archmatrix.plan import builds


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", help="the build to install against; by default the detected one"
    )
    shared.build_arguments(parser)


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    if not (packages := matrix.python_packages):
        raise UsageError(
            "the matrix names no Python packages", "List them under 'python_packages'."
        )
    if args.id:
        build = builds.find(matrix, args.id)
    else:
        build = detected.detected_builds(matrix, detected.one_backend(matrix))[0]
    workspace = Workspace(matrix, dataclasses.replace(shared.options(args), configure_only=False))
    (outcome,) = shared.build_and_report(workspace, [build], refresh=False)
    for name in packages:
        develop.install(workspace, outcome.build, name)
