"""Works out what a matrix needs locked, and solves it."""

from __future__ import annotations

import os

from archmatrix.matrix.objects import Matrix
from archmatrix.model.toolchain_spec import Recipe
from archmatrix.plan import selection
from archmatrix.plan.builds import Build, all_builds, for_floor
from archmatrix.system import files
from archmatrix.toolchain import compiler_cache, store, triton
from archmatrix.toolchain.lockfile import Entry, Lock
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.torch import release


def needed_parts(matrix: Matrix, lock: Lock | None) -> list[Part]:
    """Return the parts for every build, test and floor of the matrix. A recipe that is locked and still fits stays."""
    chosen: list[tuple[Needs, Recipe | None]] = []
    for build in _native_builds(matrix):
        if not build.settings.variables.get(f"CMAKE_{build.backend.language}_COMPILER"):
            needs = _with_torch(matrix, build, Needs.of_build(matrix, build), lock)
            chosen.append((needs, recipe_for(needs, lock)))
    parts = [
        part
        for needs, recipe in chosen
        if recipe
        for part in (*needs.parts_to_build(recipe), *needs.parts_to_run(recipe))
    ]
    with_triton = (
        build.backend
        for build in all_builds(matrix)
        if "triton" in selection.drivers(matrix, build)
    )
    parts += [part for backend in with_triton for part in triton.parts_to_lock(matrix, backend)]
    parts += [gcc[0] for needs, _ in chosen if (gcc := needs.host_gcc())]
    for backend in matrix.backends.values():
        if "triton" in matrix.floors_to_prove(backend):
            parts += triton.parts_to_lock(matrix.for_floor(backend, "triton"), backend)
        if (targets := matrix.targets[backend.name]) and backend.floors.get("toolkit"):
            needs = _with_torch(
                matrix, for_floor(matrix, backend, targets[0]), Needs.of_floor(backend), lock
            )
            parts += needs.parts_to_build(oldest) if (oldest := needs.oldest_recipe()) else []
    return list({part.key: part for part in (*_torches(matrix), *parts)}.values())


def _native_builds(matrix: Matrix) -> list[Build]:
    return [build for build in all_builds(matrix) if selection.needs_toolchain(matrix, build)]


def _torches(matrix: Matrix) -> list[Part]:
    parts = filter(None, (release.part_to_lock(matrix, build) for build in _native_builds(matrix)))
    return list({part.key: part for part in parts}.values())


def _with_torch(matrix: Matrix, build: Build, needs: Needs, lock: Lock | None) -> Needs:
    torch = release.for_build(
        matrix, build, lock.required if lock else store.solved, is_locked=bool(lock)
    )
    return torch.constrain(needs) if torch else needs


def recipe_for(needs: Needs, lock: Lock | None) -> Recipe | None:
    """Return the best recipe. Among equally good ones, one whose compiler is locked comes first."""
    ranked = needs.ranked_recipes()
    best = [
        recipe
        for recipe in ranked
        if needs.unmet_kernel_floors(recipe) == needs.unmet_kernel_floors(ranked[0])
    ]
    locked = [
        recipe for recipe in best if lock and not lock.lacking(needs.parts_to_build(recipe)[:1])
    ]
    return next(iter(locked or best), None)


def update(matrix: Matrix, old: Lock | None, *, upgrade: bool) -> Lock:
    """Return a lock that fits the matrix. Unless `upgrade` is set, what is locked or fetched stays as it is."""
    shown, kept = files.shown(matrix.lock_file), None if upgrade else old
    # Each torch settles which toolkit its builds need, so those come first.
    torches = _entries(_torches(matrix), kept, upgrade=upgrade)
    so_far = Lock(shown, [*torches, *(kept.entries if kept else [])])
    parts = [
        *needed_parts(matrix, so_far),
        *([compiler_cache.PART] if _shares_compiles(matrix) else []),
    ]
    entries = _entries(parts, so_far, upgrade=upgrade)
    entries += [entry for entry in (old.entries if old else []) if entry.host != os.uname().machine]
    return Lock(shown, sorted(entries))


def _shares_compiles(matrix: Matrix) -> bool:
    return any(compiler_cache.is_worth_fetching(matrix, build) for build in _native_builds(matrix))


def _entries(parts: list[Part], kept: Lock | None, *, upgrade: bool) -> list[Entry]:
    known = {part.key: kept.packages(part) if kept else None for part in parts}
    if not upgrade:
        known |= {
            part.key: store.remembered(part)
            for part in parts
            if known[part.key] is None and store.find(part)
        }
    unsolved = [part for part in parts if known[part.key] is None]
    known |= {
        part.key: packages for part, packages in zip(unsolved, store.solve(unsolved), strict=True)
    }
    return [Entry(part.name, os.uname().machine, part.key, known[part.key] or []) for part in parts]
