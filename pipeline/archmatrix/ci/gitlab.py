"""GitLab CI: a pipeline with every job written out, and a parent that writes and starts it."""

from __future__ import annotations

import shlex

from archmatrix.ci.document import Node
from archmatrix.ci.jobs import Job, packs_a_wheel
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
from archmatrix.model.load_rules import Words

MOST_JOBS = 200
MOST_NEEDS = 50

# GitLab caches only what is in the checkout. Hidden, it is never taken for sources.
WORK = ".archmatrix-ci"
_FORK = (
    "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_PROJECT_ID"
)
_DUPLICATE = '$CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS'
SET_UP_CACHES = [
    f'export ARCHMATRIX_CACHE="$PWD/{WORK}" CCACHE_DIR="$PWD/{WORK}/ccache"',
    # A toolchain has its own path written into it, and runners differ in where they check out.
    f'[ "$(cat {WORK}/toolchains/.checkout 2>/dev/null)" = "$PWD" ] || rm -rf {WORK}/toolchains',
    f'mkdir -p {WORK}/toolchains && echo "$PWD" > {WORK}/toolchains/.checkout',
    installing_ccache(),
]


def pipeline(matrix: Matrix, setup: Setup, jobs: dict[str, list[Job]]) -> Node:
    """Return a pipeline with every job written out."""
    document = empty_pipeline(setup, ["build", "test", "report"])
    if jobs["shard"]:
        document["stages"].insert(0, "shard")
    for job in jobs["shard"] + jobs["build"] + jobs["floor"]:
        document[job.title] = compiling_job(matrix, setup, job)
    for job in jobs["test"] + jobs["simulate"]:
        document[job.title] = _test_job(matrix, setup, job, job.producers(jobs["build"]))
    if packs_a_wheel(matrix, jobs):
        document["wheel"] = wheel_job(setup, "test")
    document["report"] = _report_job(setup)
    return document


def parent(setup: Setup) -> Node:
    """Return a pipeline that writes the whole one at run time, and starts it."""
    child = f"{EXCHANGE}/pipeline.yml"
    document = empty_pipeline(setup, ["plan", "run"])
    document["plan"] = _plan_job(setup, child)
    document["matrix"] = {
        "stage": "run",
        "needs": ["plan"],
        "trigger": {"include": [{"artifact": child, "job": "plan"}], "strategy": "depend"},
    }
    return document


def empty_pipeline(setup: Setup, stages: list[str]) -> Node:
    rules = [{"if": _DUPLICATE, "when": "never"}]
    # Where builds have runners of their own, no job at all is for forks.
    if setup.runner and not setup.allow_forks:
        rules.append({"if": _FORK, "when": "never"})
    rules.append({"when": "always"})
    return {
        "workflow": {"rules": rules},
        "stages": stages,
        "variables": {"GIT_SUBMODULE_STRATEGY": "recursive"},
        "default": {"image": setup.image, "interruptible": True},
    }


def _plan_job(setup: Setup, child: str) -> Node:
    command = setup.archmatrix("ci", "gitlab", *setup.plan_arguments) + f" --output {child}"
    variables = {}
    if setup.changed_since:
        fetch = "git fetch --quiet origin '+refs/heads/*:refs/remotes/origin/*' || true"
        since = shlex.quote(f"--changed-since={setup.changed_since}")
        narrowed = f"{fetch}; {command} {since}"
        command = f'if [ -n "$CI_MERGE_REQUEST_IID" ]; then {narrowed}; else {command}; fi'
        variables["GIT_DEPTH"] = "0"
    node = plain_job(setup, "plan", [command], setup.runner, variables)
    node["artifacts"] = {"paths": [child]}
    return node


def compiling_job(matrix: Matrix, setup: Setup, job: Job) -> Node:
    preparation = list(SET_UP_CACHES)
    if job.shard:
        preparation.append(STARTING_A_SHARD)
    if job.shards:
        preparation.append(UNPACKING_COMPILED)
    node = _session_job(setup, job, "shard" if job.shard else "build", preparation, variables={})
    if not setup.is_release:  # which trusts nothing that other pipelines left
        node["cache"] = _caches(matrix, job)
    if job.shards:
        node["dependencies"] = [shard.title for shard in job.shards]
        node["when"] = "always"  # it compiles whatever a failed shard has left undone
    elif not job.shard:
        node["needs"] = []
    return node


def _caches(matrix: Matrix, job: Job) -> list[Node]:
    return [_cache("toolchains", job.toolchain_key(matrix)), _cache("ccache", job.key)]


def _cache(folder: str, key: str) -> Node:
    return {"key": f"{folder}-{key}", "paths": [f"{WORK}/{folder}"], "when": "always"}


def _test_job(matrix: Matrix, setup: Setup, job: Job, producers: list[Job]) -> Node:
    preparation = setup.installing_for_tests(shlex.quote(job.backend))
    preparation.append(setup.unpacking("artifacts"))
    variables = {NO_BUILD: "0" if job.needs_tree else "1"}
    if job.runner:
        node = _session_job(setup, job, "test", preparation, {REQUIRE_DEVICE: "1", **variables})
    else:  # it builds a twin for the simulator
        node = _session_job(setup, job, "test", SET_UP_CACHES + preparation, variables)
        node["cache"] = _caches(matrix, job)

    titles = [producer.title for producer in producers]
    if len(titles) <= MOST_NEEDS:
        node["needs"] = titles
    else:
        node["dependencies"] = titles  # this has no limit, but waits for the whole stage

    rules = []
    if job.runner and not setup.allow_forks:
        rules.append({"if": _FORK, "when": "never"})
    # A failed build spares the GPU runner its job, unless other targets share either job.
    is_alone = len(job.names) == 1 and len(producers[0].names) == 1
    rules.append({"when": "on_success" if is_alone else "always"})
    node["rules"] = rules
    return node


def wheel_job(setup: Setup, stage: str) -> Node:
    node = plain_job(setup, stage, setup.packing_wheel(), setup.runner, {NO_BUILD: "1"})
    node["artifacts"] = {"paths": [setup.dist]}
    return node


def _report_job(setup: Setup) -> Node:
    # With no `needs`, it waits for every earlier job and gets the results of all, however many.
    node = plain_job(setup, "report", setup.reporting(), setup.runner, variables={})
    node["when"] = "always"
    node["artifacts"] = {
        "when": "always",
        "paths": [setup.report],
        "reports": {"junit": f"{setup.report}/junit.xml"},
    }
    return node


def _session_job(
    setup: Setup, job: Job, stage: str, preparation: list[str], variables: Node
) -> Node:
    """Return a job that runs Nox sessions, and hands on their results even if they fail."""
    command = f"{setup.nox} -s {shlex.join(setup.prefix + name for name in job.names)}"
    if job.shard:
        command += f" -- --shard={job.shard}"
    if job.kind in ("shard", "build"):  # GitLab saves no cache of a job that it has to stop
        command = f'timeout "$((${{CI_JOB_TIMEOUT:-0}} * 9 / 10))" {command}'
    script = [
        *setup.commands,
        *preparation,
        "status=0",
        f"{command} || status=$?",
        # Not in `after_script`, which has a short time limit and, under gitlab-ci-local, a cleaned
        # checkout.
        *setup.packing(job.kind, job.key),
        '[ "$status" = 0 ]',
    ]
    node = plain_job(setup, stage, script, job.runner or setup.runner, variables)
    tars = tar_files(job.kind, job.key)
    node["artifacts"] = {"when": "always", "expire_in": "1 week", "paths": list(tars.values())}
    return node


def plain_job(setup: Setup, stage: str, script: list[str], labels: Words, variables: Node) -> Node:
    """Return a job that installs archmatrix and runs a script, on a runner with these labels."""
    variables = dict(variables)
    tags = []
    for index, label in enumerate(labels):
        # GitLab expands variables in a tag, once. So a label that looks like one is passed
        # through a literal variable.
        if "$" in label or "%" in label:
            name = f"RUNNER_LABEL_{index}"
            variables[name] = {"value": label, "expand": False}
            tags.append(f"${name}")
        else:
            tags.append(label)

    node: Node = {"stage": stage}
    if tags:
        node["tags"] = tags
    if variables:
        node["variables"] = variables
    node["script"] = setup.installing(f"$PWD/{WORK}/venv") + script
    return node
