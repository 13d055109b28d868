"""The workflow for tags, which publishes wheels once they have passed their tests."""

from __future__ import annotations

from archmatrix.ci.document import Node
from archmatrix.ci.github import fan_out, steps
from archmatrix.ci.setup import NO_BUILD, PYPI_FILES, RELEASE_FILES, Setup, gathering

_TESTED = (
    "!cancelled() && needs.wheel.result == 'success' && needs.sdist.result == 'success'"
    " && (needs.test.result == 'success' || needs.plan.outputs.test == '')"
    " && (needs.simulate.result == 'success' || needs.plan.outputs.simulate == '')"
)
"""Spelt out, as GitHub would skip a job that comes after one with nothing to do."""


def workflow(setup: Setup) -> Node:
    fan_out.refuse_expressions(setup)
    return {
        "name": "release",
        "on": {"push": {"tags": ["v*"]}},
        "permissions": {"contents": "read"},
        "concurrency": {"group": "${{ github.workflow_ref }}", "cancel-in-progress": False},
        "defaults": {"run": {"shell": "bash"}},
        "jobs": {
            "plan": fan_out.plan_job(setup, with_wheel=False),
            "shard": fan_out.shard_job(setup),
            "build": fan_out.build_job(setup),
            "sdist": _sdist_job(setup),
            "wheel": fan_out.wheel_job(setup),
            "test": _test_job(setup, "test"),
            "simulate": _test_job(setup, "simulate"),
            "pypi": _pypi_job(),
            "assets": _assets_job(),
        },
    }


def _sdist_job(setup: Setup) -> Node:
    return {
        "runs-on": setup.runner,
        "steps": [
            *steps.first_steps(setup),
            steps.run("Pack the sources", [setup.archmatrix("sdist")]),
            steps.upload("dist-sources", setup.dist),
        ],
    }


def _test_job(setup: Setup, kind: str) -> Node:
    preparation = [steps.download("dist-wheels", setup.dist)]
    if kind == "simulate":  # it packs a wheel again, with one build's twin
        preparation += steps.caches(setup)
        preparation.append(steps.download("artifacts-*"))
        preparation.append(steps.run("Unpack the artifacts", [setup.unpacking("artifacts")]))
    job = fan_out.session_job(setup, kind, preparation)
    job["needs"] = ["plan", "wheel"]
    job["if"] = steps.expression(
        f"!cancelled() && needs.wheel.result == 'success' && needs.plan.outputs.{kind} != ''"
    )
    job["env"][NO_BUILD] = "1"
    if kind == "test":
        fan_out.put_on_devices(job)
    return job


def _publishing_job(permissions: Node, last_step: Node) -> Node:
    """Return a job that may publish. It has no checkout, and runs none of the project's code."""
    return {
        "needs": ["plan", "sdist", "wheel", "test", "simulate"],
        "if": steps.expression(_TESTED),
        "runs-on": "ubuntu-24.04",
        "permissions": permissions,
        "steps": [
            steps.download("dist-*", "dist"),
            steps.run("Gather the files", gathering("dist")),
            last_step,
        ],
    }


def _pypi_job() -> Node:
    publish = {
        "name": "Publish on PyPI",
        "if": f"hashFiles('{PYPI_FILES}/*') != ''",
        "uses": steps.action("pypa/gh-action-pypi-publish"),
        "with": {"packages-dir": PYPI_FILES},
    }
    return {"environment": "pypi", **_publishing_job({"id-token": "write"}, publish)}


def _assets_job() -> Node:
    tag = '"$GITHUB_REF_NAME"'
    create = f"gh release create {tag} --verify-tag --generate-notes"
    lines = [
        f"gh release view {tag} > /dev/null || {create}",
        f"gh release upload {tag} --clobber {RELEASE_FILES}/*",
    ]
    env = {"GH_TOKEN": "${{ github.token }}", "GH_REPO": "${{ github.repository }}"}
    attach = steps.run("Attach them to the release", lines, {"env": env})
    return _publishing_job({"contents": "write"}, attach)
