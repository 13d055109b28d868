"""Finds the command and turns errors into exit codes.

Each command is a module with `arguments` and `run`, and with `parse` if it needs its own.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from archmatrix import __version__
from archmatrix.model.errors import Error, MatrixError, explaining_os_errors
from archmatrix.system import console, garbage, supervision

COMMANDS = {
    "init": "Write a first matrix.yaml and noxfile for this folder.",
    "validate": "Check a matrix, and that its sources exist.",
    "plan": "List the sessions of a matrix.",
    "probe": "Show this machine's devices and toolchains.",
    "build": "Build and audit targets; by default the detected ones.",
    "test": "Test targets, building them first where needed. Other arguments go to pytest.",
    "floor": "Build a backend's targets with the oldest toolkit allowed.",
    "develop": "Install the project's Python packages, editable.",
    "wheel": "Pack the Python package, its builds and their loader into dist/.",
    "sdist": "Pack the sources into dist/, if installing them builds the kernels.",
    "test-wheel": (
        "Pack the wheel, install it in a new environment, and test it. "
        "Other arguments go to pytest."
    ),
    "hub": "Write dist/hub, the folder that Hugging Face's kernels package loads.",
    "inspect": "Read the targets and device functions of a binary.",
    "requirements": "Print the Python requirements for a backend.",
    "check": (
        "Compare installed packages and toolchains with the matrix, or artifacts with this machine."
    ),
    "toolchain": "List, install and remove fetched toolchains.",
    "cache": "Show the user cache, and free what is unused.",
    "schema": "Print the JSON Schema of matrix.yaml, for an editor.",
    "lock": (
        "Write matrix.lock: the exact packages of every toolchain and library "
        "that the matrix needs."
    ),
    "ci": "Print CI jobs, or a whole workflow.",
    "report": "Merge results into Markdown, JSON, JUnit and a page.",
}


def execute(
    command: str, words: Sequence[str], *, lenient: bool = False, **fixed: object
) -> str | None:
    """Run a command, for the command line or a session.

    `lenient` passes over arguments that the command doesn't know, and `fixed` overrides parsed
    ones. Returns the reason where nothing failed but the command could not do its work.
    """
    module = import_module("archmatrix.cli." + command.replace("-", "_"))
    parser = argparse.ArgumentParser(
        f"archmatrix {command}", description=COMMANDS[command], allow_abbrev=False
    )
    if command not in ("init", "inspect", "schema", "cache"):
        parser.add_argument(
            "--matrix",
            default="matrix.yaml",
            metavar="FILE",
            help="the matrix (default: matrix.yaml or .yml, here or above)",
        )
    module.arguments(parser)
    if lenient:
        args, others = parser.parse_known_args(words)
        if others and command != "probe":
            passed_over = " ".join(others)
            console.notice(f"note: {passed_over} is left to the test sessions")
    elif hasattr(module, "parse"):
        args = module.parse(parser, words)
    else:
        args = parser.parse_args(words)
    vars(args).update(fixed)
    try:
        with explaining_os_errors():
            skipped: str | None = module.run(args)
            return skipped
    finally:
        console.restore_terminal()


def main(argv: Sequence[str] | None = None) -> int:
    garbage.collect_seldom()
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with supervision.interruptible():
            chosen = _command_parser().parse_args(words[:1] or ["--help"])
            execute(chosen.command, words[1:])
    except MatrixError as error:  # its lines start with FILE:LINE:COLUMN
        console.notice(str(error))
        return error.exit_code
    except Error as error:
        console.notice(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        console.notice("interrupted")
        return 130
    except BrokenPipeError:
        # Python flushes stdout as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _command_parser() -> argparse.ArgumentParser:
    """Return the parser of the first word alone, so that only one command's module is imported."""
    listing = [f"  {name:<14}{about}" for name, about in COMMANDS.items()]
    parser = argparse.ArgumentParser(
        "archmatrix",
        epilog="\n".join(["commands:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"archmatrix {__version__}")
    parser.add_argument(
        "command", choices=COMMANDS, metavar="COMMAND", help="see below; each takes --help"
    )
    return parser
