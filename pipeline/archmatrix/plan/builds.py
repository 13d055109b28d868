"""The builds of a matrix, and the one that a name or a device stands for."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from archmatrix.matrix import loader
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
    profile: str | None
    aliases: Words
    """The id without a toolkit or a torch that is the matrix's first."""
    layers: tuple[Data, ...]
    listed: bool = True

    @property
    def variant(self) -> Variant:
        return Variant(toolkit=self.toolkit, torch=self.torch, profile=self.profile)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(*self.layers)

    @property
    def wanted_versions(self) -> dict[str, str]:
        """Return the ranges that the toolkit must be in, by the key that sets each."""
        where = f"backends.{self.backend.name}"
        ranges = {f"{where}.floors.toolkit": self.backend.floors.get("toolkit", "")}
        if self.toolkit:
            ranges[f"{where}.toolkits.{self.toolkit}"] = versions.series(
                self.backend.toolkits[self.toolkit]
            )
        return {key: wanted for key, wanted in ranges.items() if wanted}

    def with_layer(self, layer: Data) -> Build:
        return dataclasses.replace(self, layers=(*self.layers, layer)).checked()

    def checked(self) -> Build:
        """Return the build, once checked: the loader has not seen layers combined as the matrix doesn't list them."""
        if clash := sanitizers_clash(self.settings):
            raise UsageError(*clash)
        return self


_PLAIN = Variant()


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
        profile=variant.profile,
        aliases=aliases,
        layers=layers,
    )


def for_floor(matrix: Matrix, backend: Backend, target: Target) -> Build:
    """Return the build that proves a floor: it has no toolkit of its own, and the oldest torch."""
    oldest = min(matrix.torch_versions(backend), key=versions.key, default=None)
    return make(matrix, backend, target, Variant(torch=oldest))


def all_builds(matrix: Matrix) -> list[Build]:
    return [
        make(matrix, backend, target, variant)
        for backend in matrix.backends.values()
        for target in matrix.targets[backend.name]
        for variant in matrix.variants_of(backend)
    ]


def in_wheel(matrix: Matrix) -> list[Build]:
    """Return the builds that `wheel.builds` names, or by default all that have no profile."""
    patterns = matrix.wheel.builds if matrix.wheel else ()

    def is_named(build: Build) -> bool:
        names = (build.id, *build.aliases)
        by_glob = not build.profile and any(
            fnmatchcase(name, pattern) for name in names for pattern in patterns or ["*"]
        )
        return by_glob or not set(names).isdisjoint(patterns or ())

    return list(filter(is_named, all_builds(matrix)))


def is_listed(matrix: Matrix, build: Build) -> bool:
    """Return whether the matrix gives the build a session, as it doesn't for one that only the command line named."""
    targets = matrix.targets[build.backend.name]

    return any(
        target.name == build.name for target in targets
    ) and build.variant in matrix.variants_of(build.backend)


def bundles_libraries(matrix: Matrix, build: Build) -> bool:
    """Return whether the build is one to ship, whose artifact must hold the libraries that other machines may lack."""
    if build.profile:
        named = matrix.wheel.builds if matrix.wheel else ()
        return not {build.id, *build.aliases}.isdisjoint(named)
    return bool(matrix.wheel) or "glibc" in build.backend.floors


def loaders(matrix: Matrix, build: Build) -> dict[str, dict[str, Any]]:
    """Return the rules for loading that a build's manifest carries: those of every backend that has a target."""
    in_use = [
        name for name in matrix.backends if matrix.targets[name] or name == build.backend.name
    ]
    return {name: dict(matrix.backends[name].for_loading()) for name in in_use}


def for_target(matrix: Matrix, backend: Backend, arch: str, variant: Variant = _PLAIN) -> Build:
    """Return the build of exactly this target, whether or not the matrix lists it."""
    listed = [target for target in matrix.targets[backend.name] if target.archs == (arch,)]
    target = next(
        (target for target in listed if target.name == arch),
        listed[0] if listed else Target(name=arch, archs=(arch,)),
    )
    build = make(matrix, backend, target, matrix.completed(backend, variant))
    if not listed and any(build.id in (other.id, *other.aliases) for other in all_builds(matrix)):
        raise UsageError(
            f"the id '{build.id}' belongs to another build",
            f"List {arch} under {backend.name} with a name.",
        )
    return dataclasses.replace(build, listed=bool(listed))


def for_device(matrix: Matrix, backend: Backend, device: str | None) -> Build | None:
    """Return the best listed target that runs on the device, or else the device's own, unless that is excluded."""
    scheme = backend.scheme
    ranked = [
        (rank, -len(target.archs), target)
        for target in matrix.targets[backend.name]
        if (rank := scheme.best_rank(target.archs, device))
    ]
    if ranked:
        best = max(ranked, key=lambda entry: entry[:2])[2]
        return make(matrix, backend, best, matrix.completed(backend, _PLAIN))
    if not device or any(scheme.matches(pattern, device) for pattern in backend.exclude_targets):
        return None
    return for_target(matrix, backend, scheme.chip(device))


def how_to_add(matrix: Matrix, text: str) -> str | None:
    """Return the edit that makes a target of a built-in backend one of the matrix's builds."""
    for backend in (*matrix.backends.values(), *loader.default().backends.values()):
        if backend.target_scheme != "plain" and (target := backend.scheme.known(text)):
            if backend.name in matrix.backends:
                return f"Add {target} to backends.{backend.name}.targets."
            return f"Add the {backend.name} backend: `{backend.name}: {{targets: [{target}]}}` under 'backends'."
    return None


def find(matrix: Matrix, text: str) -> Build:
    """Return the build with this id, in any spelling of the target.

    Targets and built-in profiles that the matrix doesn't list work too.
    """
    builds = all_builds(matrix)
    if exact := next((build for build in builds if text in (build.id, *build.aliases)), None):
        return exact
    if {"asan", "tsan"} <= set(text.split("-")):
        raise UsageError(*SANITIZERS_CLASH)
    profile = next(
        (
            name
            for name in sorted(matrix.profiles, key=len, reverse=True)
            if text.endswith(f"-{name}")
        ),
        None,
    )
    stem = text.removesuffix(f"-{profile}") if profile else text
    for backend in matrix.backends.values():
        with_torch = (
            re.fullmatch(r"(.+)-torch(\d+(?:\.\d+){1,2})", stem)
            if matrix.torch_versions(backend)
            else None
        )
        name, torch = with_torch.groups() if with_torch else (stem, None)
        toolkit = next((label for label in backend.toolkits if name.endswith(f"-{label}")), None)
        name, variant = (
            name.removesuffix(f"-{toolkit}") if toolkit else name,
            Variant(toolkit=toolkit, torch=torch, profile=profile),
        )
        if target := next(
            (target for target in matrix.targets[backend.name] if target.name == name), None
        ):
            build = make(matrix, backend, target, matrix.completed(backend, variant))
            return dataclasses.replace(
                build, listed=torch in (None, *matrix.torch_versions(backend))
            ).checked()
        # Any word is a plain target, so for those backends a typing error would become a build.
        if backend.target_scheme != "plain" and (arch := backend.scheme.known(name)):
            return for_target(matrix, backend, arch, variant).checked()
    owner, _, arch = text.partition("/")
    if owner in matrix.backends and (known := matrix.backends[owner].scheme.known(arch)):
        return for_target(matrix, matrix.backends[owner], known)
    if remedy := how_to_add(matrix, stem):
        raise UsageError(f"'{text}' is a target of a backend that this matrix lacks", remedy)
    guess = nearest(text, [build.id for build in builds])
    remedy = f"{guess} For an unlisted target of a custom backend, write BACKEND/TARGET."
    raise UsageError(f"'{text}' is no build of this matrix, and no target of its backends", remedy)
