"""The plan as Nox sessions.

Each one runs the command of the same name, with the arguments after `--`.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable

import nox
import nox.registry

from archmatrix.cli.main import execute
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import Error
from archmatrix.plan.builds import how_to_add
from archmatrix.plan.sessions import Session, all_sessions
from archmatrix.system import console, garbage, secrets, supervision


def register(path: str | os.PathLike[str] = "matrix.yaml", *, prefix: str = "") -> None:
    """Add the matrix's sessions to a noxfile, each with `prefix` before its name.

    The path is relative to the noxfile, whose folder Nox makes the working directory. A session
    that the noxfile already has keeps its name.
    """
    garbage.collect_seldom()
    try:
        matrix = loader.load(path)
    except Error as error:
        console.notice(str(error))
        raise SystemExit(error.exit_code) from None  # Nox would print a traceback for anything else
    sessions = {prefix + planned.name: planned for planned in all_sessions(matrix)}
    _explain_missing_targets(matrix, prefix, sessions)
    taken = [name for name in nox.registry.get() if name in sessions]
    if taken:
        names = ", ".join(taken)
        print(
            f"note: the noxfile has its own {names}, so archmatrix adds none of that name. "
            'To have both, call `archmatrix.register(prefix="kernels-")`.',
            file=sys.stderr,
        )
    for name, planned in sessions.items():
        if name not in taken:
            declare = nox.session(
                name=name,
                python=False,
                tags=planned.tags,
                default=planned.default,
                allow_parallel=True,
            )
            declare(_function(matrix, planned, sessions))


def _explain_missing_targets(matrix: Matrix, prefix: str, sessions: dict[str, Session]) -> None:
    """Say how to get a session such as build-gfx942 that was asked for.

    Nox would only say that it is not found.
    """
    for word in sys.argv[1:]:
        kind, _, target = word.removeprefix(prefix).partition("-")
        if kind not in ("build", "test") or word in sessions:
            continue
        remedy = how_to_add(matrix, target)
        if remedy:
            print(f"{matrix.file.name} gives no session {word}. {remedy}", file=sys.stderr)


def _function(
    matrix: Matrix, planned: Session, sessions: dict[str, Session]
) -> Callable[[nox.Session], None]:
    def function(session: nox.Session) -> None:
        _run(matrix, planned, session, _may_run(sessions))

    function.__doc__ = planned.description
    return function


def _run(matrix: Matrix, planned: Session, session: nox.Session, whole_run: list[Session]) -> None:
    words = list(session.posargs)
    if planned.kind == "floor":
        words.insert(0, planned.backend or "")
    elif planned.kind == "test":
        words.insert(0, "--")
    lenient = _is_lenient(planned, whole_run)
    fixed = _fixed_arguments(matrix, planned, whole_run, lenient)
    try:
        with supervision.interruptible():
            skipped = execute(planned.kind, words, lenient=lenient, **fixed)
    except Error as error:
        headline, _, rest = str(error).partition("\n")
        if rest:
            console.notice(str(error))
        session.error(secrets.redacted(headline).rstrip(":"))
    if skipped:
        session.skip(skipped)


def _is_lenient(planned: Session, whole_run: list[Session]) -> bool:
    """Return whether the session passes over arguments that it doesn't know.

    Nox hands the same arguments to every session of a run, so a bare `nox -- -k gemm` must get
    past those that come before the tests.
    """
    if planned.kind in ("build", "wheel"):
        return any(each.kind.startswith("test") for each in whole_run)
    return planned.kind == "probe"


def _fixed_arguments(
    matrix: Matrix, planned: Session, whole_run: list[Session], lenient: bool
) -> dict[str, object]:
    """Return the command's arguments that the session decides, whatever follows `--`."""
    fixed: dict[str, object] = {"matrix": str(matrix.file), "loaded": matrix}
    if planned.kind == "probe":
        fixed["backends"] = [planned.backend] if planned.backend else []
    if planned.build:
        fixed["ids"] = [planned.build.id]
        fixed["several_builds"] = _has_several_builds(whole_run)
    elif planned.name == "build-all":
        fixed["ids"] = ["all"]
    elif lenient:
        fixed["ids"] = []
    return fixed


def _has_several_builds(whole_run: list[Session]) -> bool:
    ids: set[str | None] = set()
    for planned in whole_run:
        if planned.build:
            ids.add(planned.build.id)
        elif planned.kind in ("build", "test"):
            ids.add(None)  # for the detected builds, or all of them
    return len(ids) > 1


def _may_run(sessions: dict[str, Session]) -> list[Session]:
    """Return those of our sessions that this run of Nox may include.

    Nox doesn't say, so its command line is read.
    """
    words = sys.argv[1:]
    if "--" in words:
        words = words[: words.index("--")]
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-s", "-e", "--sessions", "--session", nargs="*")
    parser.add_argument("-t", "--tags", nargs="*")
    asked, _ = parser.parse_known_args(words)

    names = asked.sessions
    if not names:
        names = [name for name in os.environ.get("NOXSESSION", "").split(",") if name]
    named = [planned for name, planned in sessions.items() if not names or name in names]
    if not asked.tags:
        return named
    return [planned for planned in named if set(asked.tags) & set(planned.tags)]
