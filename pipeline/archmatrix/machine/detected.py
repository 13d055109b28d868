"""What this machine's devices mean for a matrix."""

from __future__ import annotations

import os
from collections.abc import Sequence

from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sources import has_own_project
from archmatrix.model.errors import MachineError, UsageError, nearest
from archmatrix.model.spec import Backend
from archmatrix.plan import builds
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import select
from archmatrix.runtime.probe.detect import detect, from_environment
from archmatrix.runtime.probe.findings import Findings
from archmatrix.system import console, threads


def named_backend(matrix: Matrix, name: str) -> Backend:
    if name not in matrix.backends:
        raise UsageError(
            f"the backend '{name}' is not in the matrix", nearest(name, matrix.backends)
        )
    return matrix.backends[name]


def devices(matrix: Matrix, backends: Sequence[Backend]) -> list[Findings]:
    return threads.each(
        lambda backend: detect(backend, seconds=matrix.probe_timeout, cwd=matrix.root),
        backends,
    )


def _for_this_machine(matrix: Matrix) -> list[Backend]:
    return [each for each in matrix.backends.values() if not each.is_for_another_machine]


def one_backend(matrix: Matrix, name: str | None = None) -> Backend:
    """Return the named backend, or else the matrix's first that has a device, the CPU last."""
    name = name or os.environ.get("ARCHMATRIX_BACKEND")
    if name:
        return named_backend(matrix, name)
    ordered = sorted(_for_this_machine(matrix), key=lambda backend: not backend.accelerator)
    for backend, found in zip(ordered, devices(matrix, ordered), strict=True):
        if found.devices:
            return backend
    raise MachineError(
        f"no device was found for {', '.join(matrix.backends)}",
        "Name a backend with --backend or ARCHMATRIX_BACKEND.",
    )


def detected_builds(matrix: Matrix, only: Backend | None = None) -> list[Build]:
    """Return the builds for this machine's devices, and say why any device gets none."""
    backends = [only] if only else _for_this_machine(matrix)
    chosen: dict[str, Build] = {}
    for backend, found in zip(backends, devices(matrix, backends), strict=True):
        for build in _wanted_builds(matrix, backend, found):
            if _has_work(matrix, backend, build):
                chosen[build.id] = build
            else:
                # Nobody asked for this target, so having no kernel for it is no failure.
                console.notice(
                    f"note: nothing is built for {build.id}: "
                    "it is not in the matrix, and no kernel is for it"
                )
    if not chosen:
        raise MachineError("no device here is one that the matrix covers", _remedy(matrix))
    return list(chosen.values())


def _wanted_builds(matrix: Matrix, backend: Backend, found: Findings) -> list[Build]:
    """Return the builds for the targets that the environment names, or else for the devices."""
    override = from_environment(backend)
    if override:
        variable, targets = override
        listed = ", ".join(targets)
        console.notice(f"note: {variable} overrides detection for {backend.name}: {listed}")
        return [builds.for_target(matrix, backend, target) for target in targets]

    for problem in found.problems:
        console.notice(f"note: {backend.name}: {problem}")
    best = {device: builds.for_device(matrix, backend, device.exact) for device in found.devices}
    wanted = []
    for device, build in best.items():
        if build:
            wanted.append(build)
            continue
        why = f"exclude_targets names {device.target}" if device.target else "its target is unknown"
        console.notice(f"note: nothing is built for {device.name}: {why}")
    return wanted


def _has_work(matrix: Matrix, backend: Backend, build: Build) -> bool:
    if build.listed or has_own_project(matrix, backend):
        return True
    return bool(select(matrix, build, None, judge_floors=False).kernels)


def _remedy(matrix: Matrix) -> str:
    names = [f"build-{build.id}" for build in builds.all_builds(matrix) if not build.profile]
    if not names:
        return "List targets in the matrix."
    listed = ", ".join(names[:30])
    return f"Name a session, such as `nox -s {names[0]}`. There are: {listed}, build-all."
