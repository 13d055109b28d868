"""GitHub Actions. The workflow names no target: a job reads the matrix, and names reach a shell as variables."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from typing import Any

from archmatrix.ci.jobs import KINDS, Job, packs_a_wheel
from archmatrix.ci.setup import EXCHANGE, NO_BUILD, TEST_VARIABLES, Setup, installing_ccache
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import files

MOST_JOBS = 256
Node = dict[str, Any]

_NOT_A_FORK = "(github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)"
_UPLOAD = "actions/upload-artifact@v6"
_EVEN_AFTER_FAILURE = "${{ !cancelled() }}"


def job_matrix(matrix: Matrix, jobs: Sequence[Job], builds: Sequence[Job] = ()) -> str:
    """Return the jobs as the JSON of a strategy matrix. `builds` are the jobs whose artifacts these download."""
    entries = []
    for job in jobs:
        keys = [producer.key for producer in job.producers(builds)]
        pattern = f"artifacts-{{{','.join(keys)}}}" if keys[1:] else f"artifacts-{''.join(keys)}"
        entries.append(job.as_json(matrix) | ({"download": pattern} if keys else {}))
    return json.dumps({"include": entries})


def outputs(matrix: Matrix, jobs: dict[str, list[Job]]) -> str:
    """Return the lines for $GITHUB_OUTPUT.

    GitHub fails on an empty matrix, so a kind with no job gets an empty value to skip on.
    """
    lines = [
        f"{kind}={job_matrix(matrix, own, jobs['build']) if own else ''}\n"
        for kind, own in jobs.items()
    ]
    return "".join(lines) + ("wheel=true\n" if packs_a_wheel(matrix, jobs) else "")


def _run(name: str, lines: Sequence[str], **more: object) -> list[Node]:
    return [{"name": name, **more, "run": "\n".join(lines)}] if lines else []


def _python(version: str) -> list[Node]:
    """Return the steps that put this Python on PATH. setup-python has builds only for Ubuntu, and uv for any Linux."""
    elsewhere = {"if": "runner.environment != 'github-hosted'"}
    lines = [
        f'uv venv --clear --managed-python --python {shlex.quote(version)} "$RUNNER_TEMP/python"',
        'echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"',
    ]
    return [
        {
            "if": "runner.environment == 'github-hosted'",
            "uses": "actions/setup-python@v6",
            "with": {"python-version": version},
        },
        {**elsewhere, "uses": "astral-sh/setup-uv@v7"},
        *_run("Get Python", lines, **elsewhere),
    ]


def _start(setup: Setup, *, history: bool = False) -> list[Node]:
    options = {"persist-credentials": False, "submodules": "recursive"} | (
        {"fetch-depth": 0} if history else {}
    )
    steps: list[Node] = [{"uses": "actions/checkout@v5", "with": options}]
    if install := setup.installing("$RUNNER_TEMP/venv"):
        steps += _python(setup.python)
        steps += _run(
            "Install archmatrix", [*install, 'echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"']
        )
    return steps


def _upload(name: str, path: str, **more: object) -> Node:
    options = {"name": name, "path": path, "overwrite": True, **more}
    return {"if": _EVEN_AFTER_FAILURE, "uses": _UPLOAD, "with": options}


def _download(pattern: str) -> Node:
    options = {"pattern": pattern, "path": EXCHANGE, "merge-multiple": True}
    return {"uses": "actions/download-artifact@v7", "with": options}


def _caches() -> list[Node]:
    # The path is part of a cache's identity, so a toolchain only comes back to the folder that is written into it.
    toolchains = {
        "path": "${{ runner.temp }}/archmatrix/toolchains",
        "key": "toolchains-${{ runner.arch }}-${{ matrix.toolchain }}",
    }
    prefix = "ccache-${{ runner.arch }}-${{ matrix.key }}@"
    compiled = {
        "path": "${{ runner.temp }}/ccache",
        "key": prefix + "${{ github.sha }}",
        "restore-keys": prefix,
    }
    places = [
        'echo "ARCHMATRIX_CACHE=$RUNNER_TEMP/archmatrix" >> "$GITHUB_ENV"',
        'echo "CCACHE_DIR=$RUNNER_TEMP/ccache" >> "$GITHUB_ENV"',
    ]
    return [
        *_run("Set up the caches", [installing_ccache("sudo -n "), *places]),
        {"name": "Cache toolchains", "uses": "actions/cache@v5", "with": toolchains},
        {"name": "Cache compiled code", "uses": "actions/cache@v5", "with": compiled},
    ]


def _fan_out(setup: Setup, kind: str, before: list[Node], **own: object) -> Node:
    uploads = ["records", "artifacts"] if kind == "build" else ["records"]
    prefixed = f"/#/{setup.prefix}" if setup.prefix else ""
    session = ['read -ra sessions <<< "$SESSION"', f'{setup.nox} -s "${{sessions[@]{prefixed}}}"']
    variables = {"SESSION": "${{ matrix.session }}", "KEY": "${{ matrix.key }}"}
    if kind == "test":
        variables |= TEST_VARIABLES | {"NEEDS_TREE": "${{ matrix.needs_tree }}"}
        session.insert(0, f'if [ "$NEEDS_TREE" = true ]; then unset {NO_BUILD}; fi  # coverage')
    return {
        "name": f"${{{{ matrix.name || '{kind}' }}}}",
        "needs": ["plan"],
        "if": f"needs.plan.outputs.{kind} != ''",
        "runs-on": setup.runner,
        **own,
        "strategy": {
            "fail-fast": False,
            "matrix": f"${{{{ fromJSON(needs.plan.outputs.{kind}) }}}}",
        },
        "env": variables,
        "steps": [
            *_start(setup),
            *_run("Prepare the runner", setup.commands),
            *before,
            *_run("Run the session", session),
            *_run(
                "Pack the results",
                setup.packing("$KEY", artifacts=kind == "build"),
                **{"if": _EVEN_AFTER_FAILURE},
            ),
            *(
                _upload(
                    f"{what}-${{{{ matrix.key }}}}", f"{EXCHANGE}/{what}-${{{{ matrix.key }}}}.tar"
                )
                for what in uploads
            ),
        ],
    }


def _plan(setup: Setup, *more_outputs: str) -> Node:
    command = setup.archmatrix("ci", "github", "--outputs", *setup.plan_arguments)
    lines = [f'{command} >> "$GITHUB_OUTPUT"']
    if setup.changed_since:
        since = shlex.quote(f"--changed-since={setup.changed_since}")
        lines = [
            f'if [ "$GITHUB_EVENT_NAME" = pull_request ]; then set -- {since}; fi',
            f'{command} "$@" >> "$GITHUB_OUTPUT"',
        ]
    return {
        "runs-on": setup.runner,
        "outputs": {
            kind: f"${{{{ steps.plan.outputs.{kind} }}}}" for kind in (*KINDS, *more_outputs)
        },
        "steps": [
            *_start(setup, history=bool(setup.changed_since)),
            *_run("Read the matrix", lines, id="plan"),
        ],
    }


def _wheel(setup: Setup) -> Node:
    return {
        "needs": ["plan", "build"],
        "if": "needs.plan.outputs.wheel != ''",
        "runs-on": setup.runner,
        "env": {NO_BUILD: "1"},
        "steps": [
            *_start(setup),
            _download("artifacts-*"),
            *_run("Pack and test the wheel", setup.packing_wheel),
            {"uses": _UPLOAD, "with": {"name": "wheels", "path": setup.dist, "overwrite": True}},
        ],
    }


def workflow(setup: Setup, branch: str, *, with_wheel: bool) -> Node:
    if "${{" in files.to_json(setup._replace(commands=())):
        raise UsageError(
            "an option or a path holds `${{`, which GitHub would evaluate",
            "Only --setup may hold that.",
        )
    guard = "" if setup.allow_forks else f" && {_NOT_A_FORK}"
    # Any label but GitHub's own may belong to a self-hosted runner, and then no job at all is for forks.
    hosted = len(setup.runner) == 1 and setup.runner[0].startswith("ubuntu-")
    everywhere = "" if hosted else guard
    requirements = setup.installing_for_tests('"$BACKEND"')
    before_test = [
        *_run(
            "Install what the tests need", requirements, env={"BACKEND": "${{ matrix.backend }}"}
        ),
        _download("${{ matrix.download }}"),
        *_run("Unpack the artifact", [setup.unpacking("artifacts")]),
    ]
    test = {
        "needs": ["plan", "build"],
        "if": f"${{{{ !cancelled() && needs.plan.outputs.test != ''{guard} }}}}",
        "runs-on": "${{ matrix.runner }}",
    }
    report = {
        "needs": ["plan", "build", "floor", "test"],
        "if": f"${{{{ always(){everywhere} }}}}",
        "runs-on": setup.runner,
        "steps": [
            *_start(setup),
            _download("records-*"),
            *_run(
                "Merge the results",
                [setup.unpacking("records"), f"{setup.nox} -s {setup.prefix}report"],
            ),
            _upload("report", setup.report),
        ],
    }
    return {
        "name": "matrix",
        "on": {"push": {"branches": [branch]}, "pull_request": {}, "workflow_dispatch": {}},
        "permissions": {"contents": "read"},
        "concurrency": {
            "group": "${{ github.workflow_ref }}",
            "cancel-in-progress": "${{ github.event_name == 'pull_request' }}",
        },
        "defaults": {"run": {"shell": "bash"}},
        "jobs": {
            "plan": ({"if": _NOT_A_FORK} if everywhere else {})
            | _plan(setup, *(["wheel"] if with_wheel else [])),
            "build": _fan_out(setup, "build", _caches()),
            "floor": _fan_out(setup, "floor", _caches()),
            "test": _fan_out(setup, "test", before_test, **test),
            **({"wheel": _wheel(setup)} if with_wheel else {}),
            "report": report,
        },
    }
