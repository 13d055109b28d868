"""Compares each backend's devices and toolchain with its floors. Never downloads."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

from archmatrix.machine.detected import devices
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import UsageError
from archmatrix.model.spec import Backend
from archmatrix.runtime import fitness
from archmatrix.runtime.probe.detect import from_environment
from archmatrix.runtime.probe.findings import Machine, timeout
from archmatrix.system import threads
from archmatrix.toolchain.choose import fetched_compilers
from archmatrix.toolchain.facts import examine
from archmatrix.toolchain.search import Search


def survey(matrix: Matrix, backends: Sequence[Backend]) -> dict[str, Any]:
    return dict(
        zip(
            (backend.name for backend in backends),
            threads.each(lambda one: _backend(matrix, one), backends),
            strict=True,
        )
    )


def _backend(matrix: Matrix, backend: Backend) -> dict[str, Any]:
    toolchain = threads.Task(lambda: _toolchain(matrix, backend))
    (found,) = devices(matrix, [backend])
    problems = list(found.problems)
    targets = list(dict.fromkeys(device.target for device in found.devices if device.target))
    try:
        if override := from_environment(backend):
            problems.append(
                f"{override[0]} overrides detection with {', '.join(override[1])}. Unset it to build for the devices."
            )
            targets = override[1]
    except UsageError as error:
        problems.append(error.one_line())
    if fault := fitness.driver_fault(backend, found):
        problems.append(f"tests cannot run: {fault}. Update the driver.")
    described, faults = toolchain.result()
    return {
        "devices": [
            {"name": device.name, "target": device.target}
            | ({"real_target": device.real_target} if device.real_target else {})
            for device in found.devices
        ],
        "targets": targets,
        "driver": found.driver,
        "toolchain": described,
        "problems": problems + faults,
    }


def _toolchain(matrix: Matrix, backend: Backend) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the first toolchain that meets the floor, or else the first that works, and earlier ones' faults."""
    floor, problems, fallback = backend.floors.get("toolkit", ""), [], None
    machine = Machine(os.environ, timeout(matrix.probe_timeout), matrix.root)
    # Variants for other compilers of the vendor count, but not those for cross compilers.
    others = (
        backend.specialised(variant.targets).toolchain
        for variant in backend.variants
        if not variant.host
    )
    for spec in (
        backend.toolchain,
        *(other for other in others if other.compiler != backend.toolchain.compiler),
    ):
        installed = [(candidate, None) for candidate in Search(machine).candidates(spec)]
        candidates = [*installed, *fetched_compilers(spec)[:1]]
        examined = threads.each(
            functools.partial(examine, spec, machine=machine), [entry[0] for entry in candidates]
        )
        for (_, recipe), facts in zip(candidates, examined, strict=True):
            version = recipe.version if recipe else facts.version
            described = {
                "compiler": facts.compiler,
                "version": version,
                "origin": "managed" if recipe else "system",
            }
            if not facts.version and spec.version:
                problems.append(
                    f"the version of {facts.compiler} cannot be read: it {facts.fault}. Reinstall it."
                )
            elif versions.meets(version, floor):
                return described, problems
            else:
                fallback = fallback or described
                remedy = (
                    "A build will fetch one that fits."
                    if spec.recipes
                    else "Install one that fits."
                )
                problems.append(
                    f"floors.toolkit needs {versions.spell(floor)}, found {version} at {facts.compiler}. {remedy}"
                )
    return fallback, problems
