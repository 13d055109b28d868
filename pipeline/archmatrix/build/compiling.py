"""Compiles a build into a staging folder, with CMake or with the backend's command."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import NamedTuple

from archmatrix.build import collect, commands, dependencies, graph, hipify, kernel_list, settle
from archmatrix.build.configuration import MODULES, Project
from archmatrix.build.job import Job
from archmatrix.build.tree import Tree
from archmatrix.matrix.objects import Unit
from archmatrix.model import stamp
from archmatrix.model.errors import BuildError, Error, MachineError, UsageError
from archmatrix.plan.selection import Selection


class Compiled(NamedTuple):
    commands: list[graph.Command]
    roles: dict[str, str]
    inputs: dict[str, str]
    """Every file that was read, with its signature from that time."""
    generated: set[str]
    """Inputs that the project itself wrote among its sources."""
    variables: set[str]
    """Environment variables that the project reads."""
    settled: bool
    """False where the project has a step that must run every time."""


def left_out_error(units: list[Unit]) -> type[Error]:
    """An unmet floor is this machine's doing; any other reason is the matrix's."""
    return MachineError if any(unit.floor and not unit.targets for unit in units) else BuildError


def with_commands(job: Job, selection: Selection, staging: Path) -> Compiled | None:
    first = dependencies.install_all(job)
    planned = commands.plan(job, selection.units)
    read = stamp.take(commands.inputs_of(job, planned) | first.inputs)
    commands.run(job, planned, staging)
    if job.options.configure_only:
        return None
    return Compiled([command for _, command in planned], {}, read, first.generated, first.variables, first.settled)


def with_cmake(job: Job, selection: Selection, staging: Path, added: dict[str, str]) -> Compiled | None:
    first = dependencies.install_all(job)
    check = functools.partial(_check_left_out, job, selection) if job.own_project else None
    translation = _translate(job, selection)
    project = _project(job, selection, first.prefixes, added)._replace(generated=translation.texts)
    with settle.built(job, project, check) as (tree, generated):
        if not job.options.no_configure:
            tree.save(overrides=job.options.layer)
        if job.options.configure_only:
            return None
        read = stamp.take(tree.inputs() | first.inputs) | tree.signatures | translation.inputs
        originals = {kernel_list.as_compiled(job, path): path for path in translation.inputs}
        return Compiled(
            commands=[c._replace(source=originals.get(c.source, c.source)) for c in tree.commands],
            roles=collect.from_tree(tree, first.prefixes, staging),
            inputs=read,
            generated=generated | first.generated,
            variables={*tree.state["variables"], *first.variables},
            settled=first.settled and (not job.own_project or graph.is_settled(tree.path)),
        )


def _translate(job: Job, selection: Selection) -> hipify.Translation:
    if not job.backend.hipify:
        return hipify.Translation({}, {})
    if not any(unit.sources for unit in selection.units):
        raise UsageError(
            f"backends.{job.backend.name}.hipify translates the kernels' sources, and the matrix lists none",
            "List them under 'kernels'. A project with its own CMakeLists.txt takes them from `include(Archmatrix)`.",
        )
    groups = [(kernel_list.compiled_files(job, unit), kernel_list.include_dirs(job, unit)) for unit in selection.units]
    return hipify.translate(job, groups)


def _project(job: Job, selection: Selection, prefixes: list[Path], added: dict[str, str]) -> Project:
    owners = {path: unit for unit in selection.units for path in kernel_list.compiled_files(job, unit)}
    languages = {job.backend.language, *(kernel_list.language_of(job, path) for path in owners)}
    return Project(
        label="",
        source=job.matrix.source(job.backend),
        tree=job.tree,
        settings=job.settings._replace(variables={**job.settings.variables, **added}),
        install_prefix=Path("/usr/local"),
        prefixes=prefixes,
        kernel_list=kernel_list.render(job, selection.units),
        languages=[] if job.own_project else sorted(languages),
        weights={
            kernel_list.as_compiled(job, path): job.weight(unit.memory_per_job)
            for path, unit in owners.items()
            if unit.memory_per_job
        },
    )


def _check_left_out(job: Job, selection: Selection, tree: Tree) -> None:
    """A project that lists its own sources would compile a kernel that the manifest says is left out."""

    def files_of(*units: Unit) -> set[str]:
        return {os.path.realpath(path) for unit in units for path in kernel_list.compiled_files(job, unit)}

    compiled = {os.path.realpath(command.source) for command in tree.commands} - files_of(*selection.units)
    uses_our_list = str(MODULES / "Archmatrix.cmake") in tree.model.scripts
    for unit, reason in selection.left_out:
        cannot_tell = not job.matrix.section("kernels")[unit.name].get("sources") and not uses_our_list
        if cannot_tell or compiled & files_of(unit):
            raise left_out_error([unit])(
                f"kernel {unit.name} must be left out, as {reason}, but the project's CMakeLists.txt gives no way to",
                "Use a toolkit that meets its floor, or let the project take its kernels from `include(Archmatrix)`.",
            )
