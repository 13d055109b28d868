"""Tests one build's artifact, building it first where it is missing or stale."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from archmatrix.engine import again, module_links
from archmatrix.engine.attempts import Attempt, Record
from archmatrix.engine.workspace import Workspace
from archmatrix.frameworks import known as frameworks
from archmatrix.model import placeholders
from archmatrix.model.errors import MachineError
from archmatrix.model.venues import Venue
from archmatrix.plan.builds import Build
from archmatrix.runtime import fitness
from archmatrix.runtime import manifest as manifests
from archmatrix.simulator.simulation import FINDINGS
from archmatrix.system import console, files
from archmatrix.testing import (
    coverage,
    current,
    environments,
    narrowing,
    simulating,
    variables,
    verdicts,
)
from archmatrix.testing.cases import Case
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place
from archmatrix.testing.subject import Subject, subject_for
from archmatrix.testing.suites import Suites


def test(
    workspace: Workspace, build: Build, pytest_arguments: Sequence[str], rebuild: current.Rebuild
) -> Record:
    """Test a build, and return the record of a pass or of a test that could not run here.

    Raises for a failure.
    """
    is_narrowed = narrowing.is_narrowed(workspace.matrix, build, pytest_arguments)
    kind = "narrowed-test" if is_narrowed else "test"
    attempt = Attempt(workspace.layout, kind, build.id, build.backend.name)

    def build_and_test() -> Record:
        current.ensure(workspace, [build], rebuild)
        with current.held(workspace, [build]):
            return _test(workspace, workspace.adjusted(build), pytest_arguments, attempt)

    with attempt.recording_failure():
        return again.until_settled(build_and_test)


def _test(
    workspace: Workspace, build: Build, pytest_arguments: Sequence[str], attempt: Attempt
) -> Record:
    manifest = manifests.read(workspace.layout.artifacts / build.id)
    attempt.record["manifest"] = manifest
    subject = subject_for(workspace, build, manifest)
    place, suites = _locate(subject)
    attempt.record["venue"] = place.venue.value
    attempt.record["lacking"] = fitness.kernels_lacking(build.backend, manifest, place.chip)
    if not suites:
        attempt.record["cases"] = []
        return attempt.finish(place.venue.value, place.about)

    running = place.twin or subject
    tree = running.workspace.tree(build)
    if build.settings.test.coverage:
        coverage.reset(tree)
    with module_links.pointing_at(workspace.matrix, workspace.layout, suites.artifact):
        cases = _run_suites(suites, running, place, tree, pytest_arguments)
    attempt.record["cases"] = [case.as_entry() for case in cases]
    attempt.record["stopped_early"] = suites.stopped_early
    verdict = verdicts.judge(build, cases, place, suites.findings)
    attempt.record["venue"] = verdict.venue.value
    if build.settings.test.coverage and verdict.venue.has_run:
        record = running.workspace.input_record(build)
        compiler = record.compiler if record else ""
        coverage.write(tree, workspace.matrix.root, manifest["sources"], compiler)

    summary = f"{verdict.counts}; {verdict.venue.words}, {verdict.about}"
    if attempt.record["kind"] != "test":
        summary += "; reports don't count a narrowed run"
    return attempt.finish(verdict.venue.value, summary)


def _locate(subject: Subject) -> tuple[Place, Suites | None]:
    """Return where the tests run, and unless that is nowhere, what runs them."""
    place = locations.find(subject)
    if place.venue is Venue.NOT_RUN:
        return place, None
    try:
        return place, _prepare_suites(subject, place)
    except MachineError as error:
        return locations.nowhere(str(error)), None


def _prepare_suites(subject: Subject, place: Place) -> Suites:
    build = subject.build
    running = place.twin or subject
    home = environments.for_artifact(subject.matrix, build, subject.manifest)
    scratch = subject.workspace.layout.private("tests", build.id)
    files.remove(scratch)
    scratch.mkdir(parents=True)
    env = variables.for_place(running, place, home)
    env |= variables.for_plugin(build, subject.manifest, place, running.folder, scratch)
    env |= frameworks.for_build(subject.matrix, build).test_variables(running.folder, scratch, env)
    findings = None
    if place.venue is Venue.SIMULATED:
        sites = [str(environments.site_packages(home))] if home else sys.path
        env |= simulating.start(subject, place, sites, scratch, env)
        findings = scratch / FINDINGS
    if place.twin:
        env["ARCHMATRIX_TWIN"] = str(place.twin.folder)  # for tests that call `load` themselves
    return Suites(
        root=subject.matrix.root,
        artifact=running.folder,
        scratch=scratch,
        env=env,
        python=str(home / "bin" / "python") if home else subject.values["python"],
        launcher=place.launcher,
        native=manifests.is_native(subject.manifest),
        findings=findings,
    )


def _run_suites(
    suites: Suites, subject: Subject, place: Place, tree: Path, pytest_arguments: Sequence[str]
) -> list[Case]:
    """Run CTest, pytest and the commands of `test.run`, as far as the matrix has them."""
    settings = subject.build.settings.test
    values = {**subject.values, "python": suites.python}
    cases = []
    if settings.ctest:
        cases += suites.ctest(tree, place.devices)
    paths = placeholders.fill_all(settings.pytest, values)
    if paths:
        words = narrowing.pytest_words(suites.root, paths, pytest_arguments)
        cases += suites.pytest(words, variables.preloaded(subject.manifest))
    elif pytest_arguments:
        unused = " ".join(pytest_arguments)
        console.notice(f"note: the matrix has no test.pytest, so nothing takes {unused}")
    for command in settings.run:
        cases.append(suites.command(placeholders.fill_all(command, values)))
    return cases + verdicts.stray_faults(cases, suites.findings)
