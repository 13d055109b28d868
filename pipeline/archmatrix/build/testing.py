"""Tests one build's artifact, building it first where it is missing or stale."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from archmatrix.build import bindings, coverage, freshness, inputs, real_libraries, records, summary, venue
from archmatrix.build.job import placeholder_values
from archmatrix.build.records import Attempt, Record
from archmatrix.build.run import Builder
from archmatrix.build.suites import Case, Suites
from archmatrix.build.venue import Venue
from archmatrix.matrix.objects import Matrix
from archmatrix.model import console, files, placeholders
from archmatrix.model import manifest as manifests
from archmatrix.model.errors import BuildError, DamagedError, MachineError, UsageError
from archmatrix.model.manifest import Manifest
from archmatrix.plan.builds import Build
from archmatrix.runtime import libraries
from archmatrix.toolchain.choose import Chooser, Toolchain
from archmatrix.toolchain.recipes import Needs

_SANITIZER = re.compile(r"lib[at]san\.so")


def test(builder: Builder, build: Build, pytest_arguments: Sequence[str]) -> Record:
    """Returns the record of a pass, or of a test that could not run here. Raises for a failure."""
    attempt = Attempt(builder.layout, "test", build.id, build.backend.name)
    with attempt.recording_failure():
        _ensure_artifact(builder, build)
        with builder.lock(build):
            return _test(builder, builder.adjusted(build), pytest_arguments, attempt)


def _fault(builder: Builder, build: Build) -> str | None:
    """Why the artifact cannot be trusted. Needs no compiler."""
    folder = builder.layout.artifacts / build.id
    if not (folder / manifests.NAME).exists():
        return f"{files.shown(folder)} is missing"
    try:
        manifests.verify_files(folder, manifest := manifests.read(folder))
    except DamagedError as error:
        return str(error).partition("\n")[0]
    if manifest["source_digest"] != inputs.source_digest(builder.matrix, builder.adjusted(build), manifest["sources"]):
        return f"{files.shown(folder)} is stale: it does not match the present sources and settings"
    return None


def _ensure_artifact(builder: Builder, build: Build) -> None:
    fault = _fault(builder, build)
    if venue.is_set("ARCHMATRIX_NO_BUILD"):
        if fault:
            raise BuildError(
                f"{fault}, and ARCHMATRIX_NO_BUILD is set",
                f"Run build-{build.id} on these sources, and bring its artifact here.",
            )
        return
    saved = freshness.read(builder.layout, build)
    changed = saved and freshness.outdated_here(saved)
    asked = builder.options.clean or builder.options.toolchain or builder.options.build_dir
    needs_tree = build.settings.test.get("coverage") and not saved
    if fault or changed or asked or needs_tree or records.last_build_failed(builder.layout, build):
        outcomes = builder.run([build])
        summary.show(builder.layout, outcomes)
        summary.raise_failures(outcomes)
        bindings.refresh(builder, [outcomes[0].build])


def _toolchain_if_named(builder: Builder, build: Build, manifest: Manifest) -> Toolchain | None:
    """Tests need none, unless a placeholder asks where it is."""
    settings, emulator = build.settings, build.backend.specialised(build.targets).emulator
    if re.search(
        r"\{(toolchain_root|compiler)\}", files.to_json([settings.env, settings.test, settings.launcher, emulator])
    ):
        wanted = {"the artifact": f"=={version}"} if (version := manifest["toolchain"]["version"]) else {}
        needs = Needs.of_build(builder.matrix, build)._replace(versions=wanted)
        with suppress(MachineError, UsageError):
            return Chooser(builder.matrix, needs).choose(may_fetch=False)
    return None


def _library_folders(matrix: Matrix, build: Build, manifest: Manifest, place: Venue) -> list[str]:
    """Return the folders that the loader needs for the artifact's vendor libraries, and warn of any that is absent."""
    if manifest.get("machine") != os.uname().machine:
        return []
    on_device = place.status == "hardware"
    fetched = real_libraries.fetch(matrix, build, manifest) if on_device else []
    found = libraries.runtime_folders(build.backend, manifest["needs"], fetched)
    # Only a warning, as the tests may bring them, with PyTorch or through a launcher.
    if on_device and (missing := [name for name, folder in found.items() if not folder]):
        console.notice(f"warning: {build.id}: {real_libraries.how_to_get(build, manifest, missing)}")
    return list(dict.fromkeys([*fetched, *filter(None, found.values())]))


def _environment(
    matrix: Matrix, build: Build, manifest: Manifest, base: dict[str, str], place: Venue, folder: Path
) -> dict[str, str]:
    env = base | dict(place.env)
    if folders := _library_folders(matrix, build, manifest, place):
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [env.get("LD_LIBRARY_PATH"), *folders]))
    policy = build.settings.precision.get("tf32")
    session = {
        "emulated": place.status == "emulated",
        "launcher": place.launcher,
        "excluded": {entry["kernel"]: entry["reason"] for entry in manifest["excluded"] if "targets" not in entry},
        "tf32": policy and [build.backend.runtime.torch_device, policy],
    }
    return env | {"ARCHMATRIX_ARTIFACT": str(folder), "ARCHMATRIX_TEST_SESSION": files.to_json(session)}


def _test(builder: Builder, build: Build, pytest_arguments: Sequence[str], attempt: Attempt) -> Record:
    matrix, settings, tree = builder.matrix, build.settings, builder.tree(build)
    folder = builder.layout.artifacts / build.id
    attempt.record["manifest"] = manifest = manifests.read(folder)
    values = placeholder_values(matrix, build, builder.layout, tree, _toolchain_if_named(builder, build, manifest))
    env = {**os.environ, **placeholders.fill_map(settings.env, values)}
    place = venue.find(matrix, build, manifest, values, env)
    attempt.record["venue"] = place.status
    if place.status == "not-run":
        return attempt.finish(place.status, place.about, cases=[])

    files.remove(scratch := builder.layout.private("tests", build.id))
    scratch.mkdir(parents=True)
    if settings.test.get("coverage"):
        coverage.reset(tree)
    env = _environment(matrix, build, manifest, env, place, folder)
    suites = Suites(matrix.root, folder, scratch, env, place.launcher, manifests.is_native(manifest))
    cases = suites.ctest(tree) if settings.test.get("ctest", True) else []
    if paths := placeholders.fill_all(settings.test.get("pytest", ()), values):
        narrowed = any(_names_a_test(matrix.root, word, paths) for word in pytest_arguments)
        cases += suites.pytest([*([] if narrowed else paths), *pytest_arguments], _preloaded(manifest))
    elif pytest_arguments:
        console.notice(f"note: the matrix has no test.pytest, so nothing takes {' '.join(pytest_arguments)}")
    cases += [suites.command(placeholders.fill_all(command, values)) for command in settings.test.get("run", ())]

    attempt.record["cases"] = [case._asdict() for case in cases]
    tally = _tally(build, cases)
    if settings.test.get("coverage"):
        coverage.write(
            tree, matrix.root, manifest["sources"], freshness.read(builder.layout, build).get("compiler", "")
        )
    how = "emulated" if place.status == "emulated" else "run on hardware"
    return attempt.finish(place.status, f"{tally}; {how}, {place.about}")


def _preloaded(manifest: Manifest) -> list[str]:
    """A sanitizer's library must be loaded before any other, and it must find the C++ library to wrap exceptions."""
    runtimes = list(filter(_SANITIZER.match, manifest["needs"]))
    return [*runtimes, "libstdc++.so.6"] if runtimes and manifests.is_native(manifest) else []


def _tally(build: Build, cases: Sequence[Case]) -> str:
    """Raises unless some test passed and none failed."""
    if failed := [case for case in cases if case.outcome == "failed"]:
        listing = "".join(f"\n    {case.name}: {case.message.partition(chr(10))[0]}" for case in failed[:10])
        raise BuildError(f"{len(failed)} of {len(cases)} tests failed for {build.id}:{listing}")
    counts = Counter(case.outcome for case in cases)
    if not counts["passed"]:
        remedy = "All were skipped." if cases else "Name some under test.pytest or test.run, or add CTest tests."
        raise BuildError(f"no test ran for {build.id}", remedy)
    return f"{counts['passed']} passed and {counts['skipped']} skipped"


def _names_a_test(root: Path, word: str, configured: Sequence[str]) -> bool:
    """A file or test given after `--` narrows the run, where adding it to the configured paths would not."""
    path = os.path.normpath(root / word.partition("::")[0])
    return os.path.exists(path) and any(files.within(path, os.path.normpath(root / top)) for top in configured)
