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


def one_backend(matrix: Matrix, name: str | None = None) -> Backend:
    """Return the named backend, or else the matrix's first that has a device, the CPU last."""
    if name := name or os.environ.get("ARCHMATRIX_BACKEND"):
        return named_backend(matrix, name)
    ordered = sorted(matrix.backends.values(), key=lambda backend: not backend.accelerator)
    for backend, found in zip(ordered, devices(matrix, ordered), strict=True):
        if found.devices:
            return backend
    raise MachineError(
        f"no device was found for {', '.join(matrix.backends)}",
        "Name a backend with --backend or ARCHMATRIX_BACKEND.",
    )


def detected_builds(matrix: Matrix, only: Backend | None = None) -> list[Build]:
    backends = [only] if only else list(matrix.backends.values())
    chosen: dict[str, Build] = {}
    for backend, found in zip(backends, devices(matrix, backends), strict=True):
        if override := from_environment(backend):
            console.notice(
                f"note: {override[0]} overrides detection for {backend.name}: {', '.join(override[1])}"
            )
            wanted = [builds.for_target(matrix, backend, target) for target in override[1]]
        else:
            for problem in found.problems:
                console.notice(f"note: {backend.name}: {problem}")
            best = {
                device: builds.for_device(matrix, backend, device.exact) for device in found.devices
            }
            for device in (device for device, build in best.items() if not build):
                why = (
                    f"exclude_targets names {device.target}"
                    if device.target
                    else "its target is unknown"
                )
                console.notice(f"note: nothing is built for {device.name}: {why}")
            wanted = list(filter(None, best.values()))
        for build in wanted:
            # Nobody asked for this target, so having no kernel for it is no failure.
            if (
                build.listed
                or has_own_project(matrix, backend)
                or select(matrix, build, None, judge_floors=False).kernels
            ):
                chosen[build.id] = build
            else:
                console.notice(
                    f"note: nothing is built for {build.id}: it is not in the matrix, and no kernel is for it"
                )
    if not chosen:
        names = [f"build-{build.id}" for build in builds.all_builds(matrix) if not build.profile]
        remedy = (
            f"Name a session, such as `nox -s {names[0]}`. There are: {', '.join(names[:30])}, build-all."
            if names
            else "List targets in the matrix."
        )
        raise MachineError("no device here is one that the matrix covers", remedy)
    return list(chosen.values())
