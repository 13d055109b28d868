"""Checks of what units, dependencies and profiles refer to: backends, targets and each other."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator
from types import MappingProxyType

from archmatrix.matrix.backend_checks import check_pattern
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.problems import KeyPath, Problem
from archmatrix.matrix.rules import dependency_order
from archmatrix.matrix.sections import Dependency
from archmatrix.matrix.units import Declaration
from archmatrix.model import placeholders
from archmatrix.model.data import EMPTY
from archmatrix.model.errors import nearest
from archmatrix.model.spec import Backend

_KEYS_BY_BACKEND = (
    "sources",
    "include_dirs",
    "flags",
    "host_flags",
    "link",
    "targets",
    "archs",
    "floors",
)
"""A unit's keys whose value may be a map from backends' names."""


def check(matrix: Matrix) -> Iterator[Problem]:
    backends_by_ancestor = _backends_by_ancestor(matrix)
    for declaration in matrix.declarations:
        yield from _check_backend_keys(matrix, declaration)
        yield from _check_macros_by_backend(matrix, declaration)
        yield from _check_triton_or_sources(matrix, declaration)
        yield from _check_target_patterns(declaration, backends_by_ancestor)
        yield from _check_archs(matrix, declaration)
    yield from _check_modules(matrix)
    yield from _check_generators(matrix)
    for name in matrix.dependencies:
        yield from _check_dependency(matrix, name)
    yield from _check_dependency_cycles(matrix)
    for name, profile in matrix.listed_profiles.items():
        for index, backend in enumerate(profile.backends):
            yield from _check_backend_name(matrix, ("profiles", name, "backends", index), backend)


def _backends_by_ancestor(matrix: Matrix) -> dict[str, list[Backend]]:
    """Return, for each backend's name, the matrix's backends that are it or extend it."""
    found: dict[str, list[Backend]] = {}
    for backend in matrix.backends.values():
        for name in backend.lineage:
            found.setdefault(name, []).append(backend)
    return found


def _check_backend_name(
    matrix: Matrix, path: KeyPath, name: str, *, at_key: bool = False
) -> Iterator[Problem]:
    declared = matrix.data.get("backends", EMPTY)  # with those that could not be assembled
    if name in declared or any(name in backend.lineage for backend in matrix.backends.values()):
        return
    remedy = f"{nearest(name, declared)} Or declare it under 'backends'."
    yield Problem(path, f"the backend '{name}' is not declared", remedy, at_key=at_key)


def _check_backend_keys(matrix: Matrix, declaration: Declaration) -> Iterator[Problem]:
    for key in _KEYS_BY_BACKEND:
        value = declaration.data.get(key)
        if isinstance(value, MappingProxyType):
            for name in value:
                path = (*declaration.place, key, name)
                yield from _check_backend_name(matrix, path, name, at_key=True)


def _check_macros_by_backend(matrix: Matrix, declaration: Declaration) -> Iterator[Problem]:
    macros = declaration.data.get("macros")
    if isinstance(macros, MappingProxyType):
        for name, value in macros.items():
            if isinstance(value, tuple):
                path = (*declaration.place, "macros", name)
                yield from _check_backend_name(matrix, path, name, at_key=True)


def _check_modules(matrix: Matrix) -> Iterator[Problem]:
    if not matrix.data.get("modules"):
        return
    if matrix.torch and matrix.torch.module:
        message = "torch.module and 'modules' exclude each other"
        remedy = "List that module under 'modules' too, by its full name, with `kernels: '*'`."
        yield Problem(("torch", "module"), message, remedy, at_key=True)
    for name, module in matrix.modules.items():
        path = ("modules", name)
        for index, backend in enumerate(module.backends):
            yield from _check_backend_name(matrix, (*path, "backends", index), backend)
        if not isinstance(module.stable_abi, str):
            for backend in module.stable_abi:
                place = (*path, "stable_abi", backend)
                yield from _check_backend_name(matrix, place, backend, at_key=True)
        for index, pattern in enumerate(module.kernels):
            if not fnmatch.filter(matrix.kernels, pattern):
                remedy = nearest(pattern, matrix.kernels)
                yield Problem((*path, "kernels", index), f"no kernel matches '{pattern}'", remedy)
        if module.package in matrix.modules:
            message = f"{module.package} can't be both a module and the package of {name}"
            yield Problem(path, message, "Rename one.", at_key=True)


def _check_triton_or_sources(matrix: Matrix, declaration: Declaration) -> Iterator[Problem]:
    if "triton" not in declaration.data:
        return
    for backend in matrix.backends.values():
        if backend.triton and declaration.for_backend(backend).sources:
            message = f"this kernel has both 'triton' and sources for {backend.name}"
            remedy = (
                "Make them two kernels, "
                "or give the sources only for backends that Triton does not serve."
            )
            yield Problem((*declaration.place, "triton"), message, remedy, at_key=True)
            return


def _check_target_patterns(
    declaration: Declaration, backends_by_ancestor: dict[str, list[Backend]]
) -> Iterator[Problem]:
    for name, patterns in declaration.data.get("targets", EMPTY).items():
        for backend in backends_by_ancestor.get(name, ()):
            for index, pattern in enumerate(patterns):
                path = (*declaration.place, "targets", name, index)
                yield from check_pattern(backend, path, pattern)


def _check_archs(matrix: Matrix, declaration: Declaration) -> Iterator[Problem]:
    by_backend = declaration.data.get("archs", EMPTY)
    for backend in matrix.backends.values():
        name = backend.nearest_in(by_backend)
        if not name:
            continue
        path = (*declaration.place, "archs", name)
        remedy = "To leave it out of some builds, use 'targets'."
        if not backend.has_targets_by_kernel:
            message = f"{backend.name} compiles all kernels of a build for the same targets"
            yield Problem(path, message, remedy, at_key=True)
            continue
        if declaration.for_backend(backend).triton:
            message = "Triton compiles a kernel for the very chip that runs it"
            yield Problem(path, message, remedy, at_key=True)
            continue
        for index, text in enumerate(by_backend[name]):
            try:
                backend.scheme.canonical(text)
            except ValueError as error:
                remedy = (
                    f"Give a target such as {backend.scheme.example}. 'targets' takes patterns."
                )
                yield Problem((*path, index), str(error), remedy)


def _check_generators(matrix: Matrix) -> Iterator[Problem]:
    for name, step in matrix.generate.items():
        path = ("generate", name)
        for index, backend in enumerate(step.backends):
            yield from _check_backend_name(matrix, (*path, "backends", index), backend)
        if step.run and "output_dir" not in placeholders.names(" ".join(step.run)):
            remedy = "Pass it as an argument, and have the command write its files there."
            yield Problem((*path, "run"), "the command has no {output_dir}", remedy)


def _check_dependency(matrix: Matrix, name: str) -> Iterator[Problem]:
    dependencies = matrix.dependencies
    dependency = dependencies[name]
    yield from _check_origin(("dependencies", name), dependency)
    for index, backend in enumerate(dependency.backends):
        yield from _check_backend_name(matrix, ("dependencies", name, "backends", index), backend)
    for index, needed in enumerate(dependency.needs):
        path = ("dependencies", name, "needs", index)
        if needed not in dependencies:
            yield Problem(path, f"unknown dependency '{needed}'", nearest(needed, dependencies))
        elif not dependency.per_target and _is_built_per_target(dependencies[needed]):
            message = f"{name} is built once, but needs {needed}, which is built per target"
            yield Problem(path, message, "Give both the same 'per_target'.")


def _is_built_per_target(dependency: Dependency) -> bool:
    return dependency.is_built and dependency.per_target


def _check_origin(path: KeyPath, dependency: Dependency) -> Iterator[Problem]:
    """Check that a dependency comes from one place, and that what is fetched is pinned.

    No message repeats an address, which may hold a password.
    """
    name = path[-1]
    if dependency.git and dependency.url:
        yield Problem(
            (*path, "url"), "'git' and 'url' exclude each other", "Keep one.", at_key=True
        )
    elif not dependency.is_fetched and not dependency.source:
        remedy = "Give it 'source', or 'git' and 'commit', or 'url' and 'sha256'."
        yield Problem(path, f"nothing says where {name} comes from", remedy, at_key=True)
    elif bool(dependency.git) != bool(dependency.commit):
        remedy = "Give the repository and the commit's full hash, so that it can't change."
        yield Problem(path, f"{name} needs both 'git' and 'commit'", remedy, at_key=True)
    elif bool(dependency.url) != bool(dependency.sha256):
        remedy = "Give the address and what `sha256sum` prints for the file."
        yield Problem(path, f"{name} needs both 'url' and 'sha256'", remedy, at_key=True)
    elif dependency.url and not dependency.url.startswith(("https://", "http://", "file://")):
        remedy = "Start it with https://, http:// or file://."
        yield Problem((*path, "url"), f"the url of {name} is not an address", remedy)

    if not dependency.is_fetched:
        return
    places: dict[KeyPath, str] = {(*path, "source"): dependency.source}
    for index, folder in enumerate(dependency.include_dirs):
        places[(*path, "include_dirs", index)] = folder
    for place, folder in places.items():
        if folder.startswith("/") or ".." in folder.split("/"):
            yield Problem(place, f"'{folder}' is not within {name}", "Give a path without '..'.")


def _check_dependency_cycles(matrix: Matrix) -> Iterator[Problem]:
    try:
        dependency_order(matrix.dependencies)
    except ValueError as error:
        cycle = error.args[1]  # as graphlib.CycleError has it
        message = "dependencies form a cycle: " + " -> ".join(cycle)
        yield Problem(("dependencies", cycle[0], "needs"), message, "Break the cycle.")
