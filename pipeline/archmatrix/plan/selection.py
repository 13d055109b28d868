"""Which kernels go into a build, and why each other is left out."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from archmatrix.matrix import sources
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Module
from archmatrix.matrix.units import Unit
from archmatrix.model import versions
from archmatrix.model.load_rules import Words
from archmatrix.plan.builds import Build
from archmatrix.runtime.manifest import ExcludedEntry


@dataclass(frozen=True)
class LeftOut:
    unit: Unit
    """With `targets` set to those of the build that it does not serve."""
    reason: str


@dataclass(frozen=True)
class Selection:
    units: list[Unit]
    """Each with `targets` set to those of the build that it serves, and `archs` to those chosen."""
    left_out: list[LeftOut]
    """A kernel that a fat binary has for only some targets is in both lists."""
    modules: list[Module]
    modules_left_out: dict[str, str]
    """The reason for each, by its name."""

    @property
    def kernels(self) -> list[Unit]:
        return [unit for unit in self.units if unit.kind == "kernel"]

    def kernel_archs(self) -> dict[str, list[str]]:
        """Return what each kernel with `archs` is compiled for, as a manifest lists it."""
        return {unit.name: list(unit.archs) for unit in self.kernels if unit.archs}

    def excluded(self) -> list[ExcludedEntry]:
        """Return the kernels that are left out, as a manifest lists them."""
        kept = {unit.name for unit in self.kernels}
        entries = []
        for each in self.left_out:
            entry: ExcludedEntry = {"kernel": each.unit.name, "reason": each.reason}
            if each.unit.name in kept:
                entry["targets"] = list(each.unit.targets or ())
            entries.append(entry)
        return entries


def select(
    matrix: Matrix,
    build: Build,
    toolkit: str | None,
    *,
    judge_floors: bool = True,
    own_project: bool = False,
) -> Selection:
    """Choose the units of a build, given the version of its toolkit.

    A project with its own CMakeLists.txt need not list a kernel's sources.
    """
    units = []
    left_out = []
    for unit in matrix.units(build.backend):
        served = _targets_served(unit, build)
        others = tuple(target for target in build.targets if target not in served)
        is_compiled_by_project = (
            own_project and unit.kind == "kernel" and not matrix.kernels[unit.name].lists_sources
        )
        can_serve_some = bool(served) and build.backend.has_targets_by_kernel

        reason = None if is_compiled_by_project and not unit.triton else _why_no_code(unit, build)
        if not reason and others and not can_serve_some:
            reason = _why_not_for(unit, build, others)
        if not reason and judge_floors:
            reason = _unmet_floor(unit, toolkit)
        if not reason:
            archs = _archs_chosen(unit, build, served)
            units.append(dataclasses.replace(unit, targets=served, archs=archs))
            reason = _why_not_for(unit, build, others) if others else None
        if reason and unit.kind == "kernel":
            left_out.append(LeftOut(dataclasses.replace(unit, targets=others), reason))
    modules = []
    modules_left_out = {}
    for module in matrix.modules.values():
        if reason := _why_no_module(matrix, build, module, units, own_project):
            modules_left_out[module.name] = reason
        else:
            modules.append(module)
    units = [unit for unit in units if unit.kind != "module" or unit.name not in modules_left_out]
    return Selection(units, left_out, modules, modules_left_out)


def possible_units(matrix: Matrix, build: Build) -> list[Unit]:
    """Return the units that the build has with a toolkit that meets every floor."""
    own_project = sources.has_own_project(matrix, build.backend)
    return select(matrix, build, None, judge_floors=False, own_project=own_project).units


def compiled_targets(matrix: Matrix, build: Build, *, with_floors: bool = True) -> Words:
    """Return the build's targets, and the others that its kernels' `archs` bring in.

    Without `with_floors`, kernels that an older toolkit may leave out don't count.
    """
    targets = list(build.targets)
    for unit in matrix.units(build.backend):
        if unit.archs and (with_floors or not unit.floor):
            targets += _archs_chosen(unit, build, _targets_served(unit, build)) or ()
    return tuple(dict.fromkeys(targets))


def _why_no_module(
    matrix: Matrix, build: Build, module: Module, units: list[Unit], own_project: bool
) -> str | None:
    """Return why a build with these units lacks a module, if it does."""
    backend = build.backend
    if not module.serves(backend):
        return f"it is only for {', '.join(module.backends)}"
    if backend.driver != "cmake":
        return f"{backend.name} links no libraries"
    kernels = [unit.name for unit in units if unit.kind == "kernel" and not unit.triton]
    if any(module.has_kernel(name) for name in kernels):
        return None
    if any(module.has_kernel(name) for name in matrix.kernels):
        return "none of its kernels is built"
    has_sources = any(unit.kind == "module" and unit.name == module.name for unit in units)
    if not has_sources and not own_project:
        return f"it has no sources for {backend.name}"
    return None


def _targets_served(unit: Unit, build: Build) -> Words:
    backend = build.backend
    refused = backend.triton.not_for if unit.triton and backend.triton else ()
    served = []
    for target in build.targets:
        is_wanted = unit.targets is None or _matches(build, unit.targets, target)
        has_code = unit.archs is None or backend.scheme.best_for(unit.archs, target)
        if is_wanted and has_code and not _matches(build, refused, target):
            served.append(target)
    return tuple(served)


def _matches(build: Build, patterns: Words, target: str) -> bool:
    return any(build.backend.scheme.matches(pattern, target) for pattern in patterns)


def _archs_chosen(unit: Unit, build: Build, served: Words) -> Words | None:
    """Return those of a kernel's `archs` that the targets take, or None if it lists none."""
    if unit.archs is None:
        return None
    scheme = build.backend.scheme
    forms = {}
    for target in served:
        for arch in scheme.best_for(unit.archs, target):
            forms[arch] = set(scheme.forms(arch))
    # Beside sm_80+PTX, sm_80 would only be compiled twice.
    return tuple(arch for arch in forms if not any(forms[arch] < more for more in forms.values()))


def _why_no_code(unit: Unit, build: Build) -> str | None:
    """Return why the unit has nothing to compile for the build's backend, if it has nothing."""
    backend = build.backend
    if unit.triton and not backend.triton:
        return f"it is a Triton kernel, and Triton does not serve {backend.name}"
    if not unit.triton and not unit.sources:
        return f"it has no sources for {backend.name}"
    return None


def _why_not_for(unit: Unit, build: Build, targets: Words) -> str:
    unwanted = []
    others = []
    for target in targets:
        if unit.targets is not None and not _matches(build, unit.targets, target):
            unwanted.append(target)
        else:
            others.append(target)

    reasons = []
    if unwanted:
        wanted = ", ".join(unit.targets or ()) or "no target"
        reasons.append(f"it is only for {wanted}, not {', '.join(unwanted)}")
    if others and unit.triton:
        reasons.append(f"Triton compiles for one chip, not for {', '.join(others)}")
    elif others:
        archs = ", ".join(unit.archs or ())
        reasons.append(f"none of its archs ({archs}) runs on {', '.join(others)}")
    return "; ".join(reasons)


def _unmet_floor(unit: Unit, toolkit: str | None) -> str | None:
    if unit.triton or versions.meets(toolkit, unit.floor):
        return None
    found = toolkit or "an unknown version"
    needed = versions.spell(unit.floor)
    return f"it needs toolkit {needed} (kernels.{unit.name}.floors), found {found}"
