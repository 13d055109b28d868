"""Keeps the artifacts that a test or a wheel uses up to date, and unchanged while it does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from archmatrix.engine.again import GoAgain
from archmatrix.engine.workspace import Workspace
from archmatrix.model import switches
from archmatrix.model.errors import BuildError
from archmatrix.plan.builds import Build
from archmatrix.runtime import manifest as manifests
from archmatrix.system import files

Rebuild = Callable[[Workspace, list[Build]], object]

_NO_BUILD = "ARCHMATRIX_NO_BUILD"


def ensure(workspace: Workspace, builds: Sequence[Build], rebuild: Rebuild) -> None:
    """Build those that are missing or stale, unless ARCHMATRIX_NO_BUILD is set."""
    workspace.note_dropped_builds()
    if switches.is_on(_NO_BUILD):
        return
    pending = []
    for build in builds:
        needs_tree = bool(build.settings.test.coverage)  # its counters land there
        if workspace.must_build(workspace.adjusted(build), needs_tree=needs_tree):
            pending.append(build)
    if pending:
        rebuild(workspace, pending)


@contextmanager
def held(workspace: Workspace, builds: Sequence[Build]) -> Iterator[None]:
    """Keep other runs from changing the artifacts, once all are seen to be up to date.

    Raises GoAgain for one that is not, or under ARCHMATRIX_NO_BUILD an error.
    """
    with ExitStack() as locks:
        # In one order, so that two runs can't deadlock.
        for build in sorted(builds, key=lambda build: build.id):
            locks.enter_context(workspace.lock(build))
        _require_current(workspace, builds)
        yield


def _require_current(workspace: Workspace, builds: Sequence[Build]) -> None:
    faults = {}
    for build in builds:
        fault = _fault(workspace, build)
        if fault:
            faults[build.id] = fault
    if not faults:
        return
    listing = "; ".join(faults.values())
    if not switches.is_on(_NO_BUILD):
        raise GoAgain(listing)
    sessions = ", ".join(f"build-{name}" for name in faults)
    remedy = f"Run {sessions} on these sources, and bring its artifact here."
    raise BuildError(f"{listing}, and {_NO_BUILD} is set", remedy)


def _fault(workspace: Workspace, build: Build) -> str | None:
    folder = workspace.layout.artifacts / build.id
    if not (folder / manifests.NAME).exists():
        return f"{files.shown(folder)} is missing"
    reason = workspace.why_stale(workspace.adjusted(build), record=None)
    return f"{files.shown(folder)} is stale: {reason}" if reason else None
