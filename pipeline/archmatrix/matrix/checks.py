"""Checks across keys, which a schema cannot make."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator, Mapping

from archmatrix.matrix import backend_checks, reference_checks
from archmatrix.matrix.objects import Matrix, Variant
from archmatrix.matrix.problems import KeyPath, Problem
from archmatrix.matrix.sections import FIRST_STABLE_ABI, Module
from archmatrix.model import versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.errors import nearest
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend

MOST_BUILDS = 50_000


def too_many_builds(data: Data) -> Problem | None:
    """Return a problem if the matrix has too many builds.

    It judges from the raw data, before any work is spent on them.
    """
    plain_builds = 0
    for backend in data.get("backends", EMPTY).values():
        toolkits = len(backend.get("toolkits", ())) or 1
        plain_builds += len(backend.get("targets", ())) * toolkits
    torches = len(data.get("torch", EMPTY).get("versions", ())) or 1
    pythons = len(data.get("python", EMPTY).get("versions", ())) or 1
    profiles = 1 + len(data.get("profiles", ()))
    if plain_builds * torches * pythons * profiles <= MOST_BUILDS:
        return None
    message = f"the matrix goes past the limit of {MOST_BUILDS:,} builds"
    return Problem(("backends",), message, "Split it.", at_key=True)


def check(matrix: Matrix) -> Iterator[Problem]:
    """Yield the matrix's problems lazily, since the caller takes only the first of them."""
    if matrix.data.get("backends") == EMPTY:
        remedy = "Add one, such as `cpu: {targets: [x86-64-v3]}`."
        yield Problem(("backends",), "there are no backends", remedy, at_key=True)
    for backend in matrix.backends.values():
        yield from backend_checks.check(matrix, backend)

    version_problems = [*_check_torch(matrix), *_repeated("python", matrix.python.versions)]
    if version_problems:  # ids are made from these versions, and would repeat the fault
        yield from version_problems
    else:
        yield from _check_ids(matrix)
    yield from backend_checks.check_glibc(("floors", "glibc"), matrix.data)
    yield from reference_checks.check(matrix)


def warnings(matrix: Matrix) -> Iterator[str]:
    """Yield what is valid, and probably not what was meant."""
    for declaration in matrix.declarations:
        macros = declaration.data.get("macros")
        if not isinstance(macros, Mapping):
            continue
        where = ".".join(declaration.place)
        for name, value in macros.items():
            if name in matrix.backends and not isinstance(value, tuple):
                yield (
                    f"{where}.macros defines a macro called {name}, for every backend. "
                    f"For that backend alone, give a list: `macros: {{{name}: [{value}]}}`."
                )


def _check_torch(matrix: Matrix) -> Iterator[Problem]:
    for module in matrix.modules.values():
        yield from _check_stable_module(matrix, module)
    torch = matrix.torch
    if matrix.hub and not torch:
        message = "a kernel for the hub is an extension of torch, and the matrix has no `torch:`"
        yield Problem(("hub",), message, "Add that key.", at_key=True)
    if not torch:
        return
    if torch.versions and torch.stable_abi:
        message = "'versions' and 'stable_abi' exclude each other"
        remedy = "Keep one: 'stable_abi' gives one build for that torch and all later ones."
        yield Problem(("torch", "stable_abi"), message, remedy, at_key=True)

    yield from _check_oldest_torch(("torch", "stable_abi"), torch.stable_abi)
    yield from _repeated("torch", torch.versions)


def _repeated(section: str, listed: Words) -> Iterator[Problem]:
    seen = set()
    for index, version in enumerate(listed):
        if version in seen:
            message = f"{section} {version} is listed twice"
            yield Problem((section, "versions", index), message, "Remove one.")
        seen.add(version)


def _check_oldest_torch(path: KeyPath, oldest: str) -> Iterator[Problem]:
    if versions.is_version(oldest) and not versions.meets(oldest, FIRST_STABLE_ABI):
        yield Problem(
            path,
            f"torch {oldest} cannot be made a stable ABI's target",
            f"Give \"{FIRST_STABLE_ABI}\" or later, or build for each release with 'versions'.",
        )


def _check_stable_module(matrix: Matrix, module: Module) -> Iterator[Problem]:
    if not module.stable_abi:
        return
    path = ("modules", module.name, "stable_abi")
    if not matrix.torch:
        message = "'stable_abi' is about torch, and the matrix has no `torch:`"
        yield Problem(path, message, "Add that key.", at_key=True)
        return
    if isinstance(module.stable_abi, str):
        yield from _check_oldest_torch(path, module.stable_abi)
    else:
        for name, oldest in module.stable_abi.items():
            yield from _check_oldest_torch((*path, name), oldest)

    for backend in matrix.backends.values():
        oldest = module.stable_abi_for(backend)
        if not oldest or not module.serves(backend):
            continue
        for version in matrix.torch_versions(backend):
            if not versions.meets(version, oldest):
                message = f"{module.name} needs torch {oldest}, and torch.versions has {version}"
                yield Problem(path, message, "Drop that version, or lower 'stable_abi'.")
                return


def _check_ids(matrix: Matrix) -> Iterator[Problem]:
    """Check that each id and alias is free, and that `wheel.builds` names only those."""
    reserved = {"all": "build-all"}
    if matrix.wheel:
        reserved["wheel"] = "test-wheel"

    owners: dict[str, str] = {}
    for backend in matrix.backends.values():
        variants = _variants_and_shorter_forms(matrix, backend)
        for index, target in enumerate(matrix.targets[backend.name]):
            if not target.archs:
                continue  # it is already reported
            path = ("backends", backend.name, "targets", index)
            for variant in variants:
                name = variant.build_id(target.name)
                if name in reserved:
                    message = f"the id '{name}' is reserved for {reserved[name]}"
                    yield Problem(path, message, "Choose another name.")
                elif name in owners:
                    message = f"two builds have the id '{name}': this one and one of {owners[name]}"
                    remedy = "Remove one, or rename it: {name: other, archs: [...]}."
                    yield Problem(path, message, remedy)
                    break
                owners[name] = backend.name
    yield from _check_wheel_builds(matrix, list(owners))


def _variants_and_shorter_forms(matrix: Matrix, backend: Backend) -> list[Variant]:
    variants = list(matrix.variants_of(backend))
    shorter = []
    for variant in variants:
        shorter += matrix.shorter_forms(backend, variant)
    return variants + shorter


def _check_wheel_builds(matrix: Matrix, ids: list[str]) -> Iterator[Problem]:
    if not matrix.wheel:
        return
    for index, pattern in enumerate(matrix.wheel.builds):
        if not fnmatch.filter(ids, pattern):
            message = f"no build matches '{pattern}'"
            yield Problem(("wheel", "builds", index), message, nearest(pattern, ids))
