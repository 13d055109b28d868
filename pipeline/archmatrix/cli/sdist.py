from __future__ import annotations

import argparse

from archmatrix.cli import shared
from archmatrix.system import console, files
from archmatrix.wheel import backend


def arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    matrix = shared.matrix_of(args)
    if not backend.is_ours(matrix):
        console.say(
            "There is no sdist, as it would install without the kernels. "
            f"To have one, make {backend.OURS} the build backend."
        )
        return
    console.say(f"Wrote {files.shown(backend.pack_sources(matrix))}")
