"""GitHub Actions.

The workflow names no target: a job reads the matrix, and names reach a shell as variables.
"""

from __future__ import annotations

import dataclasses
import json
import shlex
from collections.abc import Sequence

from archmatrix.ci.document import Node
from archmatrix.ci.jobs import KINDS, Job, packs_a_wheel
from archmatrix.ci.setup import (
    EXCHANGE,
    NO_BUILD,
    REQUIRE_DEVICE,
    STARTING_A_SHARD,
    UNPACKING_COMPILED,
    Setup,
    installing_ccache,
    tar_files,
)
from archmatrix.matrix.objects import Matrix
from archmatrix.model.errors import UsageError
from archmatrix.system import files

MOST_JOBS = 256

_NOT_A_FORK = (
    "(github.event_name != 'pull_request'"
    " || github.event.pull_request.head.repo.full_name == github.repository)"
)
_COMPILED_PREFIX = "ccache-${{ runner.arch }}-${{ matrix.key }}@"
_COMPILED_CODE = {
    "path": "${{ runner.temp }}/ccache",
    "key": _COMPILED_PREFIX + "${{ github.run_id }}-${{ github.run_attempt }}",
}
_MOST_MINUTES = 340
"""For a session. GitHub ends a job after 360, with no time left to save anything."""
_EVEN_AFTER_FAILURE = "${{ !cancelled() }}"


def job_matrix(matrix: Matrix, jobs: Sequence[Job], builds: Sequence[Job] = ()) -> str:
    """Return the jobs as the JSON of a strategy matrix.

    `builds` are the jobs whose artifacts these download.
    """
    entries = [_matrix_entry(matrix, job, builds) for job in jobs]
    return json.dumps({"include": entries})


def _matrix_entry(matrix: Matrix, job: Job, builds: Sequence[Job]) -> Node:
    entry = {
        "session": " ".join(job.names),
        "name": job.title,
        "key": job.key,
        "kind": job.kind,
        "backend": job.backend,
        "runner": job.runner,
        "needs_tree": job.needs_tree,
        "toolchain": job.toolchain_key(matrix),
    }
    if job.shard:
        entry["shard"] = str(job.shard)
    if builds and job.shards:
        entry["download"] = _pattern("compiled", job.shards)
    elif job.producers(builds):
        entry["download"] = _pattern("artifacts", job.producers(builds))
    return entry


def _pattern(what: str, jobs: Sequence[Job]) -> str:
    """Return a pattern for what these jobs have uploaded."""
    keys = ",".join(job.key for job in jobs)
    return f"{what}-{keys}" if len(jobs) == 1 else f"{what}-{{{keys}}}"


def outputs(matrix: Matrix, jobs: dict[str, list[Job]]) -> str:
    """Return the lines for $GITHUB_OUTPUT."""
    lines = []
    for kind, own in jobs.items():
        # GitHub fails on an empty matrix, so a kind with no job gets an empty value to skip on.
        value = job_matrix(matrix, own, jobs["build"]) if own else ""
        lines.append(f"{kind}={value}\n")
    if packs_a_wheel(matrix, jobs):
        lines.append("wheel=true\n")
    return "".join(lines)


def workflow(setup: Setup, branch: str, *, with_wheel: bool) -> Node:
    _refuse_expressions(setup)
    jobs = {
        "plan": _plan_job(setup, with_wheel=with_wheel),
        "shard": _shard_job(setup),
        "build": _build_job(setup),
        "floor": _session_job(setup, "floor", _caches()),
        "test": _job_on_devices(setup),
        "simulate": _test_job(setup, "simulate", _caches()),
    }
    if with_wheel:
        jobs["wheel"] = _wheel_job(setup)
    jobs["report"] = _report_job(setup)
    return {
        "name": "matrix",
        "on": {"push": {"branches": [branch]}, "pull_request": {}, "workflow_dispatch": {}},
        "permissions": {"contents": "read"},
        "concurrency": {
            "group": "${{ github.workflow_ref }}",
            "cancel-in-progress": "${{ github.event_name == 'pull_request' }}",
        },
        "defaults": {"run": {"shell": "bash"}},
        "jobs": jobs,
    }


def _refuse_expressions(setup: Setup) -> None:
    without_commands = dataclasses.replace(setup, commands=())
    if "${{" in files.to_json(without_commands):
        raise UsageError(
            "an option or a path holds `${{`, which GitHub would evaluate",
            "Only --setup may hold that.",
        )


def _is_closed_to_forks(setup: Setup) -> bool:
    """Return whether no job at all is for forks.

    Any label but GitHub's own may belong to a self-hosted runner.
    """
    is_hosted = len(setup.runner) == 1 and setup.runner[0].startswith("ubuntu-")
    return not is_hosted and not setup.allow_forks


def _expression(text: str) -> str:
    return "${{ " + text + " }}"


# The jobs


def _plan_job(setup: Setup, *, with_wheel: bool) -> Node:
    command = setup.archmatrix("ci", "github", "--outputs", *setup.plan_arguments)
    if setup.changed_since:
        since = shlex.quote(f"--changed-since={setup.changed_since}")
        lines = [
            f'if [ "$GITHUB_EVENT_NAME" = pull_request ]; then set -- {since}; fi',
            f'{command} "$@" >> "$GITHUB_OUTPUT"',
        ]
    else:
        lines = [f'{command} >> "$GITHUB_OUTPUT"']
    names = ["shard", *KINDS]
    if with_wheel:
        names.append("wheel")

    job: Node = {}
    if _is_closed_to_forks(setup):
        job["if"] = _NOT_A_FORK
    job["runs-on"] = setup.runner
    job["outputs"] = {name: _expression(f"steps.plan.outputs.{name}") for name in names}
    job["steps"] = [
        *_first_steps(setup, history=bool(setup.changed_since)),
        _run("Read the matrix", lines, {"id": "plan"}),
    ]
    return job


def _session_job(setup: Setup, kind: str, preparation: list[Node]) -> Node:
    """Return the job that runs once for each entry of the plan's matrix of this kind."""
    steps = _first_steps(setup)
    if setup.commands:
        steps.append(_run("Prepare the runner", setup.commands))
    steps += preparation
    steps.append(_run_sessions(setup, kind))
    if kind != "test":
        steps.append(_saving_compiled_code())
    steps += _hand_on_results(setup, kind)
    return {
        "name": _expression(f"matrix.name || '{kind}'"),
        "needs": ["plan"],
        "if": f"needs.plan.outputs.{kind} != ''",
        "runs-on": setup.runner,
        "strategy": {
            "fail-fast": False,
            "matrix": _expression(f"fromJSON(needs.plan.outputs.{kind})"),
        },
        "env": {"SESSION": "${{ matrix.session }}", "KEY": "${{ matrix.key }}"},
        "steps": steps,
    }


def _shard_job(setup: Setup) -> Node:
    job = _session_job(setup, "shard", [*_caches(), _run("Note the time", [STARTING_A_SHARD])])
    job["env"]["SHARD"] = "${{ matrix.shard }}"
    return job


def _build_job(setup: Setup) -> Node:
    """Return the job of each build. It compiles whatever a failed shard has left undone."""
    has_shards = {"if": "matrix.download"}
    from_shards = [
        has_shards | _download("${{ matrix.download }}"),
        _run("Take over what the shards compiled", [UNPACKING_COMPILED], has_shards),
    ]
    job = _session_job(setup, "build", [*_caches(), *from_shards])
    job["needs"] = ["plan", "shard"]
    job["if"] = _expression("!cancelled() && needs.plan.outputs.build != ''")
    return job


def _test_job(setup: Setup, kind: str, caches: list[Node]) -> Node:
    preparation = list(caches)
    install = setup.installing_for_tests('"$BACKEND"')
    if install:
        env = {"BACKEND": "${{ matrix.backend }}"}
        preparation.append(_run("Install what the tests need", install, {"env": env}))
    preparation.append(_download("${{ matrix.download }}"))
    preparation.append(_run("Unpack the artifact", [setup.unpacking("artifacts")]))

    job = _session_job(setup, kind, preparation)
    job["needs"] = ["plan", "build"]
    job["if"] = _expression(f"!cancelled() && needs.plan.outputs.{kind} != ''")
    job["env"] |= {NO_BUILD: "1", "NEEDS_TREE": "${{ matrix.needs_tree }}"}
    return job


def _job_on_devices(setup: Setup) -> Node:
    job = _test_job(setup, "test", caches=[])
    if not setup.allow_forks:
        job["if"] = _expression(f"!cancelled() && needs.plan.outputs.test != '' && {_NOT_A_FORK}")
    job["runs-on"] = "${{ matrix.runner }}"
    job["env"][REQUIRE_DEVICE] = "1"
    return job


def _wheel_job(setup: Setup) -> Node:
    return {
        "needs": ["plan", "build"],
        # Left to itself, GitHub skips a job that comes after a skipped one, such as the shards'.
        "if": _expression(
            "!cancelled() && needs.build.result == 'success' && needs.plan.outputs.wheel != ''"
        ),
        "runs-on": setup.runner,
        "env": {NO_BUILD: "1"},
        "steps": [
            *_first_steps(setup),
            _download("artifacts-*"),
            _run("Pack and test the wheel", setup.packing_wheel()),
            _upload("wheels", setup.dist),
        ],
    }


def _report_job(setup: Setup) -> Node:
    condition = "always()"
    if _is_closed_to_forks(setup):
        condition += f" && {_NOT_A_FORK}"
    return {
        "needs": ["plan", *KINDS],
        "if": _expression(condition),
        "runs-on": setup.runner,
        "steps": [
            *_first_steps(setup),
            _download("records-*"),
            _run("Merge the results", setup.reporting()),
            {"if": _EVEN_AFTER_FAILURE, **_upload("report", setup.report)},
        ],
    }


# Their steps


def _first_steps(setup: Setup, *, history: bool = False) -> list[Node]:
    """Return the steps that check out the repository and install archmatrix."""
    options: Node = {"persist-credentials": False, "submodules": "recursive"}
    if history:
        options["fetch-depth"] = 0
    steps: list[Node] = [{"uses": "actions/checkout@v5", "with": options}]
    install = setup.installing("$RUNNER_TEMP/venv")
    if install:
        install.append('echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"')
        steps += _get_python(setup.python)
        steps.append(_run("Install archmatrix", install))
    return steps


def _get_python(version: str) -> list[Node]:
    """Return the steps that put this Python on PATH.

    setup-python has builds only for Ubuntu, and uv for any Linux.
    """
    hosted = "runner.environment == 'github-hosted'"
    elsewhere = "runner.environment != 'github-hosted'"
    lines = [
        f'uv venv --clear --managed-python --python {shlex.quote(version)} "$RUNNER_TEMP/python"',
        'echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"',
    ]
    return [
        {"if": hosted, "uses": "actions/setup-python@v6", "with": {"python-version": version}},
        {"if": elsewhere, "uses": "astral-sh/setup-uv@v7"},
        _run("Get Python", lines, {"if": elsewhere}),
    ]


def _caches() -> list[Node]:
    # The path is part of a cache's identity, so a toolchain only comes back to the folder that is
    # written into it.
    toolchains = {
        "path": "${{ runner.temp }}/archmatrix/toolchains",
        "key": "toolchains-${{ runner.arch }}-${{ matrix.toolchain }}",
    }
    compiled = {**_COMPILED_CODE, "restore-keys": _COMPILED_PREFIX}
    lines = [
        installing_ccache("sudo -n "),
        'echo "ARCHMATRIX_CACHE=$RUNNER_TEMP/archmatrix" >> "$GITHUB_ENV"',
        'echo "CCACHE_DIR=$RUNNER_TEMP/ccache" >> "$GITHUB_ENV"',
    ]
    return [
        _run("Set up the caches", lines),
        {"name": "Cache toolchains", "uses": "actions/cache@v5", "with": toolchains},
        {"name": "Restore compiled code", "uses": "actions/cache/restore@v5", "with": compiled},
    ]


def _saving_compiled_code() -> Node:
    """Return the step by which a job that fails or is cut off keeps what it has compiled."""
    return {
        "name": "Save compiled code",
        "if": "always()",
        "uses": "actions/cache/save@v5",
        "with": dict(_COMPILED_CODE),
    }


def _run_sessions(setup: Setup, kind: str) -> Node:
    lines = []
    if kind in ("test", "simulate"):
        lines.append(f'if [ "$NEEDS_TREE" = true ]; then unset {NO_BUILD}; fi  # coverage')
    lines.append('read -ra sessions <<< "$SESSION"')
    names = "sessions[@]"
    if setup.prefix:
        names += f"/#/{setup.prefix}"  # bash puts it before each name
    share = ' -- --shard="$SHARD"' if kind == "shard" else ""
    lines.append(f'{setup.nox} -s "${{{names}}}"{share}')
    return _run("Run the session", lines, {"timeout-minutes": _MOST_MINUTES})


def _hand_on_results(setup: Setup, kind: str) -> list[Node]:
    steps = [_run("Pack the results", setup.packing(kind, "$KEY"), {"if": _EVEN_AFTER_FAILURE})]
    key = "${{ matrix.key }}"
    for what, path in tar_files(kind, key).items():
        steps.append({"if": _EVEN_AFTER_FAILURE, **_upload(f"{what}-{key}", path)})
    return steps


def _run(name: str, lines: Sequence[str], more_keys: Node | None = None) -> Node:
    step: Node = {"name": name}
    if more_keys:
        step |= more_keys
    step["run"] = "\n".join(lines)
    return step


def _upload(name: str, path: str) -> Node:
    options = {"name": name, "path": path, "overwrite": True}
    return {"uses": "actions/upload-artifact@v6", "with": options}


def _download(pattern: str) -> Node:
    options = {"pattern": pattern, "path": EXCHANGE, "merge-multiple": True}
    return {"uses": "actions/download-artifact@v7", "with": options}
