from __future__ import annotations

import argparse

from archmatrix.matrix import loader
from archmatrix.model.errors import MatrixError
from archmatrix.plan import impossible
from archmatrix.plan.builds import all_builds
from archmatrix.system import console


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="matrices to check, in place of --matrix"
    )


def run(args: argparse.Namespace) -> None:
    faults = []
    for file in args.files or [args.matrix]:
        try:
            matrix = loader.load(file, check_files=True)
            impossible_builds = impossible.faults(matrix)
            if impossible_builds:
                raise MatrixError("\n".join(f"{file}: {each}" for each in impossible_builds))
            builds = len(all_builds(matrix))
            console.say(f"{file} is valid. Builds: {builds}. Kernels: {len(matrix.kernels)}.")
        except MatrixError as error:
            faults.append(str(error))
    if faults:
        raise MatrixError("\n".join(faults))
