from __future__ import annotations

import argparse

from archmatrix.matrix import loader
from archmatrix.plan.sessions import all_sessions
from archmatrix.system import console, files


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    sessions = all_sessions(loader.load(args.matrix))
    if args.json:
        described = [session.as_json() for session in sessions]
        console.result(files.to_json({"sessions": described}, indent=2))
    else:
        rows = [[session.name, session.description] for session in sessions]
        console.say(console.table(["session", "does"], rows))
