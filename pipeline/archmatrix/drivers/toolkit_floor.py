"""Proves `floors.toolkit`, the floor of a backend's own toolchain."""

from __future__ import annotations

from pathlib import Path

from archmatrix.drivers.base import Floor
from archmatrix.engine.workspace import Workspace
from archmatrix.frameworks import known as frameworks
from archmatrix.model import versions
from archmatrix.model.toolchain_spec import Recipe
from archmatrix.plan.builds import Build
from archmatrix.toolchain.choose import Chooser
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.lockfile import Lock
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.solver import Solver


class ToolkitFloor(Floor):
    key = "toolkit"

    def oldest_toolchain(self) -> Toolchain:
        chooser = Chooser(self.matrix, self._needs())
        installed = _oldest_installed(chooser)
        recipe = _oldest_recipe(chooser)
        if installed and (not recipe or _release(installed) <= _release(recipe)):
            return installed
        if recipe:
            return chooser.fetch(recipe)
        raise chooser.failure()

    def obstacle(self, workspace: Workspace, build: Build, log: Path) -> str | None:
        assert workspace.toolchain
        of_build = Needs.of_build(self.matrix, build)
        needs = Needs(backend=of_build.backend, targets=of_build.targets, versions={})
        chooser = Chooser(self.matrix, frameworks.for_build(self.matrix, build).constrain(needs))
        if chooser.spec.compiler != build.backend.toolchain.compiler:
            return f"it needs another compiler, {chooser.spec.compiler[0]}"
        return chooser.objection_to(workspace.toolchain)

    def parts_to_lock(self, lock: Lock | None) -> list[Part]:
        if not self.builds:
            return []
        needs = self._needs(Solver(lock))
        recipe = needs.oldest_recipe()
        return needs.parts_to_build(recipe) if recipe else []

    def _needs(self, solver: Solver | None = None) -> Needs:
        needs = Needs.of_floor(self.backend)
        if not self.builds:
            return needs
        return frameworks.for_build(self.matrix, self.builds[0], solver).constrain(needs)


def _release(of: Toolchain | Recipe) -> tuple[object, ...]:
    """Return the major and minor version, to compare."""
    return versions.key(of.version or "0")[:2]


def _oldest_installed(chooser: Chooser) -> Toolchain | None:
    numbered = [each for each in chooser.installed() if versions.is_version(each.version or "")]
    return min(numbered, key=lambda each: versions.key(each.version or "0"), default=None)


def _oldest_recipe(chooser: Chooser) -> Recipe | None:
    usable = chooser.recipes()
    lock, needs = chooser.lock, chooser.needs
    if lock and not chooser.backend.floors.get("toolkit"):
        # With no floor to prove, no recipe was locked for the proof.
        locked = [recipe for recipe in usable if not lock.lacking(needs.parts_to_build(recipe))]
        usable = locked or usable
    return min(usable, key=lambda recipe: versions.key(recipe.version), default=None)
