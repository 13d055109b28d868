"""Which kernels go into a build, and why each other is left out."""

from __future__ import annotations

from typing import NamedTuple

from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix, Unit
from archmatrix.model import versions
from archmatrix.model.spec import Words
from archmatrix.plan.builds import Build
from archmatrix.runtime.manifest import ExcludedEntry


class Selection(NamedTuple):
    units: list[Unit]
    """Each with `targets` set to those of the build that it is compiled for."""
    left_out: list[tuple[Unit, str]]
    """A kernel that a fat binary has for some targets is in both lists, here with the others."""

    @property
    def kernels(self) -> list[Unit]:
        return [unit for unit in self.units if unit.kind == "kernel"]

    def excluded(self) -> list[ExcludedEntry]:
        kept = {unit.name for unit in self.kernels}
        entries: list[ExcludedEntry] = []
        for unit, reason in self.left_out:
            entries.append({"kernel": unit.name, "reason": reason})
            if unit.name in kept:
                entries[-1]["targets"] = list(unit.targets or ())
        return entries


def _matching(unit: Unit, build: Build) -> Words:
    matches, not_for = (
        build.backend.scheme.matches,
        build.backend.triton.get("not_for", ()) if unit.triton else (),
    )
    return tuple(
        target
        for target in build.targets
        if unit.targets is None or any(matches(pattern, target) for pattern in unit.targets)
        if not any(matches(pattern, target) for pattern in not_for)
    )


def select(
    matrix: Matrix,
    build: Build,
    toolkit: str | None,
    *,
    judge_floors: bool = True,
    own_project: bool = False,
) -> Selection:
    """Choose the kernels of a build. A project with its own CMakeLists need not list a kernel's sources."""
    selection = Selection([], [])
    unlisted = {
        name
        for name, data in matrix.section("kernels").items()
        if own_project and not data.get("sources")
    }
    for unit in matrix.units(build.backend):
        targets = _matching(unit, build)
        others = tuple(target for target in build.targets if target not in targets)
        only_for = (
            f"it is only for {', '.join(unit.targets or ['no target'])}, not {', '.join(others)}"
        )
        if unit.targets is None:
            only_for = f"Triton compiles for one chip, not for {', '.join(others)}"
        if unit.triton and not build.backend.triton:
            reason = f"it is a Triton kernel, and Triton does not serve {build.backend.name}"
        elif (
            not unit.sources
            and not unit.triton
            and not (unit.kind == "kernel" and unit.name in unlisted)
        ):
            reason = f"it has no sources for {build.backend.name}"
        elif not targets or (others and build.backend.language not in ("CUDA", "HIP")):
            reason = only_for
        elif judge_floors and not unit.triton and not versions.meets(toolkit, unit.floor):
            where = f"kernels.{unit.name}.floors"
            reason = f"it needs toolkit {versions.spell(unit.floor)} ({where}), found {toolkit or 'an unknown version'}"
        else:
            selection.units.append(unit._replace(targets=targets))
            reason = only_for if others else ""
        if reason and unit.kind == "kernel":
            selection.left_out.append((unit._replace(targets=others), reason))
    return selection


def drivers(matrix: Matrix, build: Build) -> list[str]:
    """Return the names of the drivers that a build needs, whatever its toolkit. With no kernel, it is the backend's."""
    own_project = sources.has_own_project(matrix, build.backend)
    units = select(matrix, build, None, judge_floors=False, own_project=own_project).units
    names = [*(["cmake"] if own_project else []), *(unit.driver(build.backend) for unit in units)]
    return list(dict.fromkeys(names)) or [build.backend.driver]


def needs_toolchain(matrix: Matrix, build: Build) -> bool:
    return drivers(matrix, build) != ["triton"]
