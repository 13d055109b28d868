"""GitLab CI: a pipeline with every job written out, and a parent that writes and starts it at run time."""

from __future__ import annotations

import shlex
from typing import Any

from archmatrix.ci.jobs import Job, packs_a_wheel
from archmatrix.ci.setup import EXCHANGE, NO_BUILD, TEST_VARIABLES, Setup, installing_ccache
from archmatrix.matrix.objects import Matrix

MOST_JOBS = 200
MOST_NEEDS = 50
Node = dict[str, Any]

# GitLab caches only what is in the checkout. Hidden, it is never taken for sources.
_WORK = ".archmatrix-ci"
_FORK = (
    "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_PROJECT_ID"
)
_DUPLICATE = '$CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS'
_CACHES = [
    f'export ARCHMATRIX_CACHE="$PWD/{_WORK}" CCACHE_DIR="$PWD/{_WORK}/ccache"',
    # A toolchain has its own path written into it, and runners differ in where they put the checkout.
    f'[ "$(cat {_WORK}/toolchains/.checkout 2>/dev/null)" = "$PWD" ] || rm -rf {_WORK}/toolchains',
    f'mkdir -p {_WORK}/toolchains && echo "$PWD" > {_WORK}/toolchains/.checkout',
    installing_ccache(),
]


def _frame(setup: Setup, stages: list[str]) -> Node:
    # Where builds have runners of their own, no job at all is for forks.
    refused = [_DUPLICATE, *([_FORK] if setup.runner and not setup.allow_forks else [])]
    return {
        "workflow": {
            "rules": [*({"if": rule, "when": "never"} for rule in refused), {"when": "always"}]
        },
        "stages": stages,
        "variables": {"GIT_SUBMODULE_STRATEGY": "recursive"},
        "default": {"image": setup.image, "interruptible": True},
    }


def _job(
    setup: Setup, stage: str, script: list[str], labels: tuple[str, ...], **variables: object
) -> Node:
    # GitLab expands variables in a tag, once. A label that looks like one is passed through a literal variable.
    tags = []
    for index, label in enumerate(labels):
        if "$" in label or "%" in label:
            variables[f"RUNNER_LABEL_{index}"] = {"value": label, "expand": False}
            label = f"$RUNNER_LABEL_{index}"
        tags.append(label)
    script = [*setup.installing(f"$PWD/{_WORK}/venv"), *script]
    job = {"stage": stage, "tags": tags, "variables": variables, "script": script}
    return {key: value for key, value in job.items() if value}


def _session(setup: Setup, job: Job, before: list[str]) -> Node:
    # Not in `after_script`, which has a short time limit and, under gitlab-ci-local, a cleaned checkout.
    ending = [*setup.packing(job.key, artifacts=job.kind == "build"), '[ "$status" = 0 ]']
    script = [
        *setup.commands,
        *before,
        "status=0",
        f"{setup.nox} -s {shlex.join(setup.prefix + name for name in job.names)} || status=$?",
        *ending,
    ]
    variables = (TEST_VARIABLES if job.kind == "test" else {}) | (
        {NO_BUILD: "0"} if job.needs_tree else {}
    )
    packed = [
        f"{EXCHANGE}/{what}-{job.key}.tar"
        for what in ("records", "artifacts")[: 2 if job.kind == "build" else 1]
    ]
    return _job(
        setup,
        "test" if job.kind == "test" else "build",
        script,
        job.runner or setup.runner,
        **variables,
    ) | {
        "artifacts": {"when": "always", "expire_in": "1 week", "paths": packed},
    }


def _compiling(matrix: Matrix, setup: Setup, job: Job) -> Node:
    caches = {
        f"toolchains-{job.toolchain_key(matrix)}": "toolchains",
        f"ccache-{job.key}": "ccache",
    }
    return _session(setup, job, _CACHES) | {
        "cache": [
            {"key": key, "paths": [f"{_WORK}/{folder}"], "when": "always"}
            for key, folder in caches.items()
        ]
    }


def _testing(setup: Setup, job: Job, producers: list[Job]) -> Node:
    # A failed build spares the GPU runner its job, unless other targets share either job.
    alone = len(job.names) == 1 and len(producers[0].names) == 1
    rules = [] if setup.allow_forks else [{"if": _FORK, "when": "never"}]
    before = [*setup.installing_for_tests(shlex.quote(job.backend)), setup.unpacking("artifacts")]
    return _session(setup, job, before) | {
        # `dependencies` has no limit, but waits for the whole stage.
        "needs" if len(producers) <= MOST_NEEDS else "dependencies": [
            producer.title for producer in producers
        ],
        "rules": [*rules, {"when": "on_success" if alone else "always"}],
    }


def pipeline(matrix: Matrix, setup: Setup, jobs: dict[str, list[Job]]) -> Node:
    document = _frame(setup, ["build", "test", "report"])
    document |= {job.title: _compiling(matrix, setup, job) for job in jobs["build"] + jobs["floor"]}
    document |= {
        job.title: _testing(setup, job, job.producers(jobs["build"])) for job in jobs["test"]
    }
    if packs_a_wheel(matrix, jobs):
        packing = _job(setup, "test", setup.packing_wheel, setup.runner, **{NO_BUILD: "1"})
        document["wheel"] = packing | {"artifacts": {"paths": [setup.dist]}}
    # With no `needs`, it waits for every earlier job and gets the results of all, however many there are.
    document["report"] = _job(
        setup,
        "report",
        [setup.unpacking("records"), f"{setup.nox} -s {setup.prefix}report"],
        setup.runner,
    ) | {
        "when": "always",
        "artifacts": {
            "when": "always",
            "paths": [setup.report],
            "reports": {"junit": f"{setup.report}/junit.xml"},
        },
    }
    return document


def parent(setup: Setup) -> Node:
    child = f"{EXCHANGE}/pipeline.yml"
    command = f"{setup.archmatrix('ci', 'gitlab', *setup.plan_arguments)} --output {child}"
    script, variables = [command], {}
    if setup.changed_since:
        fetch = "git fetch --quiet origin '+refs/heads/*:refs/remotes/origin/*' || true"
        since = shlex.quote(f"--changed-since={setup.changed_since}")
        script = [
            f'if [ -n "$CI_MERGE_REQUEST_IID" ]; then {fetch}; {command} {since}; else {command}; fi'
        ]
        variables = {"GIT_DEPTH": "0"}
    return _frame(setup, ["plan", "run"]) | {
        "plan": _job(setup, "plan", script, setup.runner, **variables)
        | {"artifacts": {"paths": [child]}},
        "matrix": {
            "stage": "run",
            "needs": ["plan"],
            "trigger": {"include": [{"artifact": child, "job": "plan"}], "strategy": "depend"},
        },
    }
