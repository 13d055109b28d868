"""Works out what a matrix needs locked, and solves it."""

from __future__ import annotations

import os
from collections.abc import Iterable

from archmatrix.drivers import known as drivers
from archmatrix.drivers.native import NativeDriver
from archmatrix.frameworks import known as frameworks
from archmatrix.matrix.objects import Matrix
from archmatrix.plan.builds import Build, all_builds
from archmatrix.system import files
from archmatrix.toolchain import compiler_cache, dependencies, pythons, store
from archmatrix.toolchain.lockfile import Entry, Lock
from archmatrix.toolchain.parts import Package, Part
from archmatrix.toolchain.solver import Solver


def needed_parts(matrix: Matrix, lock: Lock | None) -> list[Part]:
    """Return the parts for every build, test and floor. A locked recipe that still fits stays."""
    parts = _of_frameworks(matrix, lock)
    parts += dependencies.parts_of(matrix, [build.backend for build in _native_builds(matrix)])
    parts += pythons.parts_of(matrix)
    for build in all_builds(matrix):
        for driver in drivers.for_build(matrix, build):
            parts += driver.parts_to_lock(lock)
    for backend in matrix.backends.values():
        for key in matrix.floors_to_prove(backend):
            parts += drivers.FLOORS[key](matrix, backend).parts_to_lock(lock)
    return _unique(parts)


def covers(matrix: Matrix, lock: Lock, builds: Iterable[Build]) -> bool:
    """Return whether the lock has all that these builds would fetch."""
    for build in builds:
        # The framework comes first, as choosing a toolchain asks the lock for it.
        if lock.lacking(frameworks.for_build(matrix, build, Solver(lock)).parts_to_lock()):
            return False
        for driver in drivers.for_build(matrix, build):
            if lock.lacking(driver.parts_to_lock(lock)):
                return False
    return True


def update(matrix: Matrix, old: Lock | None, *, upgrade: bool) -> Lock:
    """Return a lock that fits the matrix. Without `upgrade`, what is locked or fetched stays."""
    name = files.shown(matrix.lock_file)
    old_entries = old.entries if old else []
    kept = Lock(name, [] if upgrade else old_entries)

    # A framework's release settles which toolkit its builds need, so frameworks come first.
    wanted = _of_frameworks(matrix, lock=None)
    settled = Lock(name, _solve(wanted, kept, upgrade=upgrade) + kept.entries)
    parts = needed_parts(matrix, settled)
    if any(compiler_cache.is_worth_fetching(matrix, build) for build in _native_builds(matrix)):
        parts.append(compiler_cache.PART)
    entries = _solve(parts, settled, upgrade=upgrade)
    entries += [entry for entry in old_entries if entry.host != os.uname().machine]
    return Lock(name, sorted(entries))


def _native_builds(matrix: Matrix) -> list[Build]:
    """Return the builds that compile something with their backend's own toolchain."""
    native = []
    for build in all_builds(matrix):
        if any(isinstance(each, NativeDriver) for each in drivers.for_build(matrix, build)):
            native.append(build)
    return native


def _of_frameworks(matrix: Matrix, lock: Lock | None) -> list[Part]:
    parts = []
    for build in _native_builds(matrix):
        parts += frameworks.for_build(matrix, build, Solver(lock)).parts_to_lock()
    return _unique(parts)


def _unique(parts: Iterable[Part]) -> list[Part]:
    return list({part.key: part for part in parts}.values())


def _solve(parts: list[Part], kept: Lock, *, upgrade: bool) -> list[Entry]:
    """Return the parts' entries. Only those that are neither locked nor fetched are solved anew."""
    solved: dict[str, list[Package]] = {}
    for part in parts:
        packages = kept.packages(part)
        if packages is None and not upgrade and store.find(part):
            packages = store.remembered(part)
        if packages is not None:
            solved[part.key] = packages
    unsolved = [part for part in parts if part.key not in solved]
    for part, packages in zip(unsolved, store.solve(unsolved), strict=True):
        solved[part.key] = packages
    host = os.uname().machine
    return [
        Entry(name=part.name, host=host, key=part.key, packages=solved[part.key]) for part in parts
    ]
