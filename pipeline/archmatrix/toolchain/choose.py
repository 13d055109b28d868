"""Picks a build's toolchain: the locked one, an installed one that fits, or else a fetched one."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator

from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe
from archmatrix.plan.builds import Build
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import cache, console
from archmatrix.toolchain import compiler_cache, fetched, lockfile, parts, recipes, store, toolkit
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.compiler_cache import CompilerCache
from archmatrix.toolchain.judge import Judge, Refused
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.search import Candidate, Search
from archmatrix.toolchain.solver import mode

_BREAKS_CMAKE = '";\\\n'
_QUERY_SECONDS = 120.0  # rocm-sdk unpacks a whole SDK on its first call


def for_build(
    matrix: Matrix,
    build: Build,
    *,
    constrain: Callable[[Needs], Needs],
    named: str = "",
    may_fetch: bool = True,
) -> Toolchain:
    """Return the toolchain that is `named`, or that the build's CMake variables name, or the best.

    `constrain` adds what the build's framework needs of it.
    """

    def variable(name: str) -> str:
        value = build.settings.variables.get(name, "")
        return placeholders.fill(value, {"root": str(matrix.root)})

    language = build.backend.language
    host_compiler = variable(f"CMAKE_{language}_HOST_COMPILER")
    if host_compiler:
        backend = build.backend.changed({"toolchain": {"host_compiler": host_compiler}})
        build = dataclasses.replace(build, backend=backend)
    needs = constrain(Needs.of_build(matrix, build))
    _check_can_cross(needs.backend)
    chooser = Chooser(matrix, needs)
    compiler = named or variable(f"CMAKE_{language}_COMPILER")
    if compiler:
        return chooser.exactly(compiler)
    return chooser.choose(may_fetch=may_fetch)


def _check_can_cross(backend: Backend) -> None:
    is_set_up = "CMAKE_SYSTEM_PROCESSOR" in backend.toolchain.variables
    if backend.is_for_another_machine and backend.driver == "cmake" and not is_set_up:
        raise MachineError(
            f"{backend.name} is for {backend.machine}, and has no toolchain for that here",
            f"Build it on an {backend.machine} machine, or describe one under its 'variants'.",
        )


class Chooser:
    """Looks for a toolchain that meets `needs`, and keeps why it passes over each other one."""

    def __init__(self, matrix: Matrix, needs: Needs) -> None:
        self.needs = needs
        self.backend = needs.backend
        self.spec = needs.backend.toolchain
        self.refusals: list[str] = []
        uses_lock = mode() != "system" and needs.fitting_recipes()
        self.lock = lockfile.read(matrix) if uses_lock else None
        self._search = Search(Machine(os.environ, _QUERY_SECONDS, matrix.root))
        self._judge = Judge(needs, self._search, self.lock, matrix.lock_file)

    def choose(self, *, may_fetch: bool = True) -> Toolchain:
        """Return the first installed toolchain that fits, or else that of the best recipe."""
        for toolchain in self.installed():
            return toolchain
        if may_fetch:
            for reason in self._judge.lacking_libraries:
                console.notice(f"note: passing over {reason}")
        for recipe in self._preferred_recipes():
            if not fetched.has_all(self.needs.parts_to_build(recipe), self.lock):
                if not may_fetch:
                    self._refuse_recipe(recipe, "not fetched")
                    continue
                may_fetch = False  # if this download doesn't help, the next won't either
            try:
                return self.fetch(recipe)
            except MachineError as error:
                self.refusals.append(str(error).replace("\n", "\n  "))
        raise self.failure()

    def installed(self) -> Iterator[Toolchain]:
        """Yield the installed toolchains that fit, unless the user asked for fetched ones."""
        reason = self._why_not_installed()
        if reason:
            self.refusals.append(f"installed toolchains: {reason}")
            return
        found_any = False
        for candidate in self._search.candidates(self.spec):
            found_any = True
            try:
                yield self._judge.accept(candidate, None)
            except Refused as refusal:
                self.refusals.append(str(refusal))
        if not found_any:
            names = " or ".join(self.spec.compiler)
            self.refusals.append(f"{names}: not found (looked in {self._searched_places()})")

    def recipes(self) -> list[Recipe]:
        """Return the recipes that fit, as far as can be told without fetching."""
        if mode() == "system" and self.spec.recipes:
            self.refusals.append("recipes: ARCHMATRIX_TOOLCHAIN is 'system'")
            return []
        fitting = []
        for recipe in recipes.for_this_host(self.spec):
            try:
                self._judge.check_recipe(recipe)
            except Refused as refusal:
                self._refuse_recipe(recipe, str(refusal))
            else:
                fitting.append(recipe)
        return fitting

    def fetch(self, recipe: Recipe) -> Toolchain:
        """Return the recipe's toolchain with the needed libraries, downloading what is missing."""
        check_paths(self.backend, str(cache.toolchains()))
        compiler = recipes.compiler_within(self.spec, recipe)
        folders = fetched.folders(self.needs.parts_to_build(recipe), self.lock, compiler)
        root = toolkit.join(folders, compiler)
        self._search.tried += [str(folder / FETCHED_MARKER) for folder in {*folders, root}]
        try:
            return self._judge.accept(Candidate(str(root / compiler), str(root)), recipe)
        except Refused as refusal:
            raise MachineError(str(refusal)) from None

    def exactly(self, place: str) -> Toolchain:
        """Return the toolchain whose compiler or folder the user named."""
        candidate = next(self._search.at(self.spec, place), None)
        if not candidate:
            names = " or ".join(self.spec.compiler)
            raise MachineError(
                f"there is no {self.backend.name} compiler at {place}",
                f"Give the path of {names}, or of its toolkit's folder.",
            )
        recipe = fetched.recipe_of(self.spec, candidate.compiler)
        try:
            return self._judge.accept(candidate, recipe)
        except Refused as refusal:
            message = f"the toolchain that you named does not fit. {refusal}"
            raise MachineError(message, "Name another, or none.") from None

    def objection_to(self, toolchain: Toolchain) -> str | None:
        """Return why a toolchain that was chosen for other targets does not fit these."""
        try:
            self._judge.accept(Candidate(toolchain.compiler, toolchain.root), toolchain.recipe)
        except Refused as refusal:
            return str(refusal).removeprefix(f"{toolchain.compiler}: ")
        return None

    def failure(self) -> MachineError:
        """Return the error that lists each toolchain and why it was refused."""
        targets = ", ".join(self.needs.targets)
        listing = "".join(f"\n  - {refusal}" for refusal in self.refusals)
        message = f"no {self.backend.name} toolchain can build {targets}:{listing}"
        remedy = "Install a toolchain that fits or name one with --toolchain"
        if self.needs.fitting_recipes():
            remedy += ", or fetch one with `archmatrix toolchain install`"
        return MachineError(message, f"{remedy}.")

    def _why_not_installed(self) -> str | None:
        """Return why no installed toolchain may be used, if none may."""
        if self.lock:
            return f"{self.lock.file} gives the toolchain"
        if mode() == "managed" and self.spec.recipes:
            return "ARCHMATRIX_TOOLCHAIN is 'managed'"
        old_glibc = self._judge.old_glibc
        if old_glibc and not self.backend.accelerator and recipes.for_this_host(self.spec):
            return f"floors.glibc is {old_glibc}"
        return None

    def _searched_places(self) -> str:
        places = []
        for entry in self.spec.search:
            if isinstance(entry, str):
                places.append(entry)
            else:
                command = " ".join(entry)
                places.append(f"`{command}`")
        return ", ".join(places)

    def _preferred_recipes(self) -> list[Recipe]:
        """Return the recipes to try, in order. Under a lock, that is at most one."""
        usable = self.recipes()
        if self.lock:
            best = self.needs.best_recipe(self.lock)
            return [recipe for recipe in usable if recipe == best]

        def cost(recipe: Recipe) -> tuple[int, bool]:
            needs_download = not store.find(parts.of_compiler(self.spec, recipe))
            return self.needs.unmet_kernel_floors(recipe), needs_download

        ranked = [recipe for recipe in self.needs.ranked_recipes() if recipe in usable]
        return sorted(ranked, key=cost)

    def _refuse_recipe(self, recipe: Recipe, reason: str) -> None:
        self.refusals.append(f"{parts.label(self.spec, recipe)} (recipe): {reason}")


def check_paths(backend: Backend, *paths: str) -> None:
    """Raise for a path that CMake or the backend's compiler would mangle."""
    forbidden = backend.toolchain.forbidden_in_paths + _BREAKS_CMAKE
    for path in paths:
        for character in forbidden:
            if character in path:
                raise MachineError(
                    f"{backend.name}'s build tools cannot cope with {character!r} "
                    f"in a path: {path}",
                    "Move that folder. ARCHMATRIX_CACHE moves the user cache.",
                )


def compiler_cache_for(matrix: Matrix, build: Build, *, may_fetch: bool) -> CompilerCache | None:
    """Return the installed compiler cache, or else ours.

    Under a lock, only a locked one is fetched.
    """
    configured = build.settings.compiler_cache
    installed = compiler_cache.installed(configured)
    if installed or mode() == "system":
        return installed
    if not may_fetch or not compiler_cache.is_worth_fetching(matrix, build):
        return compiler_cache.fetched(configured, None, may_fetch=False)
    lock = lockfile.read(matrix)
    if not lock:
        return compiler_cache.fetched(configured, None, may_fetch=True)
    packages = lock.packages(compiler_cache.PART)
    return compiler_cache.fetched(configured, packages, may_fetch=bool(packages))
