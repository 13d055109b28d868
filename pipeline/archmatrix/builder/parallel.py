"""Runs many builds at once, going on past failures."""

from __future__ import annotations

from collections.abc import Sequence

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
    with sources.listing_once():
        pending = [
            build for build in builds if workspace.why_build(build, needs_tree=True, seen=seen)
        ]
    pending_ids = {build.id for build in pending}
    outcomes = {
        build.id: workspace.up_to_date(build) for build in builds if build.id not in pending_ids
    }
    if pending:
        from archmatrix.builder.build import (
            build_one,
        )  # with the binary readers, which a no-op does without

        backends = {build.backend.name: build.backend for build in pending}
        loader.report(workspace.matrix, sources.check(workspace.matrix, list(backends.values())))
        assert workspace.budget  # measured once, before the builds take any memory
        for outcome in threads.each(lambda build: build_one(workspace, build), pending):
            outcomes[outcome.build.id] = outcome
    return [outcomes[build.id] for build in builds]
