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
    existing = loader.find_in(root)
    if existing:
        console.say(f"Kept {existing.name}")
        proposed = proposal.Proposal(files={"noxfile.py": proposal.NOXFILE}, notes=[])
    else:
        proposed = proposal.propose(root)

    for name, text in proposed.files.items():
        _write_unless_present(root, name, text)
    if proposed.pyproject:
        files.write(root / "pyproject.toml", proposed.pyproject)
        console.say("Added the package's metadata from setup.py to pyproject.toml")
    if hooks:
        hooks.install()
    next_step = "Next: `nox -l` lists the sessions, and `nox -s build-all` builds every target."
    console.say("\n".join([*proposed.notes, next_step]))


def _write_unless_present(root: Path, name: str, text: str) -> None:
    path = root / name
    if not os.path.lexists(path):
        files.write(path, text)
        console.say(f"Wrote {name}")
    elif name == "noxfile.py" and "archmatrix" not in files.read_text(path):
        console.say(f"Kept {name}. Add these lines to it:\n\n{text}")
    else:
        console.say(f"Kept {name}")
