"""The driver that compiles with CMake: the project's own, or the one in `modules/` for a list of kernels."""

from __future__ import annotations

import dataclasses
import functools
import os
from pathlib import Path

from archmatrix.engine.compiled import Compiled
from archmatrix.engine.drivers.cmake import hipify, kernel_list, outputs, rounds
from archmatrix.engine.drivers.cmake.configuration import MODULES, Project
from archmatrix.engine.drivers.cmake.tree import Tree
from archmatrix.engine.job import Job, left_out_error
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.units import Unit
from archmatrix.model import versions
from archmatrix.model.errors import MachineError, UsageError
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection
from archmatrix.toolchain import build_tools
from archmatrix.toolchain.choose import check_paths


def check_machine(workspace: Workspace, build: Build) -> None:
    backend = build.backend
    floor = backend.floors.get("cmake")
    if floor and not versions.meets(found := build_tools.cmake_version(), floor):
        needed = versions.spell(floor)
        message = f"backends.{backend.name}.floors.cmake needs {needed}, found {found} at {build_tools.cmake()}"
        raise MachineError(message, f"Run `pip install 'cmake{needed}'`.")
    check_paths(backend, str(workspace.tree(build)), str(workspace.matrix.source(backend)))


def compile_units(job: Job, selection: Selection, prefixes: list[Path], staging: Path) -> Compiled:
    check_paths(job.backend, job.toolchain.root)
    translation = _translate(job, selection)
    project = _project(job, selection, prefixes)._replace(generated=translation.texts)
    check = functools.partial(_check_left_out, job, selection) if job.own_project else None
    with rounds.built(job, project, check) as (tree, compiled):
        if not job.options.no_configure:
            tree.state.overrides = job.options.layer
            tree.save()
        if job.options.configure_only:
            return Compiled()
        originals = {kernel_list.as_compiled(job, path): path for path in translation.inputs}
        compiled.commands = [
            each._replace(source=originals.get(each.source, each.source)) for each in tree.commands
        ]
        compiled.inputs |= translation.inputs
        outputs.copy_to(staging, tree, prefixes, compiled)
        return compiled


def _translate(job: Job, selection: Selection) -> hipify.Translation:
    if not job.backend.hipify:
        return hipify.Translation({}, {})
    if not any(unit.sources for unit in selection.units):
        raise UsageError(
            f"backends.{job.backend.name}.hipify translates the kernels' sources, and the matrix lists none",
            "List them under 'kernels'. A project with its own CMakeLists.txt takes them from `include(Archmatrix)`.",
        )
    groups = [(job.paths_of(unit), job.include_dirs_of(unit)) for unit in selection.units]
    return hipify.translate(job, groups)


def _project(job: Job, selection: Selection, prefixes: list[Path]) -> Project:
    owners = {source: unit for unit in selection.units for source in job.sources_of(unit)}
    languages = {job.backend.language, *(source.language for source in owners)}
    return Project(
        label="",
        source=job.matrix.source(job.backend),
        tree=job.tree,
        settings=dataclasses.replace(
            job.settings, variables={**job.settings.variables, **job.extra_variables}
        ),
        install_prefix=Path("/usr/local"),
        prefixes=prefixes,
        kernel_list=kernel_list.render(job, selection.units),
        languages=[] if job.own_project else sorted(languages),
        weights={
            kernel_list.as_compiled(job, source.path): job.weight(unit.memory_per_job)
            for source, unit in owners.items()
            if unit.memory_per_job
        },
    )


def _check_left_out(job: Job, selection: Selection, tree: Tree) -> None:
    """Raise if the project's own CMake compiles a kernel that the manifest would say is left out."""

    def files_of(*units: Unit) -> set[str]:
        return {os.path.realpath(path) for unit in units for path in job.paths_of(unit)}

    compiled = {os.path.realpath(command.source) for command in tree.commands} - files_of(
        *selection.units
    )
    uses_our_list = str(MODULES / "Archmatrix.cmake") in tree.model.scripts
    for each in selection.left_out:
        unit, reason = each.unit, each.reason
        cannot_tell = not job.matrix.kernels[unit.name].lists_sources and not uses_our_list
        if cannot_tell or compiled & files_of(unit):
            raise left_out_error([unit])(
                f"kernel {unit.name} must be left out, as {reason}, but the project's CMakeLists.txt gives no way to",
                "Use a toolkit that meets its floor, or let the project take its kernels from `include(Archmatrix)`.",
            )
