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
    if not matrix.python_packages:
        remedy = "List them under 'python_packages'."
        raise UsageError("the matrix names no Python packages", remedy)
    if args.id:
        build = builds.find(matrix, args.id)
    else:
        backend = detected.one_backend(matrix)
        build = detected.detected_builds(matrix, backend)[0]
    options = dataclasses.replace(shared.options(args), configure_only=False)
    workspace = Workspace(matrix, options)
    (outcome,) = shared.build_and_report(workspace, [build], refresh=False)
    for name in matrix.python_packages:
        develop.install(workspace, outcome.build, name)
