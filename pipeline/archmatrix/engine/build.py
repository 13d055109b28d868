"""One build, from top to bottom: is it current, toolchain, kernels, compile, check, describe, publish, record."""

from __future__ import annotations

import os
import time

from archmatrix.engine import diagnostics
from archmatrix.engine.artifact import checks, collect, publish
from archmatrix.engine.artifact.describe import describe
from archmatrix.engine.artifact.portable import bundle, names
from archmatrix.engine.attempts import Attempt, build_kind
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.drivers import choice
from archmatrix.engine.inputs import digest, record
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.job import Job, left_out_error
from archmatrix.engine.workspace import Outcome, Workspace
from archmatrix.model.errors import BuildError, Error, explaining_os_errors
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection, select
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files, signatures
from archmatrix.toolchain import build_tools, search


class _SourcesChanged(BuildError):
    """A file was saved after the last step that read it, as a dependency's can be while the project compiles."""


def build_one(workspace: Workspace, build: Build) -> Outcome:
    """Bring one build up to date. A failure is returned, not raised."""
    started = time.monotonic()
    try:
        with explaining_os_errors(), workspace.lock(build):
            # Another run may have built it while we waited for the lock.
            outcome = workspace.if_up_to_date(build) or _attempt(workspace, build)
    except Error as error:
        outcome = Outcome(build, "failed", error=error)
    finally:
        console.finish(build.id)
    outcome = outcome._replace(seconds=time.monotonic() - started)
    if not workspace.options.quiet:
        console.say(f"{build.id}: {outcome.status} in {outcome.seconds:.1f} s")
    return outcome


def _attempt(workspace: Workspace, build: Build) -> Outcome:
    """Build, and keep a record of the attempt for reports and one of its inputs for the next run."""
    settings = workspace.settings_hash(build)
    if not workspace.options.quiet and (reason := _why_again(workspace, build, settings)):
        console.say(f"{build.id}: rebuilding, as {reason}")
    workspace.record_file(build).unlink(missing_ok=True)
    attempt = Attempt(workspace.layout, build_kind(workspace.area), build.id, build.backend.name)
    try:
        with attempt.recording_failure():
            for driver in choice.drivers_for(workspace.matrix, build):
                driver.check_machine(workspace, build)
            job = Job.start(workspace, build, attempt.log)
            try:
                made = _make_artifact(job, settings)
            except _SourcesChanged:
                made = _make_artifact(job, workspace.settings_hash(build))
    finally:
        if not workspace.options.quiet:
            diagnostics.show_on_github(build.id, attempt.log, workspace.matrix.root)
    if not made:
        attempt.finish("configured")
        return Outcome(build, "configured")
    manifest, inputs = made
    attempt.record["manifest"] = manifest
    attempt.record["overrides"] = any(workspace.options.layer["cmake"].values())
    attempt.finish("built")
    inputs.files.update(signatures.take([attempt.path]))  # so that a report always has this build's record
    inputs.save(workspace.record_file(build))
    return Outcome(build, "built", manifest=manifest)


def _why_again(workspace: Workspace, build: Build, settings: str) -> str | None:
    """Return why a build that has an artifact is not up to date."""
    if workspace.options.configure_only or not (workspace.layout.artifacts / build.id).exists():
        return None
    if workspace.options.clean:
        return "--clean was given"
    earlier = workspace.input_record(build)
    return earlier.why_stale(settings) if earlier else "no finished build of it is on record here"


def _make_artifact(job: Job, settings: str) -> tuple[Manifest, InputRecord] | None:
    """Compile, check and publish the artifact. Returns None where only configuring was asked for."""
    selection = _select_kernels(job)
    settings_before = digest.of_settings(job.matrix, job.build)
    with publish.staging_for(job) as staging:
        compiled = choice.compile_all(job, selection, staging)
        if job.options.configure_only:
            return None
        bundled = bundle.add(job, staging, compiled) if bundle.is_wanted(job) else []
        names.make_unique(job, staging, bundled)
        contents = collect.finish(job, staging, compiled)
        audit = checks.audit_build(job, selection.kernels, compiled, contents)
        manifest = describe(job, selection, compiled, contents, audit)

        sources = [os.path.normpath(job.matrix.root / name) for name in manifest["sources"]]
        hashes = {path: signatures.content(path) for path in sources}
        own = (path for path in compiled.inputs.keys() - compiled.generated if files.within(path, job.checkout))
        edited = signatures.first_changed(
            {path: compiled.inputs[path] for path in own if not files.within(path, *job.matrix.outputs)}
        )
        if edited or settings_before != digest.of_settings(job.matrix, job.build):
            raise _SourcesChanged("the sources changed during the build", "Run it again.")
        manifests.write(staging, manifest)
        publish.publish(job, staging)
    return manifests.read(job.artifact), _input_record(job, compiled, manifest, settings, hashes)


def _select_kernels(job: Job) -> Selection:
    selection = select(job.matrix, job.build, job.toolchain.version, own_project=job.own_project)
    if not job.own_project and not selection.kernels:
        reasons = "".join(f"\n    {unit.name}: {reason}" for unit, reason in selection.left_out)
        raise left_out_error([unit for unit, _ in selection.left_out])(
            f"no kernel is left to build for {job.build.id}{reasons}",
            "List a kernel for it under 'kernels', or put a CMakeLists.txt in the source folder.",
        )
    return selection


def _input_record(
    job: Job, compiled: Compiled, manifest: Manifest, settings: str, hashes: dict[str, str]
) -> InputRecord:
    results = [job.artifact / name for name in (manifests.NAME, *(entry["path"] for entry in manifest["files"]))]
    tools = [*job.toolchain.watched, build_tools.cmake(), *(job.torch.watched if job.torch else ())]
    variables = {
        *record.COMPILER_VARIABLES,
        *record.CMAKE_VARIABLES,
        *record.SEARCH_VARIABLES,
        *search.variables(job.backend.toolchain),
        *compiled.variables,
    }
    return InputRecord(
        settings=settings,
        files=signatures.take([*tools, *results, job.tree / "compile_commands.json"]) | compiled.inputs,
        hashes=hashes,
        env=record.environment(variables),
        compiler=job.toolchain.compiler,
        always_runs=compiled.always_runs,
    )
