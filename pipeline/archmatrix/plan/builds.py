"""The builds of a matrix, and the one that a name or a device stands for."""

from __future__ import annotations

from typing import NamedTuple

from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix, Settings, Target, build_id
from archmatrix.matrix.rules import SANITIZERS_CLASH, sanitizers_clash
from archmatrix.model import versions
from archmatrix.model.data import EMPTY, Data
from archmatrix.model.errors import UsageError, nearest
from archmatrix.model.spec import Backend, Words


class Build(NamedTuple):
    id: str
    name: str
    backend: Backend
    targets: Words
    toolkit: str | None
    profile: str | None
    layers: tuple[Data, ...]
    listed: bool = True

    @property
    def settings(self) -> Settings:
        return Settings.of(*self.layers)

    @property
    def alias(self) -> str | None:
        """Return the id without its toolkit, which stands for the first."""
        first = self.toolkit and self.toolkit == next(iter(self.backend.toolkits))
        return build_id(self.name, None, self.profile) if first else None

    @property
    def wanted_versions(self) -> dict[str, str]:
        """Return the ranges that the toolkit must be in, by the key that sets each."""
        where = f"backends.{self.backend.name}"
        ranges = {f"{where}.floors.toolkit": self.backend.floors.get("toolkit", "")}
        if self.toolkit:
            ranges[f"{where}.toolkits.{self.toolkit}"] = versions.series(self.backend.toolkits[self.toolkit])
        return {key: wanted for key, wanted in ranges.items() if wanted}

    def with_layer(self, layer: Data) -> Build:
        return self._replace(layers=(*self.layers, layer)).checked()

    def checked(self) -> Build:
        """Return the build, once checked: the loader has not seen layers combined as the matrix doesn't list them."""
        if clash := sanitizers_clash(self.settings):
            raise UsageError(*clash)
        return self


def make(
    matrix: Matrix, backend: Backend, target: Target, toolkit: str | None = None, profile: str | None = None
) -> Build:
    layers = (matrix.data, backend.definition, target.layer, matrix.profiles[profile].layer if profile else EMPTY)
    return Build(build_id(target.name, toolkit, profile), target.name, backend, target.archs, toolkit, profile, layers)


def all_builds(matrix: Matrix) -> list[Build]:
    return [
        make(matrix, backend, target, toolkit, profile)
        for backend in matrix.backends.values()
        for target in matrix.targets[backend.name]
        for _, toolkit, profile in matrix.variants_of(backend, target)
    ]


def for_target(
    matrix: Matrix, backend: Backend, arch: str, toolkit: str | None = None, profile: str | None = None
) -> Build:
    """Return the build of exactly this target, whether or not the matrix lists it."""
    listed = [target for target in matrix.targets[backend.name] if target.archs == (arch,)]
    target = next((target for target in listed if target.name == arch), listed[0] if listed else Target(arch, (arch,)))
    build = make(matrix, backend, target, toolkit or next(iter(backend.toolkits), None), profile)
    if not listed and any(build.id in (other.id, other.alias) for other in all_builds(matrix)):
        raise UsageError(
            f"the id '{build.id}' belongs to another build", f"List {arch} under {backend.name} with a name."
        )
    return build._replace(listed=bool(listed))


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
        return make(matrix, backend, best, next(iter(backend.toolkits), None))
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
    if exact := next((build for build in builds if text in (build.id, build.alias)), None):
        return exact
    if {"asan", "tsan"} <= set(text.split("-")):
        raise UsageError(*SANITIZERS_CLASH)
    profile = next((name for name in sorted(matrix.profiles, key=len, reverse=True) if text.endswith(f"-{name}")), None)
    stem = text.removesuffix(f"-{profile}") if profile else text
    for backend in matrix.backends.values():
        toolkit = next((label for label in backend.toolkits if stem.endswith(f"-{label}")), None)
        name = stem.removesuffix(f"-{toolkit}") if toolkit else stem
        if target := next((target for target in matrix.targets[backend.name] if target.name == name), None):
            build = make(matrix, backend, target, toolkit or next(iter(backend.toolkits), None), profile)
            return build.checked()
        # Any word is a plain target, so for those backends a typing error would become a build.
        if backend.target_scheme != "plain" and (arch := backend.scheme.known(name)):
            return for_target(matrix, backend, arch, toolkit, profile).checked()
    owner, _, arch = text.partition("/")
    if owner in matrix.backends and (known := matrix.backends[owner].scheme.known(arch)):
        return for_target(matrix, matrix.backends[owner], known)
    if remedy := how_to_add(matrix, stem):
        raise UsageError(f"'{text}' is a target of a backend that this matrix lacks", remedy)
    guess = nearest(text, [build.id for build in builds])
    remedy = f"{guess} For an unlisted target of a custom backend, write BACKEND/TARGET."
    raise UsageError(f"'{text}' is no build of this matrix, and no target of its backends", remedy)
