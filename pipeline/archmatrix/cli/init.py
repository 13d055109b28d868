from __future__ import annotations

import argparse
import os
from pathlib import Path

from archmatrix.init import proposal
from archmatrix.init.hooks import Hooks
from archmatrix.matrix import loader
from archmatrix.system import console, files


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hooks",
        action="store_true",
        help="also install a pre-commit hook that validates the matrix",
    )


def run(args: argparse.Namespace) -> None:
    root = Path.cwd()
    hooks = Hooks(root) if args.hooks else None
    has_matrix = next((name for name in loader.NAMES if os.path.lexists(root / name)), None)
    if has_matrix:
        console.say(f"Kept {has_matrix}")
    proposed, notes = (
        proposal.Proposal({"noxfile.py": proposal.NOXFILE}, [])
        if has_matrix
        else proposal.propose(root)
    )
    for name, text in proposed.items():
        if not os.path.lexists(root / name):
            files.write(root / name, text)
            console.say(f"Wrote {name}")
        elif name == "noxfile.py" and "archmatrix" not in files.read_text(root / name):
            console.say(f"Kept {name}. Add these lines to it:\n\n{text}")
        else:
            console.say(f"Kept {name}")
    if hooks:
        hooks.install()
    console.say(
        "\n".join(
            [
                *notes,
                "Next: `nox -l` lists the sessions, and `nox -s build-all` builds every target.",
            ]
        )
    )
