"""Which recipes can build a target, judged from the matrix alone."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe, ToolchainSpec
from archmatrix.plan.builds import Build
from archmatrix.toolchain import glibc, parts
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.search import places_within


class Needs(NamedTuple):
    """What a toolchain is wanted for."""

    backend: Backend
    targets: Sequence[str]
    versions: Mapping[str, str]
    """Ranges that its version must be in, each under the matrix key that sets it."""
    kernel_floors: Sequence[str] = ()
    """Ranges that it had better be in, as kernels are left out otherwise, or as torch was built with it."""

    @classmethod
    def of_build(cls, matrix: Matrix, build: Build) -> Needs:
        floors = [unit.floor for unit in matrix.units(build.backend) if unit.floor]
        return cls(
            for_glibc(build.backend.specialised(build.targets)),
            build.targets,
            build.wanted_versions,
            floors,
        )

    @classmethod
    def of_floor(cls, backend: Backend) -> Needs:
        return cls(
            for_glibc(backend),
            (),
            {f"backends.{backend.name}.floors.toolkit": backend.floors.get("toolkit", "")},
        )

    def version_fault(self, version: str | None) -> str | None:
        """Return why a toolkit of this version won't do, if it won't."""
        found = version or "no version"
        for key, wanted in self.versions.items():
            if not versions.meets(version, wanted):
                return f"{key} needs {versions.spell(wanted)}, found {found}"
        for pattern, wanted in self.backend.toolchain.supports.items() if version else ():
            for target in self.targets:
                if self.backend.scheme.matches(pattern, target) and not versions.meets(
                    version, wanted
                ):
                    age = "new" if wanted.startswith("<") else "old"
                    return f"too {age} for {target}, which needs toolkit {versions.spell(wanted)}; found {found}"
        return None

    def recipe_fault(self, recipe: Recipe) -> str | None:
        """Return why the recipe won't do, if it won't."""
        lacking = [
            name
            for name, one in self.backend.needed_libraries.items()
            if not parts.source_for(one, recipe)
        ]
        return self.version_fault(recipe.version) or (
            f"{', '.join(lacking)} cannot be fetched for it" if lacking else None
        )

    def unmet_kernel_floors(self, recipe: Recipe) -> int:
        return sum(not versions.meets(recipe.version, floor) for floor in self.kernel_floors)

    def fitting_recipes(self) -> list[Recipe]:
        return [
            recipe
            for recipe in for_this_host(self.backend.toolchain)
            if not self.recipe_fault(recipe)
        ]

    def ranked_recipes(self) -> list[Recipe]:
        """Return the recipes that a build may take, with those that leave out the fewest kernels first."""
        ranked = sorted(
            self.fitting_recipes(),
            key=lambda recipe: (self.unmet_kernel_floors(recipe), recipe.on_request),
        )
        if ranked and not ranked[0].on_request:
            return [recipe for recipe in ranked if not recipe.on_request]
        return ranked

    def best_recipe(self, lock: Lock | None) -> Recipe | None:
        """Return the best recipe. Among equally good ones, one whose compiler is locked wins."""
        ranked = self.ranked_recipes()
        if not ranked:
            return None
        fewest = self.unmet_kernel_floors(ranked[0])
        for recipe in ranked:
            compiler = parts.of_compiler(self.backend.toolchain, recipe)
            if lock and not lock.lacking([compiler]) and self.unmet_kernel_floors(recipe) == fewest:
                return recipe
        return ranked[0]

    def oldest_recipe(self) -> Recipe | None:
        return min(
            self.fitting_recipes(), key=lambda recipe: versions.key(recipe.version), default=None
        )

    def parts_to_build(self, recipe: Recipe) -> list[Part]:
        """Return the compiler's part, then the libraries'."""
        spec = self.backend.toolchain
        return [
            parts.of_compiler(spec, recipe),
            *parts.of_libraries(spec, recipe, self.backend.needed_libraries),
        ]

    def host_gcc(self) -> tuple[Part, str] | None:
        """Return the host compiler that `floors.glibc` gives an accelerator's toolchain, with its path in that part."""
        if not (floor := glibc.floor(self.backend)) or not self.backend.accelerator:
            return None
        spec = glibc.host_gcc(floor)
        recipe = next(iter(for_this_host(spec)), None)
        return (parts.of_compiler(spec, recipe), recipe.compiler) if recipe else None

    def parts_to_run(self, recipe: Recipe) -> list[Part]:
        return parts.of_real_libraries(
            self.backend.toolchain, recipe, self.backend.needed_libraries
        )


def for_glibc(backend: Backend) -> Backend:
    """Return the backend, with recipes that bring the glibc of its floor where it is the CPU's."""
    floor = glibc.floor(backend)
    if not floor or backend.accelerator:
        return backend
    return dataclasses.replace(backend, toolchain=glibc.with_sysroot(backend.toolchain, floor))


def for_this_host(spec: ToolchainSpec) -> list[Recipe]:
    return [recipe for recipe in spec.recipes if recipe.host in ("", os.uname().machine)]


def compiler_within(spec: ToolchainSpec, recipe: Recipe) -> str:
    return recipe.compiler or places_within(spec)[0]
