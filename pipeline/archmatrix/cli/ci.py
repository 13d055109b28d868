"""Print the matrix as CI jobs, or as a whole workflow."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from pathlib import Path

from archmatrix.ci import changes, document, gitlab, gitlab_release, jobs, setup
from archmatrix.ci.github import check, plan, release, steps
from archmatrix.ci.setup import Setup
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import console, files, secrets

_PLANNING = ("release", "backend", "kind", "tag", "max_jobs")
_NOT_FOR_RELEASE = (
    "backend",
    "kind",
    "tag",
    "changed_since",
    "branch",
    "allow_forks",
    "test_requirement",
    "matrix_requirements",
)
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
_NOT_FOR_SERVICE = {"github": ("image",), "gitlab": ("outputs", "branch")}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("service", choices=("github", "gitlab"))
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--workflow",
        action="store_true",
        help="a file to commit, which reads the matrix each time it runs",
    )
    form.add_argument(
        "--outputs",
        action="store_true",
        help="GitHub: one job matrix for each kind, as lines for $GITHUB_OUTPUT",
    )
    parser.add_argument(
        "--release", action="store_true", help="a file to commit, which publishes wheels for tags"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write here, not to standard output"
    )
    _session_arguments(parser)
    _job_arguments(parser)


def _session_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which sessions")
    filters = {
        "--backend": "only those of this backend",
        "--kind": "only those of this kind: build, floor, test or simulate",
        "--tag": "only those of this Nox tag",
    }
    for option, text in filters.items():
        group.add_argument(option, action="append", default=[], help=f"{text} (repeatable)")
    group.add_argument(
        "--changed-since", metavar="REF", help="only those that the changes since REF can affect"
    )
    group.add_argument(
        "--max-jobs",
        type=int,
        metavar="N",
        help="pack them into at most N jobs (in a workflow: of each kind)",
    )


def _job_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how jobs run")
    source = group.add_mutually_exclusive_group()
    source.add_argument(
        "--install",
        action="append",
        default=[],
        metavar="SPEC",
        help="what pip installs to get archmatrix (repeatable)",
    )
    source.add_argument(
        "--preinstalled", action="store_true", help="the runners have archmatrix on PATH"
    )
    for option, metavar, text in (
        ("--test-requirement", "SPEC", "what pip also installs in test jobs"),
        ("--setup", "COMMAND", "a shell command to run before each build, floor and test session"),
        ("--runner", "LABEL", "a label of the runners for all but test jobs"),
    ):
        group.add_argument(
            option, action="append", default=[], metavar=metavar, help=f"{text} (repeatable)"
        )
    group.add_argument(
        "--matrix-requirements",
        action="store_true",
        help="test jobs install their backend's requirements",
    )
    group.add_argument("--python", metavar="VERSION", help="the jobs' Python (default: 3.12)")
    group.add_argument(
        "--image", help="GitLab: the jobs' container image (default: python:VERSION)"
    )
    group.add_argument(
        "--branch", help="GitHub: the branch whose pushes start the workflow (default: main)"
    )
    group.add_argument(
        "--prefix", default="", help="the prefix that the noxfile gives to archmatrix.register"
    )
    group.add_argument(
        "--allow-forks", action="store_true", help="let code from forks run on your own runners"
    )


def run(args: argparse.Namespace) -> None:
    text = _text(args, loader.load(args.matrix))
    if args.output:
        files.write(args.output, text)
    else:
        sys.stdout.write(text)


def _text(args: argparse.Namespace, matrix: Matrix) -> str:
    limit = _job_limit(args)
    _check_options(args)
    _refuse_secrets(args)
    on_github = args.service == "github"

    if args.release:
        sessions = jobs.for_release(matrix)
    else:
        filters = jobs.Filters(backends=args.backend, kinds=args.kind, tags=args.tag)
        sessions = jobs.choose(matrix, filters)
    if args.changed_since and not args.workflow:
        sessions = changes.keep_affected(matrix, sessions, args.changed_since)
    if on_github and not (args.workflow or args.outputs or args.release):
        return plan.job_matrix(matrix, jobs.pack(sessions, limit)) + "\n"
    planned = jobs.by_kind(jobs.with_builds(matrix, sessions), limit)
    if args.outputs:
        return plan.outputs(matrix, planned)

    how = _setup(args, matrix)
    if args.release:
        data = release.workflow(how) if on_github else gitlab_release.pipeline(matrix, how, planned)
    elif on_github:
        data = check.workflow(how, args.branch or "main", with_wheel=bool(matrix.wheel))
    elif args.workflow:
        data = gitlab.parent(how)
    else:
        data = gitlab.pipeline(matrix, how, planned)
    given = _as_given(args, "workflow", *_PLANNING, "changed_since", *_RUNNING, "branch")
    command = how.archmatrix("ci", args.service) + " " + shlex.join(given)
    return steps.with_release_names(document.dump(data, command.strip()))


def _job_limit(args: argparse.Namespace) -> int:
    most = plan.MOST_JOBS if args.service == "github" else gitlab.MOST_JOBS
    limit: int = most if args.max_jobs is None else args.max_jobs
    if not 1 <= limit <= most:
        remedy = f"For {args.service}, give a number from 1 to {most}."
        raise UsageError(f"--max-jobs is {limit}", remedy)
    return limit


def _check_options(args: argparse.Namespace) -> None:
    for name in _NOT_FOR_SERVICE[args.service]:
        if getattr(args, name):
            raise UsageError(f"--{name} does not apply to {args.service}", "Leave it out.")
    unfit = _as_given(args, *_NOT_FOR_RELEASE) if args.release else ()
    if unfit:
        raise UsageError(
            f"{unfit[0]} does not apply to a release",
            "Leave it out. wheel.builds and wheel.test_requirements say what a release has.",
        )
    if not re.fullmatch(r"(\w[\w.-]*)?", args.prefix, re.A):
        raise UsageError(f"--prefix is '{args.prefix}'", "Use letters, digits and . _ -")


def _refuse_secrets(args: argparse.Namespace) -> None:
    for option in _as_given(args, *_RUNNING):
        if secrets.redacted(option) != option:
            raise UsageError(
                f"{option} holds a credential, and the jobs' definition is for all to read",
                "Leave it out. Keep it among the CI service's secrets, and have the runner give it "
                "to git or pip, as through ~/.netrc or PIP_INDEX_URL.",
            )


def _setup(args: argparse.Namespace, matrix: Matrix) -> Setup:
    top = setup.repository(matrix)
    noxfile = setup.noxfile(matrix)
    if not noxfile.is_file():
        console.notice(
            f"The jobs need {files.shown(noxfile)}, "
            "with `import archmatrix` and `archmatrix.register()`."
        )

    install = args.install
    if not install and not args.preinstalled:
        install = [setup.default_install(top)]
    if args.service == "github":
        runner = args.runner or ["ubuntu-24.04"]
        plan_arguments = _as_given(args, *_PLANNING)
    else:
        runner = args.runner
        plan_arguments = _as_given(args, *_PLANNING, *_RUNNING)
    python = args.python or "3.12"
    return Setup(
        matrix=os.path.relpath(matrix.file, top),
        noxfile=os.path.relpath(noxfile, top),
        install=tuple(install),
        test_requirements=tuple(args.test_requirement),
        matrix_requirements=args.matrix_requirements,
        commands=tuple(args.setup),
        runner=tuple(runner),
        python=python,
        image=args.image or f"python:{python}",
        allow_forks=args.allow_forks,
        prefix=args.prefix,
        changed_since=args.changed_since or "",
        plan_arguments=plan_arguments,
        is_release=args.release,
    )


def _as_given(args: argparse.Namespace, *names: str) -> tuple[str, ...]:
    """Return the options as they were given, to be given again."""
    words = []
    for name in names:
        option = "--" + name.replace("_", "-")
        given = getattr(args, name)
        values = given if isinstance(given, list) else [given]
        for value in values:
            if value is True:
                words.append(option)
            elif value:
                words.append(f"{option}={value}")
    return tuple(words)
