"""GitLab's pipeline for tags, which publishes wheels once they have passed their tests.

Every job is written out, as a trusted publisher on PyPI names a file of the repository.
"""

from __future__ import annotations

import dataclasses
import shlex

from archmatrix.ci import gitlab
from archmatrix.ci.document import Node
from archmatrix.ci.jobs import Job
from archmatrix.ci.setup import (
    NO_BUILD,
    PYPI_FILES,
    RELEASE_FILES,
    REQUIRE_DEVICE,
    Setup,
    gathering,
)
from archmatrix.matrix.objects import Matrix

_ATTACH = [
    'api="$CI_API_V4_URL/projects/$CI_PROJECT_ID"',
    'call() { curl --fail --silent --show-error --header "JOB-TOKEN: $CI_JOB_TOKEN" "$@"; }',
    'call "$api/releases/$CI_COMMIT_TAG" || '
    'call --data-urlencode "tag_name=$CI_COMMIT_TAG" "$api/releases"',
    f"""\
for file in {RELEASE_FILES}/*; do
  name="${{file##*/}}"
  url="$api/packages/generic/release/$CI_COMMIT_TAG/$(echo "$name" | sed 's/+/%2B/')"
  call --upload-file "$file" "$url"
  call --data-urlencode "name=$name" --data-urlencode "url=$url" \\
    "$api/releases/$CI_COMMIT_TAG/assets/links"
done""",
]


def pipeline(matrix: Matrix, setup: Setup, jobs: dict[str, list[Job]]) -> Node:
    """Return the pipeline. Each stage starts only once all of the earlier ones have passed."""
    document = gitlab.empty_pipeline(setup, ["shard", "build", "pack", "test", "publish"])
    document["workflow"] = {"rules": [{"if": "$CI_COMMIT_TAG =~ /^v/"}]}
    document["default"]["interruptible"] = False
    for job in jobs["shard"] + jobs["build"]:
        document[job.title] = gitlab.compiling_job(matrix, setup, job)
    document["sdist"] = _sdist_job(setup)
    document["wheel"] = gitlab.wheel_job(setup, "pack")
    for job in jobs["test"] + jobs["simulate"]:
        document[job.title] = _test_job(setup, job, jobs["build"])
    document["pypi"] = _pypi_job(setup)
    document["assets"] = _publishing_job(setup, _ATTACH)
    return document


def _sdist_job(setup: Setup) -> Node:
    node = gitlab.plain_job(setup, "pack", [setup.archmatrix("sdist")], setup.runner, variables={})
    node["needs"] = []
    node["artifacts"] = {"paths": [setup.dist]}
    return node


def _test_job(setup: Setup, job: Job, builds: list[Job]) -> Node:
    script = list(setup.commands)
    variables = {NO_BUILD: "1"}
    dependencies = ["wheel"]
    if job.runner:
        variables[REQUIRE_DEVICE] = "1"
    else:  # it packs a wheel again, with one build's twin
        script += [*gitlab.SET_UP_CACHES, setup.unpacking("artifacts")]
        dependencies += [each.title for each in builds]
    options = shlex.join(f"--only={build.id}" for build in job.builds)
    script.append(setup.testing_packed_wheels(options))
    node = gitlab.plain_job(setup, "test", script, job.runner or setup.runner, variables)
    node["dependencies"] = dependencies
    return node


def _pypi_job(setup: Setup) -> Node:
    with_only_uv = dataclasses.replace(setup, install=("uv>=0.9",) if setup.install else ())
    lines = with_only_uv.installing(f"$PWD/{gitlab.WORK}/venv")
    lines.append(f'if [ -n "$(ls {PYPI_FILES})" ]; then uv publish {PYPI_FILES}/*; fi')
    node = _publishing_job(setup, lines)
    node["environment"] = "pypi"
    node["id_tokens"] = {"PYPI_ID_TOKEN": {"aud": "pypi"}}
    return node


def _publishing_job(setup: Setup, lines: list[str]) -> Node:
    """Return a job that may publish. It has no checkout, and runs none of the project's code."""
    script = [*gathering(setup.dist), *lines]
    node = gitlab.plain_job(setup, "publish", [], setup.runner, {"GIT_STRATEGY": "empty"})
    return node | {"dependencies": ["sdist", "wheel"], "script": script}
