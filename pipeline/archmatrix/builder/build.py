"""One build, from top to bottom: is it current, prepare, compile, check, describe, publish."""

from __future__ import annotations

import dataclasses
import os
import time
from dataclasses import dataclass

from archmatrix.builder.shares import Shares
from archmatrix.engine import again, diagnostics
from archmatrix.engine.again import GoAgain
from archmatrix.engine.artifact import collect, publish
from archmatrix.engine.artifact.describe import describe
from archmatrix.engine.artifact.portable import bundle
from archmatrix.engine.attempts import Attempt, build_kind
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.inputs import environment, verdict
from archmatrix.engine.inputs.generated import Generated
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.job import Job, left_out_error
from archmatrix.engine.workspace import Outcome, Workspace
from archmatrix.model.errors import Error, explaining_os_errors
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection, select
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import console, files, signatures
from archmatrix.toolchain import build_tools, search


@dataclass(frozen=True)
class _Made:
    manifest: Manifest
    record: InputRecord


def build_one(workspace: Workspace, build: Build) -> Outcome:
    """Bring one build up to date. A failure is returned, not raised."""
    started = time.monotonic()
    try:
        with explaining_os_errors(), workspace.lock(build):
            # Another run may have built it while we waited for the lock.
            reason = workspace.why_build(build, needs_tree=True)
            outcome = _attempt(workspace, build, reason) if reason else workspace.up_to_date(build)
    except Error as error:
        outcome = Outcome(build=build, status="failed", error=error)
    finally:
        console.finish(build.id)
    outcome = dataclasses.replace(outcome, seconds=time.monotonic() - started)
    if not workspace.options.quiet:
        console.say(f"{build.id}: {outcome.status} in {outcome.seconds:.1f} s")
    return outcome


def _attempt(workspace: Workspace, build: Build, reason: str) -> Outcome:
    """Build, and record the attempt for reports and its inputs for the next run."""
    options = workspace.options
    was_built_before = (workspace.layout.artifacts / build.id).exists()
    if was_built_before and not options.quiet and not options.configure_only:
        console.say(f"{build.id}: rebuilding, as {reason}")
    workspace.record_file(build).unlink(missing_ok=True)
    attempt = Attempt(workspace.layout, build_kind(workspace.area), build.id, build.backend.name)
    try:
        with attempt.recording_failure():
            shares = Shares(workspace, build, attempt.log)
            made = again.until_settled(lambda: _make_artifact(workspace, shares))
    finally:
        if not options.quiet:
            diagnostics.show_on_github(build.id, attempt.log, workspace.matrix.root)
    if not made:
        attempt.finish("configured")
        return Outcome(build=build, status="shard compiled" if options.shard else "configured")

    attempt.record["manifest"] = made.manifest
    attempt.record["overrides"] = bool(options.defines or options.build_type or options.toolchain)
    attempt.finish("built")
    # The attempt's record is an input, so that a report never lacks it for a current build.
    made.record.inputs.update(signatures.take([attempt.path]))
    made.record.save(workspace.record_file(build))
    return Outcome(build=build, status="built", manifest=made.manifest)


def _make_artifact(workspace: Workspace, shares: Shares) -> _Made | None:
    """Compile, check and publish the artifact. Returns None under --configure-only."""
    job = shares.job
    selection = _select_kernels(job)
    _generate(job, selection)
    resolved = workspace.resolved(job.build)
    with publish.staging_for(job) as staging:
        compiled = shares.compile(selection, staging)
        if job.options.configure_only:
            return None
        bundle.complete(job, staging, compiled)
        contents = collect.finish(job, staging, compiled)
        audit = shares.check(selection, compiled, contents)
        manifest = describe(job, resolved, selection, compiled, contents, audit)
        shares.describe(selection, manifest)

        sources = [os.path.normpath(job.matrix.root / name) for name in manifest["sources"]]
        hashes = {path: signatures.content(path) for path in sources}
        _go_again_if_saved(job, compiled)
        if workspace.resolved(job.build) != resolved:
            raise GoAgain("a source came or went, or the `generate` steps wrote something else")
        manifests.write(staging, manifest)
        publish.publish(job, staging)

    record = InputRecord(
        resolved=verdict.hashes(resolved.parts()),
        inputs=_other_inputs(job, manifest) | compiled.inputs,
        hashes=hashes,
        result=signatures.content(job.artifact / manifests.NAME),
        compiler=job.toolchain.compiler,
        always_runs=compiled.always_runs,
    )
    return _Made(manifests.read(job.artifact), record)


def _generate(job: Job, selection: Selection) -> None:
    if not job.matrix.generators(job.backend):
        return
    job.show("generating")
    generated = Generated(job.matrix, job.build, job.layout)
    generated.refresh(job.note, force=job.options.clean)
    generated.check_sources(selection.units)


def _select_kernels(job: Job) -> Selection:
    selection = select(job.matrix, job.build, job.toolchain.version, own_project=job.own_project)
    if selection.kernels or selection.modules or job.own_project:
        return selection
    reasons = [f"{each.unit.name}: {each.reason}" for each in selection.left_out]
    reasons += [f"{name}: {reason}" for name, reason in selection.modules_left_out.items()]
    error = left_out_error([each.unit for each in selection.left_out])
    raise error(
        "\n    ".join([f"no kernel is left to build for {job.build.id}", *reasons]),
        "List a kernel for it under 'kernels', or put a CMakeLists.txt in the source folder.",
    )


def _go_again_if_saved(job: Job, compiled: Compiled) -> None:
    """Raise GoAgain if a file was saved after the last step that read it, as a dependency's can."""
    own = {}
    outputs = job.matrix.outputs
    for name, signature in compiled.inputs.items():
        in_checkout = files.within(signatures.pattern_of(name) or name, job.checkout)
        is_output = name in compiled.generated or files.within(name, *outputs)
        if in_checkout and not is_output:
            own[name] = signature
    if edited := signatures.first_changed(own):
        raise GoAgain(signatures.how_changed(edited, own[edited]))


def _other_inputs(job: Job, manifest: Manifest) -> dict[str, str]:
    """Return the signatures of what no driver lists: the environment, the tools and the results."""
    variables = [
        *environment.OF_COMPILERS,
        *environment.OF_CMAKE,
        *environment.OF_ARCHMATRIX,
        *search.variables(job.backend.toolchain),
    ]
    tools = [*job.toolchain.watched, build_tools.cmake(), *job.sdk.watched]
    results = [job.artifact / entry["path"] for entry in manifest["files"]]
    results.append(job.tree / "compile_commands.json")
    return signatures.of_variables(variables) | signatures.take([*tools, *results])
