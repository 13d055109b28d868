"""Print the matrix as CI jobs, or as a whole workflow."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from pathlib import Path

from archmatrix.ci import changes, document, github, gitlab, jobs, setup
from archmatrix.ci.setup import Setup
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import console, files, secrets

_PLANNING = ("backend", "kind", "tag", "max_jobs")
_RUNNING = (
    "install",
    "preinstalled",
    "test_requirement",
    "matrix_requirements",
    "setup",
    "runner",
    "python",
    "image",
    "allow_forks",
    "prefix",
)


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("service", choices=("github", "gitlab"))
    form = parser.add_mutually_exclusive_group().add_argument
    form(
        "--workflow",
        action="store_true",
        help="a file to commit, which reads the matrix each time it runs",
    )
    form(
        "--outputs",
        action="store_true",
        help="GitHub: one job matrix for each kind, as lines for $GITHUB_OUTPUT",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write here, not to standard output"
    )

    choice = parser.add_argument_group("which sessions").add_argument
    for name, what in (
        ("backend", "backend"),
        ("kind", "kind: build, floor or test"),
        ("tag", "Nox tag"),
    ):
        choice(
            f"--{name}", action="append", default=[], help=f"only those of this {what} (repeatable)"
        )
    choice(
        "--changed-since", metavar="REF", help="only those that the changes since REF can affect"
    )
    choice(
        "--max-jobs",
        type=int,
        metavar="N",
        help="pack them into at most N jobs (in a workflow: of each kind)",
    )

    jobs = parser.add_argument_group("how jobs run")
    source = jobs.add_mutually_exclusive_group().add_argument
    source(
        "--install",
        action="append",
        default=[],
        metavar="SPEC",
        help="what pip installs to get archmatrix (repeatable)",
    )
    source("--preinstalled", action="store_true", help="the runners have archmatrix on PATH")
    for name, value, text in (
        ("--test-requirement", "SPEC", "what pip also installs in test jobs"),
        ("--setup", "COMMAND", "a shell command to run before each build, floor and test session"),
        ("--runner", "LABEL", "a label of the runners for all but test jobs"),
    ):
        jobs.add_argument(
            name, action="append", default=[], metavar=value, help=f"{text} (repeatable)"
        )
    jobs.add_argument(
        "--matrix-requirements",
        action="store_true",
        help="test jobs install their backend's requirements",
    )
    jobs.add_argument("--python", metavar="VERSION", help="the jobs' Python (default: 3.12)")
    jobs.add_argument("--image", help="GitLab: the jobs' container image (default: python:VERSION)")
    jobs.add_argument(
        "--branch", help="GitHub: the branch whose pushes start the workflow (default: main)"
    )
    jobs.add_argument(
        "--prefix", default="", help="the prefix that the noxfile gives to archmatrix.register"
    )
    jobs.add_argument(
        "--allow-forks", action="store_true", help="let code from forks run on your own runners"
    )


def _spelt(args: argparse.Namespace, *names: str) -> tuple[str, ...]:
    """Return the options as they were given, to be given again."""
    words = []
    for name in names:
        value, option = getattr(args, name), f"--{name.replace('_', '-')}"
        for item in filter(None, value if isinstance(value, list) else [value]):
            words.append(option if item is True else f"{option}={item}")
    return tuple(words)


def _refuse_secrets(args: argparse.Namespace) -> None:
    for option in _spelt(args, *_RUNNING):
        if secrets.redacted(option) != option:
            raise UsageError(
                f"{option} holds a credential, and the jobs' definition is for all to read",
                "Leave it out. Keep it among the CI service's secrets, and have the runner give it to git or pip, "
                "as through ~/.netrc or PIP_INDEX_URL.",
            )


def _setup(args: argparse.Namespace, matrix: Matrix) -> Setup:
    top, noxfile, python = setup.repository(matrix), setup.noxfile(matrix), args.python or "3.12"
    if not noxfile.is_file():
        console.notice(
            f"The jobs need {files.shown(noxfile)}, with `import archmatrix` and `archmatrix.register()`."
        )
    github = args.service == "github"
    return setup.Setup(
        matrix=os.path.relpath(matrix.file, top),
        noxfile=os.path.relpath(noxfile, top),
        install=() if args.preinstalled else tuple(args.install or [setup.default_install(top)]),
        test_requirements=tuple(args.test_requirement),
        matrix_requirements=args.matrix_requirements,
        commands=tuple(args.setup),
        runner=tuple(args.runner or (["ubuntu-24.04"] if github else [])),
        python=python,
        image=args.image or f"python:{python}",
        allow_forks=args.allow_forks,
        prefix=args.prefix,
        changed_since=args.changed_since or "",
        plan_arguments=_spelt(args, *_PLANNING, *(() if github else _RUNNING)),
    )


def _text(args: argparse.Namespace, matrix: Matrix) -> str:
    on_github = args.service == "github"
    most = github.MOST_JOBS if on_github else gitlab.MOST_JOBS
    limit = most if args.max_jobs is None else args.max_jobs
    if not 1 <= limit <= most:
        raise UsageError(
            f"--max-jobs is {limit}", f"For {args.service}, give a number from 1 to {most}."
        )
    for name in ("image",) if on_github else ("outputs", "branch"):
        if getattr(args, name):
            raise UsageError(f"--{name} does not apply to {args.service}", "Leave it out.")
    if not re.fullmatch(r"(\w[\w.-]*)?", args.prefix, re.A):
        raise UsageError(f"--prefix is '{args.prefix}'", "Use letters, digits and . _ -")
    _refuse_secrets(args)
    sessions = jobs.choose(matrix, jobs.Filters(args.backend, args.kind, args.tag))
    if args.changed_since and not args.workflow:
        sessions = changes.keep_affected(matrix, sessions, args.changed_since)
    if on_github and not args.workflow and not args.outputs:
        return github.job_matrix(matrix, jobs.pack(sessions, limit)) + "\n"
    planned = jobs.by_kind(jobs.with_builds(matrix, sessions), limit)
    if args.outputs:
        return github.outputs(matrix, planned)
    how = _setup(args, matrix)
    if on_github:
        data = github.workflow(how, args.branch or "main", with_wheel=bool(matrix.wheel))
    else:
        data = gitlab.parent(how) if args.workflow else gitlab.pipeline(matrix, how, planned)
    given = _spelt(args, "workflow", *_PLANNING, "changed_since", *_RUNNING, "branch")
    return document.dump(data, f"{how.archmatrix('ci', args.service)} {shlex.join(given)}".strip())


def run(args: argparse.Namespace) -> None:
    text = _text(args, loader.load(args.matrix))
    if args.output:
        files.write(args.output, text)
    else:
        sys.stdout.write(text)
