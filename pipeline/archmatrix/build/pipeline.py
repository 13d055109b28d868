"""One build, once it has a toolchain: select, compile, audit, describe, publish."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from archmatrix.audit.judge import host_machine
from archmatrix.build import collect, compiling, freshness, inputs, programs, publish, verify
from archmatrix.build.compiling import Compiled
from archmatrix.build.job import Job
from archmatrix.model import manifest as manifests
from archmatrix.model import stamp
from archmatrix.model.errors import BuildError
from archmatrix.model.manifest import Manifest
from archmatrix.plan.selection import Selection, select
from archmatrix.toolchain import search


class Built(NamedTuple):
    manifest: Manifest
    stamp: dict[str, Any]
    settled: bool
    """False where the project has a step that must run every time, so that the stamp proves nothing."""


def run(job: Job, added_variables: dict[str, str]) -> Built | None:
    """None where only configuring was asked for."""
    selection = _select(job)
    recipe = inputs.recipe(job.matrix, job.build)
    destination = job.layout.artifacts / job.build.id
    with publish.staging_for(destination) as staging:
        if job.backend.command:
            compiled = compiling.with_commands(job, selection, staging)
        else:
            compiled = compiling.with_cmake(job, selection, staging, added_variables)
        if not compiled:
            return None
        manifest = _audit_and_describe(job, selection, compiled, staging)
        sources = [os.path.normpath(job.matrix.root / name) for name in manifest["sources"]]
        hashes = {path: stamp.content(path) for path in sources}
        held_still = stamp.holds({path: compiled.inputs[path] for path in sources})
        if not held_still or recipe != inputs.recipe(job.matrix, job.build):
            raise BuildError("the sources changed during the build", "Run it again.")
        manifests.write(staging, manifest)
        publish.publish(staging, destination)
    results = [destination / manifests.NAME, *(destination / entry["path"] for entry in manifest["files"])]
    return Built(manifests.read(destination), _stamp(job, compiled, results) | {"hashes": hashes}, compiled.settled)


def _select(job: Job) -> Selection:
    selection = select(job.matrix, job.build, job.toolchain.version, own_project=job.own_project)
    if not job.own_project and not selection.kernels:
        reasons = "".join(f"\n    {unit.name}: {reason}" for unit, reason in selection.left_out)
        raise compiling.left_out_error([unit for unit, _ in selection.left_out])(
            f"no kernel is left to build for {job.build.id}{reasons}",
            "List a kernel for it under 'kernels', or put a CMakeLists.txt in the source folder.",
        )
    return selection


def _stamp(job: Job, compiled: Compiled, results: list[Path]) -> dict[str, Any]:
    watched = [*job.toolchain.watched, programs.cmake(), *map(str, [job.tree / "compile_commands.json", *results])]
    variables = {*freshness.COMPILER_VARIABLES, *freshness.CMAKE_VARIABLES, *search.variables(job.backend.toolchain)}
    return {
        "files": stamp.take(watched) | compiled.inputs,
        "env": freshness.environment(variables | compiled.variables),
        "compiler": job.toolchain.compiler,
    }


def _audit_and_describe(job: Job, selection: Selection, compiled: Compiled, staging: Path) -> Manifest:
    matrix, build, toolchain = job.matrix, job.build, job.toolchain
    entries, needs = collect.finish(staging, compiled.roles, kernels_only=bool(job.backend.command))
    binaries = [entry["path"] for entry in entries if entry["role"] not in ("data", "link")]
    mode = job.settings.audit or ("compatible" if job.own_project else "exact")
    audit = verify.Audit(job, selection.kernels, compiled.commands, staging, binaries, mode)

    # A vendor's toolkit may lie inside the checkout. A compiler that is the project's own script is a source.
    toolkit = [toolchain.root] if job.backend.device_code else []
    sources = inputs.portable(matrix, job.backend, compiled.inputs.keys() - compiled.generated, [job.tree, *toolkit])
    described = {"name": toolchain.name, "version": toolchain.version, "origin": toolchain.origin}
    if toolchain.recipe and toolchain.recipe.description:
        described["description"] = toolchain.recipe.description
    has_host_code = any(entry["role"] in ("library", "executable", "static") for entry in entries)
    in_use = [name for name in matrix.backends if matrix.targets[name] or name == build.backend.name]
    return {
        "format": manifests.FORMAT,
        "project": matrix.name,
        "id": build.id,
        "backend": build.backend.name,
        "targets": list(build.targets),
        "profile": build.profile,
        **({"machine": host_machine(job.backend, build.targets)} if has_host_code else {}),
        "toolchain": described,
        "source_digest": inputs.source_digest(matrix, build, sources),
        "audit": "unverified" if audit.unverified else "verified",
        "unverified": audit.unverified,
        "unchecked_budgets": audit.unchecked_budgets,
        "kernels": [unit.name for unit in selection.kernels],
        "excluded": selection.excluded(),
        "precision_flags": verify.precision_flags(compiled.commands),
        "files": entries,
        "needs": needs,
        "libraries": list(build.backend.libraries),
        "functions": audit.functions,
        "sources": sources,
        "loaders": {name: matrix.backends[name].for_loading() for name in in_use},
    }
