"""The plan as Nox sessions. Each one runs the command of the same name, with the arguments after `--`."""

from __future__ import annotations

import argparse
import itertools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import nox

from archmatrix.cli.main import execute
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import Error
from archmatrix.plan.builds import how_to_add
from archmatrix.plan.sessions import Session, all_sessions
from archmatrix.system import process


def register(path: str | os.PathLike[str] = "matrix.yaml") -> None:
    """Call this in a noxfile. The path is relative to the noxfile, whose folder Nox makes the working directory."""
    try:
        matrix = loader.load(Path(path).absolute())
    except Error as error:
        print(error, file=sys.stderr)
        raise SystemExit(error.exit_code) from None  # Nox would print a traceback for anything else
    sessions = all_sessions(matrix)
    _explain_missing_targets(matrix, {planned.name for planned in sessions})
    for planned in sessions:
        declare = nox.session(
            name=planned.name, python=False, tags=planned.tags, default=planned.default, allow_parallel=True
        )
        declare(_function(matrix, planned))


def _explain_missing_targets(matrix: Matrix, names: set[str]) -> None:
    """Say how to get a session such as build-gfx942 that was asked for. Nox would only say that it is not found."""
    for word in sys.argv[1:]:
        kind, _, target = word.partition("-")
        if kind in ("build", "test") and word not in names and (remedy := how_to_add(matrix, target)):
            print(f"{matrix.file.name} gives no session {word}. {remedy}", file=sys.stderr)


def _function(matrix: Matrix, planned: Session) -> Callable[[nox.Session], None]:
    def function(session: nox.Session) -> None:
        _run(matrix, planned, session)

    function.__doc__ = planned.description
    return function


def _run(matrix: Matrix, planned: Session, session: nox.Session) -> None:
    fixed: dict[str, object] = {"matrix": str(matrix.file), "loaded": matrix}
    words = list(session.posargs)
    # Nox hands the same arguments to every session of a run, so a bare `nox -- -k gemm` must get past these two.
    lenient = planned.kind == "probe" or (planned.kind == "build" and _tests_follow(matrix))
    if planned.kind == "probe":
        fixed["backends"] = [planned.backend] if planned.backend else []
    elif planned.kind == "floor":
        words.insert(0, planned.backend or "")
    elif planned.kind == "test":
        words.insert(0, "--")
    if planned.build or planned.name == "build-all":
        fixed["ids"] = [planned.build.id if planned.build else "all"]
    elif lenient:
        fixed["ids"] = []
    try:
        with process.interruptible():
            skipped = execute(planned.kind, words, lenient=lenient, **fixed)
    except Error as error:
        headline, _, rest = str(error).partition("\n")
        if rest:
            print(error, file=sys.stderr)
        session.error(headline.rstrip(":"))
    if skipped:
        session.skip(skipped)


def _tests_follow(matrix: Matrix) -> bool:
    """Return whether this run of Nox may include a test session. Nox doesn't say, so its command line is read."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-s", "-e", "--sessions", "--session", nargs="*")
    parser.add_argument("-t", "--tags", nargs="*")
    asked = parser.parse_known_args(list(itertools.takewhile(lambda word: word != "--", sys.argv[1:])))[0]
    names = asked.sessions or [name for name in os.environ.get("NOXSESSION", "").split(",") if name]
    tests = [planned for planned in all_sessions(matrix) if planned.kind == "test"]
    by_name = not names or any(name.startswith("test") for name in names)
    by_tag = not asked.tags or any(set(asked.tags) & set(planned.tags) for planned in tests)
    return by_name and by_tag
