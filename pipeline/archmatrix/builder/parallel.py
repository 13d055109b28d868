"""Runs many builds at once, going on past failures."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from archmatrix.builder import watching
from archmatrix.engine.workspace import Outcome, Workspace
from archmatrix.matrix import loader, sources
from archmatrix.plan.builds import Build
from archmatrix.system import threads


def build_all(workspace: Workspace, builds: Sequence[Build]) -> list[Outcome]:
    """Bring each build up to date, and return their outcomes in the same order."""
    workspace.expect(builds)
    workspace.note_dropped_builds()
    builds = [workspace.adjusted(build) for build in builds]
    seen: dict[str, str] = {}  # builds share most of their inputs
    pending = []
    with sources.listing_once():
        for build in builds:
            if workspace.must_build(build, needs_tree=True, seen=seen):
                pending.append(build)
    pending_ids = {build.id for build in pending}
    outcomes = {}
    for build in builds:
        if build.id not in pending_ids:
            outcomes[build.id] = workspace.up_to_date(build)
    if pending:
        for outcome in _build_at_once(workspace, pending):
            outcomes[outcome.build.id] = outcome
    if watching.is_wanted(workspace):
        for build in builds:
            if outcomes[build.id].manifest:
                watching.write(workspace, build)
    return [outcomes[build.id] for build in builds]


def _build_at_once(workspace: Workspace, builds: list[Build]) -> Iterable[Outcome]:
    # This brings the binary readers, which a run with nothing to build does without.
    from archmatrix.builder.build import build_one

    backends = {build.backend.name: build.backend for build in builds}
    problems = sources.check(workspace.matrix, list(backends.values()))
    loader.report(workspace.matrix, problems)
    _ = workspace.budget  # measured once, before the builds take any memory
    return threads.each(lambda build: build_one(workspace, build), builds)
