"""Checks across keys, which a schema cannot make."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType

from archmatrix.matrix.grammars import GRAMMARS
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.problems import KeyPath, Problem
from archmatrix.matrix.rules import dependency_order, sanitizers_clash
from archmatrix.matrix.settings import Settings
from archmatrix.model import manylinux, placeholders, versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.errors import nearest
from archmatrix.model.spec import Backend
from archmatrix.model.targets import Scheme

MOST_BUILDS = 50_000
_FIRST_STABLE_ABI = "2.10"  # the first to heed TORCH_TARGET_VERSION


def too_many_builds(data: Data) -> Problem | None:
    """Return a problem if the matrix has too many builds, judging from the data before any work is spent on them."""
    backends = data.get("backends", EMPTY).values()
    plain = sum(
        len(backend.get("targets", ())) * (len(backend.get("toolkits", ())) or 1)
        for backend in backends
    )
    torches = len(data.get("torch", EMPTY).get("versions", ())) or 1
    if plain * torches * (1 + len(data.get("profiles", ()))) <= MOST_BUILDS:
        return None
    return Problem(
        ("backends",),
        f"the matrix goes past the limit of {MOST_BUILDS:,} builds",
        "Split it.",
        True,
    )


def check(matrix: Matrix) -> Iterator[Problem]:
    if matrix.data.get("backends") == EMPTY:
        yield Problem(
            ("backends",),
            "there are no backends",
            "Add one, such as `cpu: {targets: [x86-64-v3]}`.",
            True,
        )
    for backend in matrix.backends.values():
        yield from _check_backend(backend, matrix.data["backends"][backend.name])
        yield from _check_libraries(backend, matrix.data["backends"][backend.name])
        yield from _check_sanitizers(matrix, backend)
    if not (faults := list(_check_torch(matrix))):
        yield from _check_ids(matrix)
    yield from faults
    yield from _check_glibc(("floors", "glibc"), matrix.data)
    yield from _check_units(matrix)
    yield from _check_dependencies(matrix)
    for name, profile in matrix.listed_profiles.items():
        yield from _check_backend_names(
            matrix, ("profiles", name, "backends"), enumerate(profile.backends)
        )


@functools.lru_cache(256)
def _pattern_fault(scheme: Scheme, pattern: str) -> str:
    try:
        scheme.matches(pattern, re.split("[, ]", scheme.example)[0])
    except ValueError as error:
        return f"bad pattern: {error}"
    return ""


def _check_pattern(
    backend: Backend, path: KeyPath, pattern: str, at_key: bool = False
) -> Iterator[Problem]:
    if fault := _pattern_fault(backend.scheme, pattern):
        yield Problem(path, fault, 'Use a target, a glob such as gfx9*, or ">=sm_80".', at_key)


def _check_backend(backend: Backend, own: Data) -> Iterator[Problem]:
    path = ("backends", backend.name)
    if backend.definition.get("targets"):
        if not backend.language and not backend.command:
            yield Problem(
                path,
                f"{backend.name} does not say how to compile",
                "Give it 'language' or 'command'.",
                True,
            )
        if not backend.toolchain.compiler:
            yield Problem(
                path,
                f"{backend.name} names no compiler",
                "Add `toolchain: {compiler: NAME}`.",
                True,
            )
    yield from _check_glibc((*path, "floors", "glibc"), own)
    if "language" in own and "command" in own:
        yield Problem(
            (*path, "command"), "'language' and 'command' exclude each other", "Remove one.", True
        )
    command = backend.command if "command" in own else None
    if command and "output" not in placeholders.names(" ".join(command.run)):
        yield Problem(
            (*path, "command", "run"),
            "the command has no {output}",
            "Say where it writes its result.",
        )
    for index, step in enumerate(backend.detect if "detect" in own else ()):
        if step.strategy == "pattern" and not (step.match and (step.run or step.path)):
            yield Problem(
                (*path, "detect", index),
                "this step cannot find a device",
                "Give it 'run' and 'match'.",
            )
        elif step.strategy == "pattern" and "(?P<target>" not in step.match and not step.target:
            remedy = "Add a group (?P<target>...), or a 'target' key for all its devices."
            yield Problem((*path, "detect", index, "match"), "this pattern gives no target", remedy)
    for index, pattern in enumerate(own.get("exclude_targets", ())):
        yield from _check_pattern(backend, (*path, "exclude_targets", index), pattern)
    for pattern in own.get("triton", EMPTY).get("chips", ()):
        yield from _check_pattern(backend, (*path, "triton", "chips", pattern), pattern, True)
    for index, pattern in enumerate(own.get("triton", EMPTY).get("not_for", ())):
        yield from _check_pattern(backend, (*path, "triton", "not_for", index), pattern)
    always = backend.triton.chips.get("*", EMPTY) if backend.triton else EMPTY
    if backend.triton and not (
        backend.triton.backend and always.keys() >= {"warp_size", "threads", "processors"}
    ):
        remedy = "Give 'backend', and under 'chips' a \"*\" with warp_size, threads and processors."
        yield Problem(
            (*path, "triton"),
            "this does not say all that Triton must know of a chip",
            remedy,
            at_key=True,
        )
    for pattern in own.get("toolchain", EMPTY).get("supports", ()):
        yield from _check_pattern(backend, (*path, "toolchain", "supports", pattern), pattern, True)
    for section, table in (("toolchain", "host_gcc"), ("runtime", "least_driver")):
        for wanted in own.get(section, EMPTY).get(table, ()):
            yield from (
                Problem((*path, section, table, wanted), *fault, True)
                for fault in GRAMMARS["range"](wanted)
            )


def _check_libraries(backend: Backend, own: Data) -> Iterator[Problem]:
    path, known = ("backends", backend.name), backend.toolchain.libraries
    lists: dict[KeyPath, Iterable[str]] = {(*path, "libraries"): backend.libraries}
    for name in own.get("toolchain", EMPTY).get("libraries", ()):
        lists[(*path, "toolchain", "libraries", name, "needs")] = known[name].needs
    for key in ("libraries", "stable_abi_libraries"):
        lists[(*path, "toolchain", "torch", key)] = getattr(backend.toolchain.torch, key)
    for place, names in lists.items():
        for index, name in enumerate(names):
            if name not in known:
                remedy = f"{nearest(name, known)} Or define it under toolchain.libraries."
                yield Problem((*place, index), f"{backend.name} has no library '{name}'", remedy)
    if backend.hipify and (backend.language != "HIP" or "hipify" not in known):
        yield Problem(
            (*path, "hipify"),
            f"{backend.name} does not compile HIP",
            "Move this key to 'rocm'.",
            True,
        )


def _check_glibc(path: KeyPath, data: Data) -> Iterator[Problem]:
    floor = data.get("floors", EMPTY).get("glibc", "")
    if versions.is_version(floor) and not versions.meets(floor, f">={manylinux.OLDEST},<3"):
        yield Problem(
            path,
            f"glibc {floor} cannot be built against",
            f'Give {manylinux.OLDEST} or later, such as "2.28".',
        )


def _check_torch(matrix: Matrix) -> Iterator[Problem]:
    torch = matrix.torch
    if not torch:
        return
    listed = torch.versions
    if listed and torch.stable_abi:
        remedy = "Keep one: 'stable_abi' gives one build for that torch and all later ones."
        yield Problem(
            ("torch", "stable_abi"),
            "'versions' and 'stable_abi' exclude each other",
            remedy,
            at_key=True,
        )
    if versions.is_version(oldest := torch.stable_abi) and not versions.meets(
        oldest, _FIRST_STABLE_ABI
    ):
        remedy = (
            f"Give \"{_FIRST_STABLE_ABI}\" or later, or build for each release with 'versions'."
        )
        yield Problem(
            ("torch", "stable_abi"), f"torch {oldest} cannot be made a stable ABI's target", remedy
        )
    first_at = {version: index for index, version in reversed(list(enumerate(listed)))}
    for index, version in enumerate(listed):
        if index != first_at[version]:
            yield Problem(
                ("torch", "versions", index), f"torch {version} is listed twice", "Remove one."
            )


def _check_ids(matrix: Matrix) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for backend in matrix.backends.values():
        variants = list(matrix.variants_of(backend))
        variants += [
            form for variant in variants for form in matrix.shorter_forms(backend, variant)
        ]
        for index, target in enumerate(matrix.targets[backend.name]):
            path = ("backends", backend.name, "targets", index)
            for name in (
                [variant.build_id(target.name) for variant in variants] if target.archs else []
            ):
                if name == "all":
                    yield Problem(
                        path, "the id 'all' is reserved for build-all", "Choose another name."
                    )
                elif name == "wheel" and matrix.wheel:
                    yield Problem(
                        path, "the id 'wheel' is reserved for test-wheel", "Choose another name."
                    )
                elif name in owners:
                    remedy = "Remove one, or rename it: {name: other, archs: [...]}."
                    yield Problem(
                        path,
                        f"two builds have the id '{name}': this one and one of {owners[name]}",
                        remedy,
                    )
                    break
                owners[name] = backend.name
    for index, pattern in enumerate(matrix.wheel.builds if matrix.wheel else ()):
        if not fnmatch.filter(owners, pattern):
            yield Problem(
                ("wheel", "builds", index),
                f"no build matches '{pattern}'",
                nearest(pattern, owners),
            )


def _check_sanitizers(matrix: Matrix, backend: Backend) -> Iterator[Problem]:
    shared = (matrix.data, backend.definition)
    # Few targets name a sanitizer, and one look covers all that don't.
    layers: dict[KeyPath, Data] = {("backends", backend.name): EMPTY}
    layers |= {
        ("backends", backend.name, "targets", index): target.layer
        for index, target in enumerate(matrix.targets[backend.name])
        if "-fsanitize=" in str(target.layer)
    }
    for path, layer in layers.items():
        if clash := sanitizers_clash(Settings.of(*shared, layer)):
            yield Problem(path, *clash, at_key=True)
            return
        for name, profile in matrix.listed_profiles.items():
            if profile.covers(backend) and (
                clash := sanitizers_clash(Settings.of(*shared, layer, profile.layer))
            ):
                yield Problem(("profiles", name), *clash, at_key=True)


def _check_backend_names(
    matrix: Matrix, path: KeyPath, names: Iterable[tuple[str | int, str]]
) -> Iterator[Problem]:
    declared = matrix.data.get("backends", EMPTY)  # with those that could not be assembled
    for key, name in names:
        if name not in declared and not any(
            name in backend.lineage for backend in matrix.backends.values()
        ):
            remedy = f"{nearest(name, declared)} Or declare it under 'backends'."
            yield Problem(
                (*path, key),
                f"the backend '{name}' is not declared",
                remedy,
                at_key=isinstance(key, str),
            )


def _check_units(matrix: Matrix) -> Iterator[Problem]:
    heirs: dict[str, list[Backend]] = {}
    for backend in matrix.backends.values():
        for name in backend.lineage:
            heirs.setdefault(name, []).append(backend)
    for declaration in matrix.declarations:
        path, data = declaration.place, declaration.data
        for key in ("sources", "include_dirs", "flags", "host_flags", "link", "targets", "floors"):
            if isinstance(data.get(key), MappingProxyType):
                yield from _check_backend_names(
                    matrix, (*path, key), ((name, name) for name in data[key])
                )
        serving = (
            backend for backend in matrix.backends.values() if "triton" in data and backend.triton
        )
        if both := next((each for each in serving if declaration.for_backend(each).sources), None):
            remedy = "Make them two kernels, or give the sources only for backends that Triton does not serve."
            yield Problem(
                (*path, "triton"),
                f"this kernel has both 'triton' and sources for {both.name}",
                remedy,
                True,
            )
        for name, patterns in data.get("targets", EMPTY).items():
            for backend in heirs.get(name, ()):
                for index, pattern in enumerate(patterns):
                    yield from _check_pattern(backend, (*path, "targets", name, index), pattern)


def _check_dependencies(matrix: Matrix) -> Iterator[Problem]:
    dependencies = matrix.dependencies
    for name, dependency in dependencies.items():
        path = ("dependencies", name)
        yield from _check_backend_names(matrix, (*path, "backends"), enumerate(dependency.backends))
        for index, needed in enumerate(dependency.needs):
            if needed not in dependencies:
                yield Problem(
                    (*path, "needs", index),
                    f"unknown dependency '{needed}'",
                    nearest(needed, dependencies),
                )
            elif not dependency.per_target and dependencies[needed].per_target:
                message = f"{name} is built once, but needs {needed}, which is built per target"
                yield Problem((*path, "needs", index), message, "Give both the same 'per_target'.")
    try:
        dependency_order(dependencies)
    except ValueError as error:
        cycle = error.args[1]
        yield Problem(
            ("dependencies", cycle[0], "needs"),
            f"dependencies form a cycle: {' -> '.join(cycle)}",
            "Break the cycle.",
        )


def warnings(matrix: Matrix) -> Iterator[str]:
    """Yield what is valid, and probably not what was meant."""
    for declaration in matrix.declarations:
        path, data = declaration.place, declaration.data
        macros = data["macros"] if isinstance(data.get("macros"), Mapping) else {}
        for name in (name for name in macros if name in matrix.backends):
            yield (
                f"{'.'.join(path)}.macros defines a macro called {name}, for every backend. "
                f"For that backend alone, write `flags: {{{name}: [-D{macros[name]}]}}`."
            )
