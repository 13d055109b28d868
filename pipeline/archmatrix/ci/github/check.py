"""The workflow for pushes and pull requests."""

from __future__ import annotations

from archmatrix.ci.document import Node
from archmatrix.ci.github import fan_out, steps
from archmatrix.ci.jobs import KINDS
from archmatrix.ci.setup import (
    Setup,
)


def workflow(setup: Setup, branch: str, *, with_wheel: bool) -> Node:
    fan_out.refuse_expressions(setup)
    jobs = {
        "plan": fan_out.plan_job(setup, with_wheel=with_wheel),
        "shard": fan_out.shard_job(setup),
        "build": fan_out.build_job(setup),
        "floor": fan_out.session_job(setup, "floor", steps.caches(setup)),
        "test": fan_out.test_job(setup, "test"),
        "simulate": fan_out.test_job(setup, "simulate"),
    }
    if with_wheel:
        jobs["wheel"] = fan_out.wheel_job(setup)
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


def _report_job(setup: Setup) -> Node:
    condition = "always()"
    if fan_out.is_closed_to_forks(setup):
        condition += f" && {fan_out.NOT_A_FORK}"
    return {
        "needs": ["plan", *KINDS],
        "if": steps.expression(condition),
        "runs-on": setup.runner,
        "steps": [
            *steps.first_steps(setup),
            steps.download("records-*"),
            steps.run("Merge the results", setup.reporting()),
            {"if": steps.EVEN_AFTER_FAILURE, **steps.upload("report", setup.report)},
        ],
    }
