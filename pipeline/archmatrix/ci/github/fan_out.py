"""The plan job, the jobs that run once for each of its entries, and the one that packs them."""

from __future__ import annotations

import dataclasses
import shlex

from archmatrix.ci.document import Node
from archmatrix.ci.github import steps
from archmatrix.ci.jobs import KINDS
from archmatrix.ci.setup import (
    NO_BUILD,
    REQUIRE_DEVICE,
    STARTING_A_SHARD,
    UNPACKING_COMPILED,
    Setup,
)
from archmatrix.model.errors import UsageError
from archmatrix.system import files

NOT_A_FORK = (
    "(github.event_name != 'pull_request'"
    " || github.event.pull_request.head.repo.full_name == github.repository)"
)


def refuse_expressions(setup: Setup) -> None:
    without_commands = dataclasses.replace(setup, commands=())
    if "${{" in files.to_json(without_commands):
        raise UsageError(
            "an option or a path holds `${{`, which GitHub would evaluate",
            "Only --setup may hold that.",
        )


def is_closed_to_forks(setup: Setup) -> bool:
    """Return whether no job at all is for forks.

    Any label but GitHub's own may belong to a self-hosted runner.
    """
    is_hosted = len(setup.runner) == 1 and setup.runner[0].startswith("ubuntu-")
    return not is_hosted and not setup.allow_forks


def plan_job(setup: Setup, *, with_wheel: bool) -> Node:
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
    if is_closed_to_forks(setup) and not setup.is_release:
        job["if"] = NOT_A_FORK
    job["runs-on"] = setup.runner
    job["outputs"] = {name: steps.expression(f"steps.plan.outputs.{name}") for name in names}
    job["steps"] = [
        *steps.first_steps(setup, history=bool(setup.changed_since)),
        steps.run("Read the matrix", lines, {"id": "plan"}),
    ]
    return job


def session_job(setup: Setup, kind: str, preparation: list[Node]) -> Node:
    """Return the job that runs once for each entry of the plan's matrix of this kind."""
    own = steps.first_steps(setup)
    if setup.commands:
        own.append(steps.run("Prepare the runner", setup.commands))
    own += preparation
    own.append(steps.run_sessions(setup, kind))
    if kind != "test" and not setup.is_release:
        own.append(steps.saving_compiled_code())
    own += steps.hand_on_results(setup, kind)
    return {
        "name": steps.expression(f"matrix.name || '{kind}'"),
        "needs": ["plan"],
        "if": f"needs.plan.outputs.{kind} != ''",
        "runs-on": setup.runner,
        "strategy": {
            "fail-fast": False,
            "matrix": steps.expression(f"fromJSON(needs.plan.outputs.{kind})"),
        },
        "env": {"SESSION": "${{ matrix.session }}", "KEY": "${{ matrix.key }}"},
        "steps": own,
    }


def shard_job(setup: Setup) -> Node:
    job = session_job(
        setup, "shard", [*steps.caches(setup), steps.run("Note the time", [STARTING_A_SHARD])]
    )
    job["env"]["SHARD"] = "${{ matrix.shard }}"
    return job


def build_job(setup: Setup) -> Node:
    """Return the job of each build. It compiles whatever a failed shard has left undone."""
    has_shards = {"if": "matrix.download"}
    from_shards = [
        has_shards | steps.download("${{ matrix.download }}"),
        steps.run("Take over what the shards compiled", [UNPACKING_COMPILED], has_shards),
    ]
    job = session_job(setup, "build", [*steps.caches(setup), *from_shards])
    job["needs"] = ["plan", "shard"]
    job["if"] = steps.expression("!cancelled() && needs.plan.outputs.build != ''")
    return job


def test_job(setup: Setup, kind: str) -> Node:
    preparation = steps.caches(setup) if kind == "simulate" else []
    install = setup.installing_for_tests('"$BACKEND"')
    if install:
        env = {"BACKEND": "${{ matrix.backend }}"}
        preparation.append(steps.run("Install what the tests need", install, {"env": env}))
    preparation.append(steps.download("${{ matrix.download }}"))
    preparation.append(steps.run("Unpack the artifact", [setup.unpacking("artifacts")]))

    job = session_job(setup, kind, preparation)
    job["needs"] = ["plan", "build"]
    condition = f"!cancelled() && needs.plan.outputs.{kind} != ''"
    job["env"] |= {NO_BUILD: "1", "NEEDS_TREE": "${{ matrix.needs_tree }}"}
    if kind == "test":
        put_on_devices(job)
        if not setup.allow_forks:
            condition += f" && {NOT_A_FORK}"
    job["if"] = steps.expression(condition)
    return job


def wheel_job(setup: Setup) -> Node:
    """Return the job that packs what all the builds have made."""
    # Left to itself, GitHub skips a job that comes after a skipped one, such as the shards'.
    condition = "!cancelled() && needs.build.result == 'success'"
    if setup.is_release:
        title, upload = "Pack the wheels", "dist-wheels"
    else:
        title, upload = "Pack and test the wheel", "wheels"
        condition += " && needs.plan.outputs.wheel != ''"
    return {
        "needs": ["plan", "build"],
        "if": steps.expression(condition),
        "runs-on": setup.runner,
        "env": {NO_BUILD: "1"},
        "steps": [
            *steps.first_steps(setup),
            steps.download("artifacts-*"),
            steps.run(title, setup.packing_wheel()),
            steps.upload(upload, setup.dist),
        ],
    }


def put_on_devices(job: Node) -> None:
    job["runs-on"] = "${{ matrix.runner }}"
    job["env"][REQUIRE_DEVICE] = "1"
