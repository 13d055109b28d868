"""The steps that GitHub's jobs are made of."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from archmatrix.ci.document import Node
from archmatrix.ci.setup import (
    EXCHANGE,
    NO_BUILD,
    Setup,
    installing_ccache,
    tar_files,
)

_ACTIONS = {
    "actions/cache": ("v6.1.0", "55cc8345863c7cc4c66a329aec7e433d2d1c52a9"),
    "actions/checkout": ("v7.0.1", "3d3c42e5aac5ba805825da76410c181273ba90b1"),
    "actions/download-artifact": ("v8.0.1", "3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c"),
    "actions/setup-python": ("v7.0.0", "5fda3b95a4ea91299a34e894583c3862153e4b97"),
    "actions/upload-artifact": ("v7.0.1", "043fb46d1a93c77aae656e7c1c64a875d1fc6a0a"),
    "astral-sh/setup-uv": ("v9.0.0", "c771a70e6277c0a99b617c7a806ffedaca235ff9"),
    "pypa/gh-action-pypi-publish": ("v1.13.0", "ed0c53931b1dc9bd32cbe73a98c7f6766f8a527e"),
}
"""The release of each action that is used, and its commit. A tag could be moved."""
_COMPILED_PREFIX = "ccache-${{ runner.arch }}-${{ matrix.key }}@"
_COMPILED_CODE = {
    "path": "${{ runner.temp }}/ccache",
    "key": _COMPILED_PREFIX + "${{ github.run_id }}-${{ github.run_attempt }}",
}
_MOST_MINUTES = 340
"""For a session. GitHub ends a job after 360, with no time left to save anything."""
_READ_SESSIONS = 'read -ra sessions <<< "$SESSION"'
EVEN_AFTER_FAILURE = "${{ !cancelled() }}"


def action(name: str) -> str:
    """Return what a step `uses`. The name may go on to a folder within the repository."""
    repository = "/".join(name.split("/")[:2])
    _, commit = _ACTIONS[repository]
    return f"{name}@{commit}"


def with_release_names(workflow: str) -> str:
    """Return a workflow's text with a comment after each commit, as Dependabot reads them."""
    for release, commit in _ACTIONS.values():
        workflow = workflow.replace(f"@{commit}\n", f"@{commit} # {release}\n")
    return workflow


def expression(text: str) -> str:
    return "${{ " + text + " }}"


def first_steps(setup: Setup, *, history: bool = False) -> list[Node]:
    """Return the steps that check out the repository and install archmatrix."""
    options: Node = {"persist-credentials": False, "submodules": "recursive"}
    if history:
        options["fetch-depth"] = 0
    steps: list[Node] = [{"uses": action("actions/checkout"), "with": options}]
    install = setup.installing("$RUNNER_TEMP/venv")
    if install:
        install.append('echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"')
        steps += _get_python(setup.python)
        steps.append(run("Install archmatrix", install))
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
        {"if": hosted, "uses": action("actions/setup-python"), "with": {"python-version": version}},
        {"if": elsewhere, "uses": action("astral-sh/setup-uv"), "with": {"enable-cache": False}},
        run("Get Python", lines, {"if": elsewhere}),
    ]


def caches(setup: Setup) -> list[Node]:
    """Return the steps that set up the caches. A release trusts nothing that other runs left."""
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
    setting_up = run("Set up the caches", lines)
    if setup.is_release:
        return [setting_up]
    return [
        setting_up,
        {"name": "Cache toolchains", "uses": action("actions/cache"), "with": toolchains},
        {
            "name": "Restore compiled code",
            "uses": action("actions/cache/restore"),
            "with": compiled,
        },
    ]


def saving_compiled_code() -> Node:
    """Return the step by which a job that fails or is cut off keeps what it has compiled."""
    return {
        "name": "Save compiled code",
        "if": "always()",
        "uses": action("actions/cache/save"),
        "with": dict(_COMPILED_CODE),
    }


def run_sessions(setup: Setup, kind: str) -> Node:
    is_test = kind in ("test", "simulate")
    if is_test and setup.is_release:
        command = setup.testing_packed_wheels('"${sessions[@]/#test-/--only=}"')
        return run("Test the wheels", [_READ_SESSIONS, command], {"timeout-minutes": _MOST_MINUTES})
    lines = []
    if is_test:
        lines.append(f'if [ "$NEEDS_TREE" = true ]; then unset {NO_BUILD}; fi  # coverage')
    lines.append(_READ_SESSIONS)
    names = "sessions[@]"
    if setup.prefix:
        names += f"/#/{setup.prefix}"  # bash puts it before each name
    share = ' -- --shard="$SHARD"' if kind == "shard" else ""
    lines.append(f'{setup.nox} -s "${{{names}}}"{share}')
    return run("Run the session", lines, {"timeout-minutes": _MOST_MINUTES})


def hand_on_results(setup: Setup, kind: str) -> list[Node]:
    if setup.is_release and kind in ("test", "simulate"):  # no report shows a wheel's tests
        return []
    steps = [run("Pack the results", setup.packing(kind, "$KEY"), {"if": EVEN_AFTER_FAILURE})]
    key = "${{ matrix.key }}"
    for what, path in tar_files(kind, key).items():
        steps.append({"if": EVEN_AFTER_FAILURE, **upload(f"{what}-{key}", path)})
    return steps


def run(name: str, lines: Sequence[str], more_keys: Node | None = None) -> Node:
    step: Node = {"name": name}
    if more_keys:
        step |= more_keys
    step["run"] = "\n".join(lines)
    return step


def upload(name: str, path: str) -> Node:
    options = {"name": name, "path": path, "overwrite": True}
    return {"uses": action("actions/upload-artifact"), "with": options}


def download(pattern: str, path: str = EXCHANGE) -> Node:
    options = {"pattern": pattern, "path": path, "merge-multiple": True}
    return {"uses": action("actions/download-artifact"), "with": options}
