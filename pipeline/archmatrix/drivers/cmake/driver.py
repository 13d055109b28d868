"""The driver that compiles with CMake: the project's own files, or those in `modules/`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

from archmatrix.drivers.cmake import (
    dependencies,
    hipify,
    kernel_list,
    outputs,
    rounds,
    vendor_libraries,
)
from archmatrix.drivers.cmake.clangd import database as clangd
from archmatrix.drivers.cmake.configuration import MODULES, Project
from archmatrix.drivers.cmake.tree import Tree
from archmatrix.drivers.native import NativeDriver
from archmatrix.engine import python_packages
from archmatrix.engine.advice import Missing
from archmatrix.engine.compiled import Compiled
from archmatrix.engine.job import Job, Tools, left_out_error
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.units import Unit
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.plan.selection import Selection
from archmatrix.toolchain import build_tools
from archmatrix.toolchain.choose import check_paths


class CMakeDriver(NativeDriver):
    name = "cmake"

    def prepare(self, workspace: Workspace) -> Tools:
        backend = self.build.backend
        _check_cmake_version(backend)
        check_paths(backend, str(workspace.tree(self.build)), str(self.matrix.source(backend)))
        return super().prepare(workspace)

    def compile(self, job: Job, selection: Selection, staging: Path) -> Compiled:
        prefixes, compiled = dependencies.install_all(job)
        compiled.add(_build_project(job, selection, prefixes, staging))
        return compiled

    def advice(self, missing: Missing) -> list[str]:
        return hipify.advice(self.build.backend, missing)


def _build_project(job: Job, selection: Selection, prefixes: list[Path], staging: Path) -> Compiled:
    """Build the matrix's own project, once its dependencies are installed in `prefixes`."""
    check_paths(job.backend, job.toolchain.root)
    translation = hipify.translate(job, selection.units)
    project = _project(job, selection, prefixes, translation)
    originals = {kernel_list.as_compiled(job, path): path for path in translation.inputs}

    def before_compiling(tree: Tree) -> None:
        clangd.add_sources(tree, originals)
        if job.own_project:
            _check_left_out(job, selection, tree)

    with rounds.built(job, project, before_compiling) as (tree, compiled):
        if not job.options.no_configure:
            tree.state.overrides = job.options.layer
            tree.save()
        if job.options.configure_only:
            return Compiled()
        clangd.add_headers(tree, originals)
        for command in tree.commands:
            original = originals.get(command.source, command.source)
            compiled.commands.append(dataclasses.replace(command, source=original))
        compiled.inputs |= translation.inputs
        outputs.copy_to(staging, tree, prefixes, compiled)
        return compiled


def _check_cmake_version(backend: Backend) -> None:
    floor = backend.floors.get("cmake")
    if not floor:
        return
    found = build_tools.cmake_version()
    if not versions.meets(found, floor):
        needed = versions.spell(floor)
        raise MachineError(
            f"backends.{backend.name}.floors.cmake needs {needed}, "
            f"found {found} at {build_tools.cmake()}",
            f"Run `pip install 'cmake{needed}'`.",
        )


def _project(
    job: Job, selection: Selection, prefixes: list[Path], translation: hipify.Translation
) -> Project:
    languages = {job.backend.language}
    if vendor_libraries.optional(job):
        languages.add("CXX")
    weights = {}
    for unit in selection.units:
        for source in job.sources_of(unit):
            languages.add(source.language)
            if unit.memory_per_job:
                compiled_path = kernel_list.as_compiled(job, source.path)
                weights[compiled_path] = job.weight(unit.memory_per_job)
    variables = {**job.settings.variables, **python_packages.variables_for_absent(job.matrix)}
    return Project(
        label="",
        source=job.matrix.source(job.backend),
        tree=job.tree,
        settings=dataclasses.replace(job.settings, variables=variables),
        install_prefix=Path("/usr/local"),
        prefixes=prefixes,
        kernel_list=kernel_list.render(job, selection),
        languages=[] if job.own_project else sorted(languages),
        weights=weights,
        generated={**translation.texts, **kernel_list.python_headers(job)},
    )


def _check_left_out(job: Job, selection: Selection, tree: Tree) -> None:
    """Raise if the project's own CMake compiles a kernel that the manifest would call left out."""
    compiled = {os.path.realpath(command.source) for command in tree.commands}
    unwanted = compiled - _real_paths(job, selection.units)
    uses_our_list = str(MODULES / "Archmatrix.cmake") in tree.model.scripts
    for each in selection.left_out:
        unit = each.unit
        can_tell = uses_our_list or job.matrix.kernels[unit.name].lists_sources
        if not can_tell or unwanted & _real_paths(job, [unit]):
            raise left_out_error([unit])(
                f"kernel {unit.name} must be left out, as {each.reason}, "
                "but the project's CMakeLists.txt gives no way to",
                "Use a toolkit that meets its floor, "
                "or let the project take its kernels from `include(Archmatrix)`.",
            )


def _real_paths(job: Job, units: Iterable[Unit]) -> set[str]:
    return {os.path.realpath(path) for unit in units for path in job.paths_of(unit)}
