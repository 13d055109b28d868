"""Which recipes can build a target, judged from the matrix alone."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe, ToolchainSpec
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import compiled_targets
from archmatrix.toolchain import glibc, parts
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.search import places_within


@dataclass(frozen=True)
class Needs:
    """What a toolchain is wanted for."""

    backend: Backend
    targets: Sequence[str]
    versions: Mapping[str, str]
    """Ranges that its version must be in, each under the matrix key that sets it."""
    kernel_floors: Sequence[str] = ()
    """Ranges that it had better be in, as kernels need them or torch was built with them."""

    @classmethod
    def of_build(cls, matrix: Matrix, build: Build) -> Needs:
        floors = [unit.floor for unit in matrix.units(build.backend) if unit.floor]
        return cls(
            backend=for_glibc(build.backend.specialised(compiled_targets(matrix, build))),
            targets=compiled_targets(matrix, build, with_floors=False),
            versions=build.wanted_versions,
            kernel_floors=floors,
        )

    @classmethod
    def of_floor(cls, backend: Backend) -> Needs:
        key = f"backends.{backend.name}.floors.toolkit"
        floor = backend.floors.get("toolkit", "")
        return cls(backend=for_glibc(backend), targets=(), versions={key: floor})

    def version_fault(self, version: str | None) -> str | None:
        """Return why a toolkit of this version won't do, if it won't."""
        found = version or "no version"
        for key, wanted in self.versions.items():
            if not versions.meets(version, wanted):
                return f"{key} needs {versions.spell(wanted)}, found {found}"
        return self._unsupported_target(version) if version else None

    def _unsupported_target(self, version: str) -> str | None:
        scheme = self.backend.scheme
        for pattern, wanted in self.backend.toolchain.supports.items():
            for target in self.targets:
                if scheme.matches(pattern, target) and not versions.meets(version, wanted):
                    age = "new" if wanted.startswith("<") else "old"
                    needed = versions.spell(wanted)
                    return f"too {age} for {target}, which needs toolkit {needed}; found {version}"
        return None

    def recipe_fault(self, recipe: Recipe) -> str | None:
        """Return why the recipe won't do, if it won't."""
        fault = self.version_fault(recipe.version)
        if fault:
            return fault
        lacking = []
        for name, library in self.backend.needed_libraries.items():
            if not parts.source_for(library, recipe):
                lacking.append(name)
        if lacking:
            return f"{', '.join(lacking)} cannot be fetched for it"
        return None

    def unmet_kernel_floors(self, recipe: Recipe) -> int:
        return sum(not versions.meets(recipe.version, floor) for floor in self.kernel_floors)

    def fitting_recipes(self) -> list[Recipe]:
        recipes = for_this_host(self.backend.toolchain)
        return [recipe for recipe in recipes if not self.recipe_fault(recipe)]

    def ranked_recipes(self) -> list[Recipe]:
        """Return the recipes that a build may take, those that leave out fewest kernels first."""

        def rank(recipe: Recipe) -> tuple[int, bool]:
            return self.unmet_kernel_floors(recipe), recipe.on_request

        ranked = sorted(self.fitting_recipes(), key=rank)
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
        """Return the host compiler that `floors.glibc` gives an accelerator's toolchain.

        That is its part, and its path in that part.
        """
        floor = glibc.floor(self.backend)
        if not floor or not self.backend.accelerator:
            return None
        spec = glibc.host_gcc(floor, self.backend.machine)
        recipes = for_this_host(spec)
        if not recipes:
            return None
        return parts.of_compiler(spec, recipes[0]), recipes[0].compiler

    def parts_to_run(self, recipe: Recipe) -> list[Part]:
        """Return the real libraries, of which a build has only the stubs."""
        backend = self.backend
        return parts.of_real_libraries(backend.toolchain, recipe, backend.needed_libraries)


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
