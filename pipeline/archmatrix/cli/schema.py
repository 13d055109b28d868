from __future__ import annotations

import argparse

from archmatrix.system import console, memo


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add none."""


def run(args: argparse.Namespace) -> None:
    file = memo.schema_folder() / "matrix.schema.json"
    console.result(file.read_text(encoding="utf-8").rstrip())
