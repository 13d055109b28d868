"""The slow path of `jit`: an ordinary build, set aside under a name made from its contents."""

from __future__ import annotations

import dataclasses
import os
import shutil
from pathlib import Path

from archmatrix.builder.parallel import build_all
from archmatrix.engine.inputs.record import InputRecord
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.frameworks import known as frameworks
from archmatrix.just_in_time import request_matrix, results
from archmatrix.just_in_time.results import Request
from archmatrix.matrix.objects import Matrix
from archmatrix.model import switches
from archmatrix.model.errors import (
    DamagedError,
    MachineError,
    UnavailableError,
    explaining_os_errors,
)
from archmatrix.plan.builds import Build, all_builds
from archmatrix.runtime import integrity
from archmatrix.runtime import manifest as manifests
from archmatrix.runtime.artifact import Artifact
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import expiry, files, process, signatures, supervision
from archmatrix.system.locks import locked
from archmatrix.toolchain import build_tools, choose
from archmatrix.toolchain.chosen import Toolchain


def build(request: Request, *, download: bool) -> Artifact:
    try:
        with explaining_os_errors(), supervision.supervised():
            destination = request_matrix.destination(request)
            with locked(request.folder / "lock"):
                artifact = results.find(request.folder) or _build(request, destination, download)
            expiry.prune_daily(switches.cache_days())
            return artifact
    except UnavailableError:
        raise
    except MachineError as error:
        raise UnavailableError(str(error)) from error


def _build(request: Request, destination: request_matrix.Destination, download: bool) -> Artifact:
    matrix = request_matrix.matrix(request, destination.backend, destination.targets)
    (only,) = all_builds(matrix)
    toolchain = _choose_toolchain(matrix, only, download)
    if _compiles_with_gcc(only, toolchain):
        # Otherwise a rebuilt library would take its inline and template statics from the one
        # loaded before it.
        only = only.with_layer({"cmake": {"host_flags": ("-fno-gnu-unique",)}})
    options = Options(quiet=True, may_fetch=download)
    workspace = Workspace(matrix, options, toolchain=toolchain)
    (outcome,) = build_all(workspace, [only])
    if outcome.error:
        raise outcome.error
    built = workspace.input_record(only)
    assert outcome.manifest and built

    inputs = _lasting_inputs(request, built, [workspace.layout.build, workspace.layout.artifacts])
    inputs.inputs.update(signatures.of_variables(_deciding_variables(request, destination)))
    manifest = outcome.manifest.copy()
    manifest["sources"] = sorted(inputs.hashes)
    manifest["source_digest"] = files.digest(manifest["source_digest"], inputs.hashes)
    result = _set_aside(workspace.layout.artifacts / only.id, manifest, request.folder / "results")
    runtime = [f"{toolchain.root}/{name}" for name in ("lib", "lib64")]
    results.save(request.folder, result, inputs, destination.consulted, runtime)
    return Artifact(result, manifest, manifest["targets"][0], runtime)


def _choose_toolchain(matrix: Matrix, only: Build, download: bool) -> Toolchain:
    try:
        framework = frameworks.for_build(matrix, only)
        return choose.for_build(matrix, only, constrain=framework.constrain, may_fetch=download)
    except MachineError as error:
        if download or not only.backend.toolchain.recipes:
            raise
        remedy = "With download=True, jit fetches a toolchain itself."
        raise UnavailableError(str(error), remedy) from None


def _compiles_with_gcc(only: Build, toolchain: Toolchain) -> bool:
    if only.backend.toolchain.dialect not in ("gnu", "nvcc"):
        return False
    host_compiler = toolchain.host.cxx or toolchain.compiler
    version = process.run([host_compiler, "--version"], timeout=60)
    return "Free Software Foundation" in version.output


def _deciding_variables(request: Request, destination: request_matrix.Destination) -> list[str]:
    """Return the environment variables that could have led to another target."""
    variables: list[str] = []
    for backend in destination.consulted:
        variables += backend.target_variables
    if not request.target:
        variables.append("ARCHMATRIX_BACKEND")
    return variables


def _lasting_inputs(request: Request, built: InputRecord, outputs: list[Path]) -> InputRecord:
    """Return a record of just the sources, headers and compilers.

    The tree may be deleted, and the build tools upgraded, with no harm.
    """
    ignored: list[str | Path] = [*outputs, files.PACKAGE, build_tools.cmake()]
    kept = {path: sign for path, sign in built.inputs.items() if not files.within(path, *ignored)}
    source_folders = [os.path.dirname(path) for path in request.paths]

    # With its hash, a file can be touched or installed anew.
    hashes = {}
    for path, signature in kept.items():
        if not files.within(path, *source_folders, *request.include_dirs, request.folder):
            continue
        content = signatures.content(path)
        # One that changed since the build must get none.
        if content and signatures.signature(path) == signature:
            hashes[path] = content
    return dataclasses.replace(built, inputs=kept, hashes=hashes)


def _set_aside(built: Path, manifest: Manifest, folder: Path) -> Path:
    """Copy the artifact to a folder named after its contents.

    A process that holds an earlier result keeps it, whatever is built later.
    """
    result = folder / files.digest(manifest)[:24]
    try:
        integrity.verify_files(result, manifests.read(result)["files"])
    except DamagedError:
        partial = folder / ".new"
        files.remove(partial)
        shutil.copytree(built, partial, symlinks=True)
        manifests.write(partial, manifest)
        files.remove(result)
        partial.rename(result)
    return result
