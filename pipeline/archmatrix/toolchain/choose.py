"""Picks the toolchain for a build: the locked one, an installed one that fits, or else a fetched one."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from archmatrix.dialects.known import DIALECTS
from archmatrix.matrix.objects import Matrix
from archmatrix.model import placeholders
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe, ToolchainSpec
from archmatrix.plan.builds import Build
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.runtime.probe.findings import Machine
from archmatrix.system import cache, console
from archmatrix.toolchain import (
    compiler_cache,
    glibc,
    host,
    libraries,
    lockfile,
    parts,
    recipes,
    store,
    toolkit,
)
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.compiler_cache import CompilerCache
from archmatrix.toolchain.facts import Facts, examine, rejection
from archmatrix.toolchain.parts import Package, Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.search import Candidate, Search
from archmatrix.toolchain.solver import mode

_BREAKS_CMAKE = '";\\\n'
_PATIENCE = 120.0  # rocm-sdk unpacks a whole SDK on its first call


class _Refused(Exception):
    """A compiler won't do, for the reason given."""


def check_paths(backend: Backend, *paths: str) -> None:
    """Raise for a path that CMake or the backend's compiler would mangle."""
    for path in paths:
        if bad := [
            character
            for character in backend.toolchain.forbidden_in_paths + _BREAKS_CMAKE
            if character in path
        ]:
            message = f"{backend.name}'s build tools cannot cope with {bad[0]!r} in a path: {path}"
            raise MachineError(message, "Move that folder. ARCHMATRIX_CACHE moves the user cache.")


class Chooser:
    """Looks for a toolchain that meets `needs`, and keeps the reason for each one that it passes over."""

    def __init__(self, matrix: Matrix, needs: Needs) -> None:
        self.needs, self.backend, self.spec = needs, needs.backend, needs.backend.toolchain
        self.search = Search(Machine(os.environ, _PATIENCE, matrix.root))
        self.refusals: list[str] = []
        self._lacking: list[str] = []
        self._lock_file = matrix.lock_file
        self._old_glibc = glibc.floor(self.backend) if mode() != "system" else None
        self.lock = (
            lockfile.read(matrix) if mode() != "system" and needs.fitting_recipes() else None
        )

    def choose(self, *, may_fetch: bool = True) -> Toolchain:
        if found := next(self.installed(), None):
            return found
        for reason in self._lacking if may_fetch else ():
            console.notice(f"note: passing over {reason}")
        for recipe in self._in_order_of_preference():
            fetched = self._is_fetched(recipe)
            if not fetched and not may_fetch:
                self.refusals.append(f"{parts.label(self.spec, recipe)} (recipe): not fetched")
                continue
            may_fetch &= fetched  # if one download doesn't help, the next won't either
            try:
                return self.fetch(recipe)
            except MachineError as error:
                self.refusals.append(str(error).replace("\n", "\n  "))
        raise self.failure()

    def _in_order_of_preference(self) -> list[Recipe]:
        usable = self.recipes()
        if self.lock:
            return [recipe for recipe in usable if recipe == self.needs.best_recipe(self.lock)]

        def preference(recipe: Recipe) -> tuple[int, bool]:
            return self.needs.unmet_kernel_floors(recipe), not store.find(
                parts.of_compiler(self.spec, recipe)
            )

        return sorted(
            (recipe for recipe in self.needs.ranked_recipes() if recipe in usable), key=preference
        )

    def installed(self) -> Iterator[Toolchain]:
        """Yield the installed toolchains that fit, unless the user asked for fetched ones."""
        if self.lock or (mode() == "managed" and self.spec.recipes):
            why = (
                f"{self.lock.file} gives the toolchain"
                if self.lock
                else "ARCHMATRIX_TOOLCHAIN is 'managed'"
            )
            self.refusals.append(f"installed toolchains: {why}")
            return
        if self._old_glibc and not self.backend.accelerator and recipes.for_this_host(self.spec):
            self.refusals.append(f"installed toolchains: floors.glibc is {self._old_glibc}")
            return
        candidate = None
        for candidate in self.search.candidates(self.spec):
            try:
                yield self._judge(candidate, None)
            except _Refused as reason:
                self.refusals.append(str(reason))
        if not candidate:
            places = ", ".join(
                entry if isinstance(entry, str) else f"`{' '.join(entry)}`"
                for entry in self.spec.search
            )
            self.refusals.append(
                f"{' or '.join(self.spec.compiler)}: not found (looked in {places})"
            )

    def recipes(self) -> list[Recipe]:
        """Return the recipes that fit, as far as can be told without fetching."""
        if mode() == "system" and self.spec.recipes:
            self.refusals.append("recipes: ARCHMATRIX_TOOLCHAIN is 'system'")
            return []
        fitting = []
        for recipe in recipes.for_this_host(self.spec):
            try:
                if fault := self.needs.recipe_fault(recipe):
                    raise _Refused(fault)
                if not self._old_glibc:
                    self._host(recipe.version, recipes.compiler_within(self.spec, recipe))
                fitting.append(recipe)
            except _Refused as reason:
                self.refusals.append(f"{parts.label(self.spec, recipe)} (recipe): {reason}")
        return fitting

    def _locked(self, part: Part) -> list[Package] | None:
        return self.lock.packages(part) if self.lock else None

    def _is_fetched(self, recipe: Recipe) -> bool:
        return all(
            store.find(part, self._locked(part)) for part in self.needs.parts_to_build(recipe)
        )

    def fetch_parts(self, wanted: Sequence[Part], must_have: str = "") -> list[Path]:
        """Return the parts' folders, downloading what is missing. The first must hold the file `must_have`."""
        if self.lock:
            self.lock.require(wanted)
        return [
            store.fetch(part, self._locked(part), must_have if part is wanted[0] else "")
            for part in wanted
        ]

    def fetch(self, recipe: Recipe) -> Toolchain:
        """Return the recipe's toolchain with the needed libraries, downloading what is missing."""
        check_paths(self.backend, str(cache.toolchains()))
        compiler = recipes.compiler_within(self.spec, recipe)
        folders = self.fetch_parts(self.needs.parts_to_build(recipe), compiler)
        root = toolkit.join(folders, compiler)
        self.search.tried += [str(folder / FETCHED_MARKER) for folder in {*folders, root}]
        try:
            return self._judge(Candidate(str(root / compiler), str(root)), recipe)
        except _Refused as reason:
            raise MachineError(str(reason)) from None

    def exactly(self, place: str) -> Toolchain:
        """Return the toolchain whose compiler or folder the user named."""
        for candidate in self.search.at(self.spec, place):
            fetched = (
                recipe
                for known, recipe in fetched_compilers(self.spec)
                if known.compiler == candidate.compiler
            )
            try:
                return self._judge(candidate, next(fetched, None))
            except _Refused as reason:
                message = f"the toolchain that you named does not fit. {reason}"
                raise MachineError(message, "Name another, or none.") from None
        remedy = f"Give the path of {' or '.join(self.spec.compiler)}, or of its toolkit's folder."
        raise MachineError(f"there is no {self.backend.name} compiler at {place}", remedy)

    def objection_to(self, toolchain: Toolchain) -> str | None:
        """Return why a toolchain that was chosen for other targets does not fit these."""
        try:
            self._judge(Candidate(toolchain.compiler, toolchain.root), toolchain.recipe)
        except _Refused as reason:
            return str(reason).removeprefix(f"{toolchain.compiler}: ")
        return None

    def failure(self) -> MachineError:
        listing = "".join(f"\n  - {refusal}" for refusal in self.refusals)
        fetchable = (
            ", or fetch one with `archmatrix toolchain install`"
            if self.needs.fitting_recipes()
            else ""
        )
        remedy = f"Install a toolchain that fits or name one with --toolchain{fetchable}."
        targets = ", ".join(self.needs.targets)
        return MachineError(
            f"no {self.backend.name} toolchain can build {targets}:{listing}", remedy
        )

    def _host(self, version: str | None, compiler: str, cxx: str = "") -> host.Host:
        backend = (
            dataclasses.replace(
                self.backend, toolchain=dataclasses.replace(self.spec, host_compiler=cxx)
            )
            if cxx
            else self.backend
        )
        try:
            return host.find(backend, version, compiler, self.search)
        except host.NoHost as reason:
            raise _Refused(reason) from None

    def _for_old_glibc(self, facts: Facts, recipe: Recipe | None) -> tuple[str, glibc.Flags]:
        """Return the host compiler, where it is not the usual one, and the flags that `floors.glibc` calls for."""
        if not self._old_glibc:
            return "", glibc.Flags()
        if not self.backend.accelerator:
            own = (
                glibc.flags(facts.compiler, Path(facts.root), self._old_glibc, for_clang=False)
                if recipe
                else None
            )
            return "", own or glibc.Flags()
        if self.spec.host_compiler not in ("system", "toolchain") or not (
            gcc := self.needs.host_gcc()
        ):
            return "", glibc.Flags()
        (root,) = self.fetch_parts(gcc[:1], gcc[1])
        cxx = str(root / gcc[1])
        return cxx, glibc.flags(
            cxx, root, self._old_glibc, for_clang=DIALECTS[self.spec.dialect].compiles_host_code
        )

    def _check_targets(self, facts: Facts) -> None:
        scheme = self.backend.scheme
        for target in self.needs.targets:
            if facts.chips and scheme.chip(target) not in facts.chips:
                raise _Refused(f"it does not know {target}, only {', '.join(facts.chips)}")
            if said := rejection(
                self.spec, facts, scheme.placeholders([target]), self.search.machine
            ):
                raise _Refused(f"it does not know {target}: {said}")

    def _judge(self, candidate: Candidate, recipe: Recipe | None) -> Toolchain:
        facts = examine(self.spec, candidate, self.search.machine)
        version = recipe.version if recipe else facts.version
        try:
            if not os.access(facts.compiler, os.X_OK):
                raise _Refused("it is not executable")
            if not facts.version and self.spec.version:
                raise _Refused(f"its version cannot be read: it {facts.fault}")
            if fault := self.needs.version_fault(version):
                raise _Refused(fault)
            cxx, glibc_flags = self._for_old_glibc(facts, recipe)
            hosts = self._host(version, facts.compiler, cxx)
            self._check_targets(facts)
            found = libraries.find_all(self.backend.needed_libraries, facts.root, self.search.tried)
        except (_Refused, libraries.Lacking) as reason:
            if isinstance(reason, libraries.Lacking):
                self._lacking.append(f"{facts.compiler}: {reason}")
            raise _Refused(f"{facts.compiler}: {reason}") from None
        programs = [*facts.programs, *hosts.programs]
        watched = [*self.search.tried, *programs, *facts.version_files, str(self._lock_file)]
        name = self.spec.name or os.path.basename(facts.compiler)
        return Toolchain(
            name=name,
            compiler=facts.compiler,
            version=version,
            root=facts.root,
            recipe=recipe,
            host=hosts,
            libraries=found,
            programs=programs,
            watched=watched,
            glibc_flags=glibc_flags,
        )


def compiler_cache_for(matrix: Matrix, build: Build, *, may_fetch: bool) -> CompilerCache | None:
    """Return the installed compiler cache, or else ours. Under a lock, only a locked one is fetched."""
    configured = build.settings.compiler_cache
    if (found := compiler_cache.installed(configured)) or mode() == "system":
        return found
    may_fetch &= compiler_cache.is_worth_fetching(matrix, build)
    lock = lockfile.read(matrix) if may_fetch else None
    packages = lock.packages(compiler_cache.PART) if lock else None
    return compiler_cache.fetched(
        configured, packages, may_fetch=may_fetch and (not lock or bool(packages))
    )


def for_build(
    matrix: Matrix,
    build: Build,
    *,
    constrain: Callable[[Needs], Needs],
    named: str = "",
    may_fetch: bool = True,
) -> Toolchain:
    """Return the toolchain for a build: the one `named`, one that its CMake variables name, or the best there is.

    `constrain` adds what the build's framework needs of it.
    """

    def variable(name: str) -> str:
        return placeholders.fill(build.settings.variables.get(name, ""), {"root": str(matrix.root)})

    backend = build.backend
    if host_compiler := variable(f"CMAKE_{backend.language}_HOST_COMPILER"):
        backend = backend.changed({"toolchain": {"host_compiler": host_compiler}})
    build = dataclasses.replace(build, backend=backend)
    chooser = Chooser(matrix, constrain(Needs.of_build(matrix, build)))
    if compiler := named or variable(f"CMAKE_{backend.language}_COMPILER"):
        return chooser.exactly(compiler)
    return chooser.choose(may_fetch=may_fetch)


def fetched_compilers(spec: ToolchainSpec) -> list[tuple[Candidate, Recipe]]:
    """Return the compiler of each recipe that is in the user cache."""
    return [
        (Candidate(str(root / recipes.compiler_within(spec, recipe)), str(root)), recipe)
        for recipe in recipes.for_this_host(spec)
        if (root := store.find(parts.of_compiler(spec, recipe)))
    ]
