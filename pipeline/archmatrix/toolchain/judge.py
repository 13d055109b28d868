"""Judges whether one compiler meets a build's needs, and finds what goes with it."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.dialects.known import DIALECTS
from archmatrix.model.toolchain_spec import Recipe
from archmatrix.toolchain import fetched, glibc, host, libraries, recipes
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.facts import Facts, examine, rejection
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.search import Candidate, Search
from archmatrix.toolchain.solver import mode


class Refused(Exception):
    """A compiler won't do, for the reason given."""


@dataclass(frozen=True)
class _GlibcSetup:
    """What `floors.glibc` changes in a toolchain."""

    host_compiler: str = ""
    """Set where it is not the usual one."""
    flags: glibc.Flags = field(default_factory=glibc.Flags)


class Judge:
    def __init__(self, needs: Needs, search: Search, lock: Lock | None, lock_file: Path) -> None:
        self._needs = needs
        self._backend = needs.backend
        self._spec = needs.backend.toolchain
        self._search = search
        self._lock = lock
        self._lock_file = lock_file
        self.old_glibc = glibc.floor(needs.backend) if mode() != "system" else None
        """The glibc to build against, where it is not this machine's."""
        self.lacking_libraries: list[str] = []
        """The refusals of compilers that would have done but for a library."""

    def check_recipe(self, recipe: Recipe) -> None:
        """Raise Refused if the recipe won't do, as far as can be told without fetching it."""
        fault = self._needs.recipe_fault(recipe)
        if fault:
            raise Refused(fault)
        if not self.old_glibc:
            self._find_host(recipe.version, recipes.compiler_within(self._spec, recipe))

    def accept(self, candidate: Candidate, recipe: Recipe | None) -> Toolchain:
        """Return the candidate's toolchain, or raise Refused. `recipe` is what fetched it."""
        facts = examine(self._spec, candidate, self._search.machine)
        try:
            return self._toolchain(facts, recipe)
        except Refused as reason:
            raise Refused(f"{facts.compiler}: {reason}") from None
        except libraries.Lacking as reason:
            refusal = f"{facts.compiler}: {reason}"
            self.lacking_libraries.append(refusal)
            raise Refused(refusal) from None

    def _toolchain(self, facts: Facts, recipe: Recipe | None) -> Toolchain:
        version = recipe.version if recipe else facts.version
        self._check_compiler(facts, version)
        setup = self._glibc_setup(facts, recipe)
        hosts = self._find_host(version, facts.compiler, setup.host_compiler)
        self._check_targets(facts)
        tried = self._search.tried
        found = libraries.find_all(self._backend.needed_libraries, facts.root, tried)
        if self._backend.is_for_another_machine and hosts.cxx:
            found = libraries.with_stubs_for(hosts.cxx, found)
        programs = [*facts.programs, *hosts.programs]
        return Toolchain(
            name=self._spec.name or os.path.basename(facts.compiler),
            compiler=facts.compiler,
            version=version,
            root=facts.root,
            recipe=recipe,
            host=hosts,
            libraries=found,
            programs=programs,
            watched=[*tried, *programs, *facts.version_files, str(self._lock_file)],
            glibc_flags=setup.flags,
        )

    def _check_compiler(self, facts: Facts, version: str | None) -> None:
        if not os.access(facts.compiler, os.X_OK):
            raise Refused("it is not executable")
        if not facts.version and self._spec.version:
            raise Refused(f"its version cannot be read: it {facts.fault}")
        fault = self._needs.version_fault(version)
        if fault:
            raise Refused(fault)

    def _check_targets(self, facts: Facts) -> None:
        scheme = self._backend.scheme
        for target in self._needs.targets:
            if facts.chips and scheme.chip(target) not in facts.chips:
                known = ", ".join(facts.chips)
                raise Refused(f"it does not know {target}, only {known}")
            values = scheme.placeholders([target])
            said = rejection(self._spec, facts, values, self._search.machine)
            if said:
                raise Refused(f"it does not know {target}: {said}")

    def _find_host(self, version: str | None, compiler: str, host_compiler: str = "") -> host.Host:
        backend = self._backend
        if host_compiler:
            spec = dataclasses.replace(self._spec, host_compiler=host_compiler)
            backend = dataclasses.replace(backend, toolchain=spec)
        try:
            return host.find(backend, version, compiler, self._search)
        except host.NoHost as reason:
            raise Refused(reason) from None

    def _glibc_setup(self, facts: Facts, recipe: Recipe | None) -> _GlibcSetup:
        if not self.old_glibc:
            return _GlibcSetup()
        if self._backend.accelerator:
            return self._fetch_host_gcc(self.old_glibc)
        if not recipe:
            return _GlibcSetup()
        # A CPU's recipe brings that glibc itself.
        flags = glibc.flags(facts.compiler, Path(facts.root), self.old_glibc, for_clang=False)
        return _GlibcSetup(flags=flags)

    def _fetch_host_gcc(self, old_glibc: str) -> _GlibcSetup:
        """Fetch a host compiler with the old glibc, unless the matrix names another."""
        if self._spec.host_compiler not in ("system", "toolchain"):
            return _GlibcSetup()
        gcc = self._needs.host_gcc()
        if not gcc:
            return _GlibcSetup()
        part, path_within = gcc
        (root,) = fetched.folders([part], self._lock, path_within)
        compiler = str(root / path_within)
        for_clang = DIALECTS[self._spec.dialect].compiles_host_code
        flags = glibc.flags(compiler, root, old_glibc, for_clang=for_clang)
        return _GlibcSetup(host_compiler=compiler, flags=flags)
