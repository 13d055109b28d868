"""Compares each backend's devices and toolchain with its floors. Never downloads."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from archmatrix.machine.detected import devices
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import UsageError
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe, ToolchainSpec
from archmatrix.runtime import fitness
from archmatrix.runtime.probe.detect import from_environment
from archmatrix.runtime.probe.findings import Device, Machine, timeout
from archmatrix.system import threads
from archmatrix.toolchain import fetched
from archmatrix.toolchain.facts import Facts, examine
from archmatrix.toolchain.search import Search


def survey(matrix: Matrix, backends: Sequence[Backend]) -> dict[str, Any]:
    """Return the devices, toolchain and problems of each backend, in a form for JSON."""
    surveyed = threads.each(lambda backend: _backend(matrix, backend), backends)
    names = [backend.name for backend in backends]
    return dict(zip(names, surveyed, strict=True))


def _backend(matrix: Matrix, backend: Backend) -> dict[str, Any]:
    toolchain = threads.Task(lambda: _toolchain(matrix, backend))
    (found,) = devices(matrix, [backend])
    problems = list(found.problems)
    targets = list(dict.fromkeys(device.target for device in found.devices if device.target))
    try:
        override = from_environment(backend)
        if override:
            variable, targets = override
            problems.append(
                f"{variable} overrides detection with {', '.join(targets)}. "
                "Unset it to build for the devices."
            )
    except UsageError as error:
        problems.append(error.one_line())
    fault = fitness.driver_fault(backend, found)
    if fault:
        problems.append(f"tests cannot run: {fault}. Update the driver.")
    described, faults = toolchain.result()
    return {
        "devices": [_describe_device(device) for device in found.devices],
        "targets": targets,
        "driver": found.driver,
        "toolchain": described,
        "problems": problems + faults,
    }


def _describe_device(device: Device) -> dict[str, Any]:
    described = {"name": device.name, "target": device.target}
    if device.real_target:
        described["real_target"] = device.real_target
    return described


def _toolchain(matrix: Matrix, backend: Backend) -> tuple[dict[str, Any] | None, list[str]]:
    """Return the first toolchain that meets the floor, and the faults of those before it.

    Where none meets it, the first that works is returned.
    """
    floor = backend.floors.get("toolkit", "")
    machine = Machine(os.environ, timeout(matrix.probe_timeout), matrix.root)
    problems = []
    fallback = None
    for spec in _specs(backend):
        for facts, recipe in _compilers(spec, machine):
            if not facts.version and spec.version:
                problems.append(
                    f"the version of {facts.compiler} cannot be read: it {facts.fault}. "
                    "Reinstall it."
                )
                continue
            version = recipe.version if recipe else facts.version
            origin = "managed" if recipe else "system"
            described = {"compiler": facts.compiler, "version": version, "origin": origin}
            if versions.meets(version, floor):
                return described, problems
            fallback = fallback or described
            remedy = "Install one that fits."
            if spec.recipes:
                remedy = "A build will fetch one that fits."
            problems.append(
                f"floors.toolkit needs {versions.spell(floor)}, "
                f"found {version} at {facts.compiler}. {remedy}"
            )
    return fallback, problems


def _specs(backend: Backend) -> Iterator[ToolchainSpec]:
    """Yield the backend's toolchain, then those of the vendor's other compilers."""
    yield backend.toolchain
    for variant in backend.variants:
        if variant.host:  # a cross compiler does not count
            continue
        spec = backend.specialised(variant.targets).toolchain
        if spec.compiler != backend.toolchain.compiler:
            yield spec


def _compilers(spec: ToolchainSpec, machine: Machine) -> list[tuple[Facts, Recipe | None]]:
    """Return the facts of the installed compilers, then of one fetched one, with its recipe."""
    candidates = list(Search(machine).candidates(spec))
    recipes: list[Recipe | None] = [None] * len(candidates)
    in_cache = fetched.compilers(spec)
    if in_cache:
        candidates.append(in_cache[0].candidate)
        recipes.append(in_cache[0].recipe)
    examined = threads.each(lambda candidate: examine(spec, candidate, machine), candidates)
    return list(zip(examined, recipes, strict=True))
