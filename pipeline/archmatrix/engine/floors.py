"""Proves a floor by building with the oldest toolkit, or the oldest Triton, that it allows."""

from __future__ import annotations

import dataclasses

from archmatrix.engine import summary
from archmatrix.engine.attempts import FLOOR_AREAS, Attempt, Record, floor_name
from archmatrix.engine.drivers.triton import runs
from archmatrix.engine.job import Job
from archmatrix.engine.layout import Layout
from archmatrix.engine.options import Options
from archmatrix.engine.parallel import build_all
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import Error, MachineError
from archmatrix.model.spec import Backend
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import needs_toolchain
from archmatrix.system import console
from archmatrix.toolchain.choose import Chooser, Toolchain, triton_for, with_torch
from archmatrix.toolchain.recipes import Needs, for_glibc


def prove(matrix: Matrix, backend: Backend, options: Options) -> list[Record]:
    """Build a backend's targets with the oldest toolkit, and the oldest Triton, that its floors allow.

    Each record's status is proved or unproved. Raises where a build fails, once both have been tried.
    """
    records, errors = [], []
    for of in matrix.floors_to_prove(backend) or ["toolkit"]:
        attempt = Attempt(Layout(matrix.root), "floor", floor_name(backend.name, of), backend.name)
        prove_one = _prove_toolkit if of == "toolkit" else _prove_triton
        try:
            with attempt.recording_failure():
                records.append(prove_one(matrix.for_floor(backend, of), backend, options, attempt))
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return records


def _oldest(chooser: Chooser) -> Toolchain:
    installed = [
        toolchain
        for toolchain in chooser.installed()
        if toolchain.version and versions.is_version(toolchain.version)
    ]
    best = min(
        installed, key=lambda toolchain: versions.key(toolchain.version or "0"), default=None
    )
    usable = chooser.recipes()
    if chooser.lock and not chooser.backend.floors.get(
        "toolkit"
    ):  # with no floor to prove, none was locked for it
        usable = [
            recipe
            for recipe in usable
            if not chooser.lock.lacking(chooser.needs.parts_to_build(recipe))
        ] or usable
    recipe = min(usable, key=lambda recipe: versions.key(recipe.version), default=None)
    if recipe and not (
        best and versions.key(best.version or "0")[:2] <= versions.key(recipe.version)[:2]
    ):
        return chooser.fetch(recipe)
    if not best:
        raise chooser.failure()
    return best


def _obstacle(matrix: Matrix, build: Build, oldest: Toolchain) -> str | None:
    """Return why this toolkit cannot build the target, if it cannot."""
    needs = Needs(for_glibc(build.backend.specialised(build.targets)), build.targets, {})
    chooser = Chooser(matrix, with_torch(matrix, build, needs))
    if chooser.spec.compiler != build.backend.toolchain.compiler:
        return f"it needs another compiler, {chooser.spec.compiler[0]}"
    return chooser.objection_to(oldest)


def _prove_toolkit(matrix: Matrix, backend: Backend, options: Options, attempt: Attempt) -> Record:
    floor = backend.floors.get("toolkit", "")
    everything = [
        builds.for_floor(matrix, backend, target) for target in matrix.targets[backend.name]
    ]
    needs = Needs.of_floor(backend)
    oldest = _oldest(
        Chooser(matrix, with_torch(matrix, everything[0], needs) if everything else needs)
    )
    uncovered = {
        build.id: reason for build in everything if (reason := _obstacle(matrix, build, oldest))
    }
    workspace = Workspace(matrix, options._replace(build_dir=None), FLOOR_AREAS["toolkit"], oldest)
    return _build(workspace, everything, uncovered, floor, oldest, attempt)


def _prove_triton(matrix: Matrix, backend: Backend, options: Options, attempt: Attempt) -> Record:
    everything = [
        builds.for_floor(matrix, backend, target) for target in matrix.targets[backend.name]
    ]
    workspace = Workspace(matrix, options._replace(build_dir=None), FLOOR_AREAS["triton"])
    oldest, uncovered = Toolchain.of_triton(triton_for(matrix, backend)), {}
    for build in everything:
        if needs_toolchain(matrix, build):
            uncovered[build.id] = "it has no Triton kernel"
            continue
        job = Job.start(
            dataclasses.replace(workspace, options=options._replace(quiet=True)), build, attempt.log
        )
        if reasons := list(
            filter(
                None, (runs.why_unknown(job, backend.scheme.chip(each)) for each in build.targets)
            )
        ):
            uncovered[build.id] = "; ".join(reasons)
    return _build(workspace, everything, uncovered, backend.floors["triton"], oldest, attempt)


def _build(
    workspace: Workspace,
    everything: list[Build],
    uncovered: dict[str, str],
    floor: str,
    oldest: Toolchain,
    attempt: Attempt,
) -> Record:
    """Build all that is covered, and finish the record."""
    covered = [build for build in everything if build.id not in uncovered]
    attempt.record["floor"] = floor
    attempt.record["toolchain"] = {"name": oldest.name, "version": oldest.version}
    attempt.record["covered"] = [build.id for build in covered]
    attempt.record["uncovered"] = [
        {"id": name, "reason": reason} for name, reason in uncovered.items()
    ]

    if outcomes := build_all(workspace, covered):
        summary.show(workspace.layout, outcomes)
    for name, reason in uncovered.items():
        console.say(f"{name}: not covered: {reason}")
    summary.raise_failures(outcomes)
    if not covered:
        message = f"the floor is not proved: {oldest} knows none of the targets"
        raise MachineError(message, "Raise the floor, or list a target that it knows.")
    if (
        why := "nothing was compiled"
        if workspace.options.configure_only
        else _shortfall(floor, oldest)
    ):
        return attempt.finish(
            "unproved", f"the floor is NOT proved: {why}. The oldest toolkit to be had is {oldest}"
        )
    share = f"{len(covered)} of {len(everything)} targets"
    return attempt.finish("proved", f"the floor {floor} is proved with {oldest}, for {share}")


def _shortfall(floor: str, oldest: Toolchain) -> str | None:
    """Return why the oldest toolkit to be had does not prove the floor.

    Any patch release of the floor's own version does.
    """
    if not (lowest := versions.lowest(floor)):
        return "floors.toolkit gives no oldest version"
    release = ".".join(lowest.split(".")[:2])
    return (
        None
        if versions.meets(oldest.version, f"=={release}")
        else f"no recipe or installed toolkit reaches {lowest}"
    )
