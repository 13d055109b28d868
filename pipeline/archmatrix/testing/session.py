"""Tests one build's artifact, building it first where it is missing or stale."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from archmatrix.engine import again
from archmatrix.engine.attempts import Attempt, Record
from archmatrix.engine.job import placeholder_values
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError, MachineError, UsageError
from archmatrix.model.venues import Venue
from archmatrix.plan.builds import Build
from archmatrix.runtime import fitness, libraries
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files
from archmatrix.testing import coverage, current, environments, real_libraries
from archmatrix.testing.locations import known as locations
from archmatrix.testing.locations.base import Place, Subject
from archmatrix.testing.suites import Case, Suites
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.recipes import Needs

_SELECTING = re.compile(
    r"-[qsvxl]*[km]|--(deselect|ignore|lf$|last-failed$|sw$|sw-|stepwise|co$|collect-?only|setup-(only|plan))"
)
_SANITIZER = re.compile(r"lib[at]san\.so")


def test(
    workspace: Workspace, build: Build, pytest_arguments: Sequence[str], rebuild: current.Rebuild
) -> Record:
    """Test a build, and return the record of a pass or of a test that could not run here. Raises for a failure."""
    kind = "narrowed-test" if _is_narrowed(workspace.matrix, build, pytest_arguments) else "test"
    attempt = Attempt(workspace.layout, kind, build.id, build.backend.name)

    def build_and_test() -> Record:
        current.ensure(workspace, [build], rebuild)
        with current.held(workspace, [build]):
            return _test(workspace, workspace.adjusted(build), pytest_arguments, attempt)

    with attempt.recording_failure():
        return again.until_settled(build_and_test)


def _is_narrowed(matrix: Matrix, build: Build, pytest_arguments: Sequence[str]) -> bool:
    """Return whether the user's arguments, or PYTEST_ADDOPTS, leave some of the suite out."""
    paths = placeholders.fill_all(
        build.settings.test.pytest,
        {"root": str(matrix.root), "source_dir": str(matrix.source(build.backend))},
    )
    words = [*pytest_arguments, *os.environ.get("PYTEST_ADDOPTS", "").split()]
    return bool(paths) and any(
        _SELECTING.match(word) or _names_a_test(matrix.root, word, paths) for word in words
    )


def _toolchain_if_named(workspace: Workspace, build: Build, manifest: Manifest) -> Toolchain | None:
    """Return the toolchain if a placeholder asks where it is. Tests need none otherwise."""
    settings, emulator = build.settings, build.backend.specialised(build.targets).emulator
    if re.search(
        r"\{(toolchain_root|compiler)\}",
        files.to_json([settings.env, settings.test, settings.launcher, emulator]),
    ):
        wanted = (
            {"the artifact": f"=={version}"}
            if (version := manifest["toolchain"]["version"])
            else {}
        )
        needs = Needs.of_build(workspace.matrix, build)._replace(versions=wanted)
        with suppress(MachineError, UsageError):
            return Chooser(workspace.matrix, needs).choose(may_fetch=False)
    return None


def _library_folders(
    matrix: Matrix, build: Build, manifest: Manifest, place: Place, home: Path | None
) -> list[str]:
    """Return the folders that the loader needs for the artifact's vendor libraries, and warn of any that is absent."""
    if manifest.get("machine") != os.uname().machine:
        return []
    on_device = place.venue is Venue.HARDWARE
    fetched = real_libraries.fetch(matrix, build, manifest) if on_device else []
    own = libraries.pip_folders([str(environments.site_packages(home))]) if home else []
    found = libraries.runtime_folders(build.backend, manifest["needs"], [*own, *fetched])
    # Only a warning, as the tests may bring them, with PyTorch or through a launcher.
    if on_device and (missing := [name for name, folder in found.items() if not folder]):
        advice = fitness.how_to_get(build.backend, manifest, missing)
        console.notice(f"warning: {build.id}: this machine lacks {', '.join(missing)}: {advice}.")
    return list(dict.fromkeys([*fetched, *filter(None, found.values())]))


def plugin_variables(
    build: Build, manifest: Manifest, place: Place, folder: Path, scratch: Path
) -> dict[str, str]:
    """Return the environment variables that tell our pytest plugin what is under test."""
    policy = build.settings.precision.get("tf32")
    session = {
        "report": str(scratch / "pytest.xml"),
        "emulated": place.venue is Venue.EMULATED,
        "launcher": place.launcher,
        "excluded": {
            entry["kernel"]: entry["reason"]
            for entry in manifest["excluded"]
            if "targets" not in entry
        },
        "tf32": policy and [build.backend.runtime.torch_device, policy],
    }
    return {"ARCHMATRIX_ARTIFACT": str(folder), "ARCHMATRIX_TEST_SESSION": files.to_json(session)}


def _test(
    workspace: Workspace, build: Build, pytest_arguments: Sequence[str], attempt: Attempt
) -> Record:
    matrix, settings, tree = workspace.matrix, build.settings, workspace.tree(build)
    folder = workspace.layout.artifacts / build.id
    attempt.record["manifest"] = manifest = manifests.read(folder)
    values = placeholder_values(
        matrix, build, workspace.layout, tree, _toolchain_if_named(workspace, build, manifest)
    )
    env = {**os.environ, **placeholders.fill_map(settings.env, values)}
    place = locations.find(
        Subject(matrix=matrix, build=build, manifest=manifest, values=values, env=env)
    )
    home = None
    try:
        home = (
            environments.for_artifact(build, manifest) if place.venue is not Venue.NOT_RUN else None
        )
    except MachineError as error:
        place = locations.nowhere(str(error))
    attempt.record["venue"] = place.venue.value
    if place.venue is Venue.NOT_RUN:
        attempt.record["cases"] = []
        return attempt.finish(place.venue.value, place.about)

    files.remove(scratch := workspace.layout.private("tests", build.id))
    scratch.mkdir(parents=True)
    if settings.test.coverage:
        coverage.reset(tree)
    if home:
        values["python"] = str(home / "bin" / "python")
        env["PATH"] = os.pathsep.join([str(home / "bin"), env.get("PATH", os.defpath)])
    folders = _library_folders(matrix, build, manifest, place, home)
    env |= {**place.env, **plugin_variables(build, manifest, place, folder, scratch)}
    if folders:
        env["LD_LIBRARY_PATH"] = os.pathsep.join(
            filter(None, [env.get("LD_LIBRARY_PATH"), *folders])
        )
    suites = Suites(
        matrix.root,
        folder,
        scratch,
        env,
        values["python"],
        place.launcher,
        manifests.is_native(manifest),
    )
    cases = suites.ctest(tree, place.devices) if settings.test.ctest else []
    if paths := placeholders.fill_all(settings.test.pytest, values):
        cases += suites.pytest(
            pytest_words(matrix.root, paths, pytest_arguments), _preloaded(manifest)
        )
    elif pytest_arguments:
        console.notice(
            f"note: the matrix has no test.pytest, so nothing takes {' '.join(pytest_arguments)}"
        )
    cases += [
        suites.command(placeholders.fill_all(command, values)) for command in settings.test.run
    ]

    attempt.record["cases"] = [case.as_entry() for case in cases]
    attempt.record["stopped_early"] = suites.stopped_early
    counts = tally(build, cases)
    if settings.test.coverage:
        record = workspace.input_record(build)
        coverage.write(tree, matrix.root, manifest["sources"], record.compiler if record else "")
    how = place.venue.words
    narrowed = "" if attempt.record["kind"] == "test" else "; reports don't count a narrowed run"
    return attempt.finish(place.venue.value, f"{counts}; {how}, {place.about}{narrowed}")


def _preloaded(manifest: Manifest) -> list[str]:
    """Return the libraries for LD_PRELOAD.

    A sanitizer's library must be loaded before any other, and it must find the C++ library to wrap exceptions.
    """
    runtimes = list(filter(_SANITIZER.match, manifest["needs"]))
    return [*runtimes, "libstdc++.so.6"] if runtimes and manifests.is_native(manifest) else []


def tally(build: Build, cases: Sequence[Case]) -> str:
    """Return the counts of a run in words. Raises unless some test passed and none failed."""
    if failed := [case for case in cases if case.outcome == "failed"]:
        listing = "".join(
            f"\n    {case.name}: {case.message.partition(chr(10))[0]}" for case in failed[:10]
        )
        raise BuildError(f"{len(failed)} of {len(cases)} tests failed for {build.id}:{listing}")
    counts = Counter(case.outcome for case in cases)
    if not counts["passed"]:
        remedy = (
            "All were skipped."
            if cases
            else "Name some under test.pytest or test.run, or add CTest tests."
        )
        raise BuildError(f"no test ran for {build.id}", remedy)
    return f"{counts['passed']} passed and {counts['skipped']} skipped"


def pytest_words(root: Path, configured: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """Return pytest's arguments: the user's, after the configured paths unless the user names a test."""
    return [
        *([] if any(_names_a_test(root, word, configured) for word in arguments) else configured),
        *arguments,
    ]


def _names_a_test(root: Path, word: str, configured: Sequence[str]) -> bool:
    """Return whether a word after `--` names a file or test.

    That narrows the run, where adding it to the configured paths would not.
    """
    path = os.path.normpath(root / word.partition("::")[0])
    return os.path.exists(path) and any(
        files.within(path, os.path.normpath(root / top)) for top in configured
    )
