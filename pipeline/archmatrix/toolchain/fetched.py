"""The parts and compilers in the user cache, as a lock or a backend's recipes name them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.model.toolchain_spec import Recipe, ToolchainSpec
from archmatrix.toolchain import parts, recipes, store
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Package, Part
from archmatrix.toolchain.search import Candidate


@dataclass(frozen=True)
class FetchedCompiler:
    candidate: Candidate
    recipe: Recipe


def has_all(wanted: Sequence[Part], lock: Lock | None) -> bool:
    """Return whether none of the parts needs a download."""
    return all(store.find(part, _locked_packages(part, lock)) for part in wanted)


def folders(wanted: Sequence[Part], lock: Lock | None, must_have: str = "") -> list[Path]:
    """Return the parts' folders, downloading what is missing.

    The first must hold the file `must_have`.
    """
    if lock:
        lock.require(wanted)
    found = []
    for part in wanted:
        needed_file = must_have if part is wanted[0] else ""
        found.append(store.fetch(part, _locked_packages(part, lock), needed_file))
    return found


def compilers(spec: ToolchainSpec) -> list[FetchedCompiler]:
    """Return the compiler of each recipe that is in the user cache."""
    found = []
    for recipe in recipes.for_this_host(spec):
        root = store.find(parts.of_compiler(spec, recipe))
        if root:
            compiler = root / recipes.compiler_within(spec, recipe)
            found.append(FetchedCompiler(Candidate(str(compiler), str(root)), recipe))
    return found


def recipe_of(spec: ToolchainSpec, compiler: str) -> Recipe | None:
    """Return the recipe by which the compiler at this path was fetched, if it was."""
    for known in compilers(spec):
        if known.candidate.compiler == compiler:
            return known.recipe
    return None


def _locked_packages(part: Part, lock: Lock | None) -> list[Package] | None:
    return lock.packages(part) if lock else None
