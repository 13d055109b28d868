"""One build, from top to bottom: is it current, toolchain, kernels, compile, check, describe, publish, record."""

from __future__ import annotations

import os
import time

from archmatrix.engine import again, diagnostics
from archmatrix.engine.again import GoAgain
from archmatrix.engine.artifact import checks, collect, publish
from archmatrix.engine.artifact.describe import describe
from archmatrix.engine.artifact.portable import bundle
from archmatrix.engine.attempts import Attempt, build_kind
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.drivers import choice
from archmatrix.engine.inputs import environment, verdict
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.inputs.resolved import ResolvedBuild
from archmatrix.engine.job import Job, left_out_error
from archmatrix.engine.workspace import Outcome, Workspace
from archmatrix.model.errors import Error, explaining_os_errors
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection, select
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files, signatures
from archmatrix.toolchain import build_tools, search


def build_one(workspace: Workspace, build: Build) -> Outcome:
    """Bring one build up to date. A failure is returned, not raised."""
    started = time.monotonic()
    try:
        with explaining_os_errors(), workspace.lock(build):
            # Another run may have built it while we waited for the lock.
            reason = workspace.why_build(build, needs_tree=True)
            outcome = _attempt(workspace, build, reason) if reason else workspace.up_to_date(build)
    except Error as error:
        outcome = Outcome(build, "failed", error=error)
    finally:
        console.finish(build.id)
    outcome = outcome._replace(seconds=time.monotonic() - started)
    if not workspace.options.quiet:
        console.say(f"{build.id}: {outcome.status} in {outcome.seconds:.1f} s")
    return outcome


def _attempt(workspace: Workspace, build: Build, reason: str) -> Outcome:
    """Build, and keep a record of the attempt for reports and one of its inputs for the next run."""
    options = workspace.options
    if (workspace.layout.artifacts / build.id).exists() and not (
        options.quiet or options.configure_only
    ):
        console.say(f"{build.id}: rebuilding, as {reason}")
    workspace.record_file(build).unlink(missing_ok=True)
    attempt = Attempt(workspace.layout, build_kind(workspace.area), build.id, build.backend.name)
    try:
        with attempt.recording_failure():
            for driver in choice.drivers_for(workspace.matrix, build):
                driver.check_machine(workspace, build)
            job = Job.start(workspace, build, attempt.log)
            made = again.until_settled(lambda: _make_artifact(workspace, job))
    finally:
        if not workspace.options.quiet:
            diagnostics.show_on_github(build.id, attempt.log, workspace.matrix.root)
    if not made:
        attempt.finish("configured")
        return Outcome(build, "configured")
    manifest, record = made
    attempt.record["manifest"] = manifest
    attempt.record["overrides"] = bool(options.defines or options.build_type or options.toolchain)
    attempt.finish("built")
    record.inputs.update(
        signatures.take([attempt.path])
    )  # so that a report always has this build's record
    record.save(workspace.record_file(build))
    return Outcome(build, "built", manifest=manifest)


def _make_artifact(workspace: Workspace, job: Job) -> tuple[Manifest, InputRecord] | None:
    """Compile, check and publish the artifact. Returns None where only configuring was asked for."""
    selection = _select_kernels(job)
    resolved = workspace.resolved(job.build)
    with publish.staging_for(job) as staging:
        compiled = choice.compile_all(job, selection, staging)
        if job.options.configure_only:
            return None
        bundle.complete(job, staging, compiled)
        contents = collect.finish(job, staging, compiled)
        audit = checks.audit_build(job, selection.kernels, compiled, contents)
        manifest = describe(job, resolved, selection, compiled, contents, audit)

        sources = [os.path.normpath(job.matrix.root / name) for name in manifest["sources"]]
        hashes = {path: signatures.content(path) for path in sources}
        _check_nothing_changed(job, compiled, resolved, workspace.resolved(job.build))
        manifests.write(staging, manifest)
        publish.publish(job, staging)
    return manifests.read(job.artifact), _input_record(job, resolved, compiled, manifest, hashes)


def _check_nothing_changed(
    job: Job, compiled: Compiled, before: ResolvedBuild, now: ResolvedBuild
) -> None:
    """Go again if a file was saved after the last step that read it, as a dependency's can be."""
    own = {
        path: signature
        for path, signature in compiled.inputs.items()
        if files.within(signatures.pattern_of(path) or path, job.checkout)
        and not files.within(path, *job.matrix.outputs)
        and path not in compiled.generated
    }
    if edited := signatures.first_changed(own):
        raise GoAgain(signatures.how_changed(edited, own[edited]))
    if before != now:
        raise GoAgain("a source came or went")


def _select_kernels(job: Job) -> Selection:
    selection = select(job.matrix, job.build, job.toolchain.version, own_project=job.own_project)
    if not job.own_project and not selection.kernels:
        reasons = "".join(f"\n    {each.unit.name}: {each.reason}" for each in selection.left_out)
        raise left_out_error([each.unit for each in selection.left_out])(
            f"no kernel is left to build for {job.build.id}{reasons}",
            "List a kernel for it under 'kernels', or put a CMakeLists.txt in the source folder.",
        )
    return selection


def _input_record(
    job: Job,
    resolved: ResolvedBuild,
    compiled: Compiled,
    manifest: Manifest,
    hashes: dict[str, str],
) -> InputRecord:
    results = [job.artifact / entry["path"] for entry in manifest["files"]]
    tools = [*job.toolchain.watched, build_tools.cmake(), *(job.torch.watched if job.torch else ())]
    variables = [*environment.OF_COMPILERS, *environment.OF_CMAKE, *environment.OF_ARCHMATRIX]
    variables += search.variables(job.backend.toolchain)
    inputs = signatures.of_variables(variables)
    inputs |= signatures.take([*tools, *results, job.tree / "compile_commands.json"])
    return InputRecord(
        resolved=verdict.hashes(resolved.parts()),
        inputs=inputs | compiled.inputs,
        hashes=hashes,
        result=signatures.content(job.artifact / manifests.NAME),
        compiler=job.toolchain.compiler,
        always_runs=compiled.always_runs,
    )
