"""Tests one build's artifact, building it first where it is missing or stale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from archmatrix.engine import again, module_links
from archmatrix.engine.attempts import Attempt, Record
from archmatrix.engine.workspace import Workspace
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError, MachineError
from archmatrix.model.venues import Venue
from archmatrix.plan.builds import Build
from archmatrix.runtime import fitness
from archmatrix.runtime import manifest as manifests
from archmatrix.system import console, files
from archmatrix.testing import coverage, current, environments, narrowing, variables
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place, Subject
from archmatrix.testing.suites import Case, Suites

_FAILURES_LISTED = 10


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
    subject = variables.subject_for(workspace, build, manifest)
    place, home = _locate(subject)
    attempt.record["venue"] = place.venue.value
    attempt.record["lacking"] = fitness.kernels_lacking(build.backend, manifest, place.chip)
    if place.venue is Venue.NOT_RUN:
        attempt.record["cases"] = []
        return attempt.finish(place.venue.value, place.about)

    tree = workspace.tree(build)
    if build.settings.test.coverage:
        coverage.reset(tree)
    suites = _prepare_suites(workspace, subject, place, home)
    with module_links.pointing_at(workspace.matrix, workspace.layout, suites.artifact):
        cases = _run_suites(suites, subject, place, tree, pytest_arguments)
    attempt.record["cases"] = [case.as_entry() for case in cases]
    attempt.record["stopped_early"] = suites.stopped_early
    counts = tally(build, cases)
    if build.settings.test.coverage:
        record = workspace.input_record(build)
        compiler = record.compiler if record else ""
        coverage.write(tree, workspace.matrix.root, manifest["sources"], compiler)

    summary = f"{counts}; {place.venue.words}, {place.about}"
    if attempt.record["kind"] != "test":
        summary += "; reports don't count a narrowed run"
    return attempt.finish(place.venue.value, summary)


def _locate(subject: Subject) -> tuple[Place, Path | None]:
    """Return where the tests can run, and their Python environment where ours won't do."""
    place = locations.find(subject)
    if place.venue is Venue.NOT_RUN:
        return place, None
    try:
        return place, environments.for_artifact(subject.build, subject.manifest)
    except MachineError as error:
        return locations.nowhere(str(error)), None


def _prepare_suites(
    workspace: Workspace, subject: Subject, place: Place, home: Path | None
) -> Suites:
    build = subject.build
    artifact = workspace.layout.artifacts / build.id
    scratch = workspace.layout.private("tests", build.id)
    files.remove(scratch)
    scratch.mkdir(parents=True)
    env = variables.for_place(subject, place, home)
    env |= variables.for_plugin(build, subject.manifest, place, artifact, scratch)
    python = str(home / "bin" / "python") if home else subject.values["python"]
    return Suites(
        root=workspace.matrix.root,
        artifact=artifact,
        scratch=scratch,
        env=env,
        python=python,
        launcher=place.launcher,
        native=manifests.is_native(subject.manifest),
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
    return cases


def tally(build: Build, cases: Sequence[Case]) -> str:
    """Return the counts of a run in words. Raises unless some test passed and none failed."""
    failed = [case for case in cases if case.outcome == "failed"]
    if failed:
        lines = [f"{len(failed)} of {len(cases)} tests failed for {build.id}:"]
        for case in failed[:_FAILURES_LISTED]:
            first_line = case.message.partition("\n")[0]
            lines.append(f"    {case.name}: {first_line}")
        raise BuildError("\n".join(lines))
    counts = Counter(case.outcome for case in cases)
    if not counts["passed"]:
        remedy = "Name some under test.pytest or test.run, or add CTest tests."
        if cases:
            remedy = "All were skipped."
        raise BuildError(f"no test ran for {build.id}", remedy)
    return f"{counts['passed']} passed and {counts['skipped']} skipped"
