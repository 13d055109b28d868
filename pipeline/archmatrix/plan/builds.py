"""The builds of a matrix, and the one that a name or a device stands for."""

from __future__ import annotations

import dataclasses
import fnmatch
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from archmatrix.matrix import loader, sources
from archmatrix.matrix.objects import Matrix, Target, Variant
from archmatrix.matrix.rules import SANITIZERS_CLASH, sanitizers_clash
from archmatrix.matrix.settings import Settings
from archmatrix.model import versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.load_rules import Words
from archmatrix.model.spec import Backend


@dataclass(frozen=True, kw_only=True)
class Build:
    id: str
    name: str
    backend: Backend
    targets: Words
    toolkit: str | None
    torch: str | None
    python: str | None
    profile: str | None
    aliases: Words
    """The id without a toolkit, a torch or a Python that is the matrix's first."""
    layers: tuple[Data, ...]
    listed: bool = True
    """False where the matrix lacks its target, its torch or its Python. Its profile plays no part.

    `has_sessions` is stricter: it asks whether the build has a session.
    """

    @property
    def names(self) -> Words:
        """Return its id and its aliases."""
        return (self.id, *self.aliases)

    @property
    def variant(self) -> Variant:
        return Variant(
            toolkit=self.toolkit, torch=self.torch, python=self.python, profile=self.profile
        )

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(*self.layers)

    @property
    def wanted_versions(self) -> dict[str, str]:
        """Return the ranges that the toolkit must be in, by the key that sets each."""
        where = f"backends.{self.backend.name}"
        ranges = {f"{where}.floors.toolkit": self.backend.floors.get("toolkit", "")}
        if self.toolkit:
            series = versions.series(self.backend.toolkits[self.toolkit])
            ranges[f"{where}.toolkits.{self.toolkit}"] = series
        return {key: wanted for key, wanted in ranges.items() if wanted}

    def with_layer(self, layer: Data) -> Build:
        return dataclasses.replace(self, layers=(*self.layers, layer)).checked()

    def checked(self) -> Build:
        """Return the build, unless its settings clash.

        The loader has checked only the combinations of layers that the matrix lists.
        """
        clash = sanitizers_clash(self.settings)
        if clash:
            raise UsageError(clash.message, clash.remedy)
        return self


_PLAIN = Variant()
_WITH_TORCH = re.compile(r"(.+)-torch(\d+(?:\.\d+){1,2})")
_WITH_PYTHON = re.compile(r"(.+)-cp3(\d\dt?)")


def make(matrix: Matrix, backend: Backend, target: Target, variant: Variant = _PLAIN) -> Build:
    """Return the build of exactly this variant."""
    profile = matrix.profiles[variant.profile].layer if variant.profile else EMPTY
    aliases = tuple(form.build_id(target.name) for form in matrix.shorter_forms(backend, variant))
    layers = (matrix.data, backend.definition, target.layer, profile)
    return Build(
        id=variant.build_id(target.name),
        name=target.name,
        backend=backend,
        targets=target.archs,
        toolkit=variant.toolkit,
        torch=variant.torch,
        python=variant.python,
        profile=variant.profile,
        aliases=aliases,
        layers=layers,
    )


def with_versions(matrix: Matrix, build: Build, **changes: str | None) -> Build:
    """Return the same build with another `toolkit`, `torch` or `python`. None names none."""
    listed_target = _target_named(matrix, build.backend, build.name)
    target = listed_target or Target(name=build.name, archs=build.targets)
    variant = dataclasses.replace(build.variant, **changes)
    is_listed = bool(listed_target) and _lists_versions(matrix, build.backend, variant)
    return dataclasses.replace(make(matrix, build.backend, target, variant), listed=is_listed)


def _lists_versions(matrix: Matrix, backend: Backend, variant: Variant) -> bool:
    has_torch = variant.torch in (None, *matrix.torch_versions(backend))
    return has_torch and variant.python in (None, *matrix.python_versions(backend))


def torch_toolkit_range(matrix: Matrix, build: Build) -> str:
    """Return the range that `toolkits` gives the build, if its torch must suit that too."""
    section = matrix.torch_of(build.backend)
    spec = build.backend.toolchain.torch
    if not build.toolkit or not section or not spec.flavour:
        return ""
    if section.stable_abi and spec.static_runtime:
        return ""
    return versions.series(build.backend.toolkits[build.toolkit])


def for_floor(matrix: Matrix, backend: Backend, target: Target) -> Build:
    """Return the build that proves a floor: it has no toolkit of its own, and the oldest torch."""
    oldest = min(matrix.torch_versions(backend), key=versions.key, default=None)
    return make(matrix, backend, target, Variant(torch=oldest))


def all_builds(matrix: Matrix) -> list[Build]:
    builds = []
    for backend in matrix.backends.values():
        targets = matrix.targets[backend.name]
        if not targets:
            continue
        variants = list(matrix.variants_of(backend))
        for target in targets:
            for variant in variants:
                builds.append(make(matrix, backend, target, variant))
    return builds


def in_wheel(matrix: Matrix) -> list[Build]:
    """Return the builds that `wheel.builds` names, or by default all that have no profile."""
    return [build for build in all_builds(matrix) if _is_in_wheel(matrix, build)]


def _is_in_wheel(matrix: Matrix, build: Build) -> bool:
    patterns = matrix.wheel.builds if matrix.wheel else ()
    if any(name in patterns for name in build.names):
        return True
    if build.profile:
        return False  # no glob takes it
    return not patterns or any(fnmatch.filter(build.names, pattern) for pattern in patterns)


def has_sessions(matrix: Matrix, build: Build) -> bool:
    """Return whether the matrix gives the build a session, as one of `all_builds`.

    Unlike `Build.listed`, this is also False for a listed target with an unlisted profile.
    """
    if not _target_named(matrix, build.backend, build.name):
        return False
    return build.variant in matrix.variants_of(build.backend)


def bundles_libraries(matrix: Matrix, build: Build) -> bool:
    """Return whether the build is one to ship, with the libraries that other machines may lack."""
    if build.profile:
        return _is_in_wheel(matrix, build)
    return bool(matrix.wheel) or "glibc" in build.backend.floors


def is_simulated(matrix: Matrix, build: Build) -> bool:
    """Return whether the build may have tests for the simulator to run, given no device."""
    simulator = build.backend.simulator
    has_its_torch = not matrix.torch_of(build.backend) or (simulator and simulator.runs_torch)
    return asks_for_simulator(matrix, build) and bool(has_its_torch)


def asks_for_simulator(matrix: Matrix, build: Build) -> bool:
    """Return whether the build's backend has a simulator, and it may have tests that want one."""
    test = build.settings.test
    if not build.backend.simulator or not test.simulate or build.settings.launcher:
        return False
    if build.backend.machine not in ("", "x86_64"):
        return False
    may_have_ctest = test.ctest and sources.has_own_project(matrix, build.backend)
    return bool(test.pytest or test.run or may_have_ctest)


def load_rules(matrix: Matrix, build: Build) -> dict[str, dict[str, Any]]:
    """Return the load rules for a build's manifest: its backend's, and those with targets."""
    rules = {}
    for name, backend in matrix.backends.items():
        if matrix.targets[name] or name == build.backend.name:
            rules[name] = dict(backend.for_loading())
    return rules


def for_target(matrix: Matrix, backend: Backend, arch: str, variant: Variant = _PLAIN) -> Build:
    """Return the build of exactly this target, whether or not the matrix lists it."""
    variant = matrix.completed(backend, variant)
    listed = [target for target in matrix.targets[backend.name] if target.archs == (arch,)]
    if listed:
        named_after_it = [target for target in listed if target.name == arch]
        candidates = named_after_it or listed
        return make(matrix, backend, candidates[0], variant)

    build = make(matrix, backend, Target(name=arch, archs=(arch,)), variant)
    if any(build.id in other.names for other in all_builds(matrix)):
        raise UsageError(
            f"the id '{build.id}' belongs to another build",
            f"List {arch} under {backend.name} with a name.",
        )
    return dataclasses.replace(build, listed=False)


def for_device(matrix: Matrix, backend: Backend, device: str | None) -> Build | None:
    """Return the build of the best listed target that runs on the device.

    Where none does, it is the build of the device's own target, unless that is excluded.
    """
    scheme = backend.scheme
    best = None
    best_score = None
    for target in matrix.targets[backend.name]:
        rank = scheme.best_rank(target.archs, device)
        if not rank:
            continue
        score = (rank, -len(target.archs))  # of two that fit as well, the leaner binary
        if best_score is None or score > best_score:
            best = target
            best_score = score
    if best:
        return make(matrix, backend, best, matrix.completed(backend, _PLAIN))
    if not device or any(scheme.matches(pattern, device) for pattern in backend.exclude_targets):
        return None
    return for_target(matrix, backend, scheme.chip(device))


def how_to_add(matrix: Matrix, text: str) -> str | None:
    """Return the edit that makes a target of a built-in backend one of the matrix's builds."""
    for backend in (*matrix.backends.values(), *loader.default().backends.values()):
        target = _recognise(backend, text)
        if not target:
            continue
        if backend.name in matrix.backends:
            return f"Add {target} to backends.{backend.name}.targets."
        entry = f"{backend.name}: {{targets: [{target}]}}"
        return f"Add the {backend.name} backend: `{entry}` under 'backends'."
    return None


def find(matrix: Matrix, text: str) -> Build:
    """Return the build with this id, in any spelling of the target.

    Targets and built-in profiles that the matrix doesn't list work too.
    """
    builds = all_builds(matrix)
    for build in builds:
        if text in build.names:
            return build
    if {"asan", "tsan"} <= set(text.split("-")):
        raise UsageError(SANITIZERS_CLASH.message, SANITIZERS_CLASH.remedy)

    longest_first = sorted(matrix.profiles, key=len, reverse=True)
    stem, profile = _split_label(text, longest_first)
    for backend in matrix.backends.values():
        found = _find_in_backend(matrix, backend, stem, profile)
        if found:
            return found.checked()

    backend_name, _, spelt = text.partition("/")
    if backend_name in matrix.backends:
        backend = matrix.backends[backend_name]
        arch = backend.scheme.known(spelt)
        if arch:
            return for_target(matrix, backend, arch)

    remedy = how_to_add(matrix, stem)
    if remedy:
        raise UsageError(f"'{text}' is a target of a backend that this matrix lacks", remedy)
    guess = nearest(text, [build.id for build in builds])
    remedy = f"{guess} For an unlisted target of a custom backend, write BACKEND/TARGET."
    raise UsageError(f"'{text}' is no build of this matrix, and no target of its backends", remedy)


def _find_in_backend(
    matrix: Matrix, backend: Backend, stem: str, profile: str | None
) -> Build | None:
    """Return the backend's build for an id without its profile: NAME[-TOOLKIT][-torchV][-cpXY]."""
    python = None
    with_python = _WITH_PYTHON.fullmatch(stem)
    if with_python and matrix.python_versions(backend):
        stem = with_python[1]
        python = f"3.{with_python[2]}"
    torch = None
    with_torch = _WITH_TORCH.fullmatch(stem)
    if with_torch and matrix.torch_versions(backend):
        stem, torch = with_torch.groups()
    name, toolkit = _split_label(stem, backend.toolkits)
    variant = Variant(toolkit=toolkit, torch=torch, python=python, profile=profile)

    target = _target_named(matrix, backend, name)
    if target:
        build = make(matrix, backend, target, matrix.completed(backend, variant))
        return dataclasses.replace(build, listed=_lists_versions(matrix, backend, variant))
    arch = _recognise(backend, name)
    if arch:
        return for_target(matrix, backend, arch, variant)
    return None


def _split_label(text: str, labels: Iterable[str]) -> tuple[str, str | None]:
    """Take the first of the labels that ends an id off it. Returns the rest, and that label."""
    for label in labels:
        if text.endswith(f"-{label}"):
            return text.removesuffix(f"-{label}"), label
    return text, None


def _target_named(matrix: Matrix, backend: Backend, name: str) -> Target | None:
    for target in matrix.targets[backend.name]:
        if target.name == name:
            return target
    return None


def _recognise(backend: Backend, text: str) -> str | None:
    """Return the usual spelling of `text`, if its form shows it to be a target of the backend."""
    # Any word is a plain target, so for those backends a typing error would become a build.
    if backend.target_scheme == "plain":
        return None
    return backend.scheme.known(text)
