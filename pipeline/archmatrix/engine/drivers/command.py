"""The driver for backends that compile with one command for each source, without CMake."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from archmatrix.engine import layout
from archmatrix.engine.compiled import Command, Compiled
from archmatrix.engine.drivers.cmake.launcher import flags
from archmatrix.engine.inputs import project_files
from archmatrix.engine.inputs.named import Follower
from archmatrix.engine.job import Job
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.units import Unit
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import Selection
from archmatrix.system import files, signatures, threads
from archmatrix.system.suffixes import HEADER_SUFFIXES


def check_machine(workspace: Workspace, build: Build) -> None:
    """Do nothing: this driver needs only the compiler."""


def compile_units(job: Job, selection: Selection, prefixes: list[Path], staging: Path) -> Compiled:
    planned = _plan(job, selection.units)
    inputs = signatures.take(_inputs_of(job, planned))
    messages = _run(job, planned, staging)
    made = {str(path.relative_to(staging)) for path in (staging / "kernels").rglob("*")}
    return Compiled(
        [command for _, command in planned], messages=messages, inputs=inputs, kernel_files=made
    )


def _command(job: Job, unit: Unit, source: str, output: Path) -> list[str]:
    spec, settings = job.backend.toolchain, job.settings
    values = job.values | {"source": source, "output": str(output)}
    wanted = placeholders.fill_all((*spec.flags, *settings.flags, *unit.flags), values)
    lists = {
        "{flags}": wanted,
        "{includes}": [f"-I{folder}" for folder in job.include_dirs_of(unit)],
        "{macros}": [f"-D{macro}" for macro in placeholders.fill_all(unit.macros, values)],
    }
    assert job.backend.command
    template = job.backend.command.run
    template = template if "{flags}" in template else (*template, "{flags}")
    words = [
        word for text in template for word in lists.get(text, [placeholders.fill(text, values)])
    ]
    return [words[0], *flags.without(words[1:], list(settings.remove_flags))]


def _plan(job: Job, units: list[Unit]) -> list[tuple[Unit, Command]]:
    assert job.backend.command
    planned, suffix = [], job.backend.command.suffix
    for unit in units:
        sources = job.paths_of(unit)
        top = os.path.commonpath(list(map(os.path.dirname, sources))) if sources else ""
        names = [Path(os.path.relpath(source, top)) for source in sources]
        stems = [name.with_suffix("") for name in names]
        for source, name, stem in zip(sources, names, stems, strict=True):
            output = (
                job.tree
                / "kernels"
                / unit.name
                / f"{stem if stems.count(stem) == 1 else name}{suffix}"
            )
            planned.append((unit, Command(source, output, _command(job, unit, source, output))))
    return planned


def _inputs_of(job: Job, planned: list[tuple[Unit, Command]]) -> set[str]:
    """Return the files that the commands may have read.

    These compilers don't say, so anything that looks like a header nearby counts, and all that they name.
    """
    source = job.matrix.source(job.backend)
    folders = {Path(command.source).parent for _, command in planned}
    included = {(source / name).resolve() for unit, _ in planned for name in unit.include_dirs}
    endings = tuple(
        {Path(command.source).suffix or ".h" for _, command in planned}
        | set(HEADER_SUFFIXES)
        | {".glsl"}
    )
    nearby = (
        path for folder in folders | included for path in project_files.walk(job.matrix, folder)
    )
    found = {path for path in nearby if path.endswith(endings)}
    patterns = [f"*{ending}" for ending in endings]
    found.update(
        each
        for folder in folders | included
        for each in project_files.listings(job.matrix, folder, patterns)
    )
    follower = Follower(job.matrix, job.checkout, job.tree)
    return found.union(
        *(follower.of_command(command.arguments, str(job.matrix.root)) for _, command in planned)
    )


def _run(job: Job, planned: list[tuple[Unit, Command]], staging: Path) -> list[str]:
    """Run the commands, and return what each printed."""
    layout.empty(job.tree)
    entries = [
        {
            "directory": job.matrix.root,
            "file": c.source,
            "output": c.output,
            "arguments": c.arguments,
        }
        for _, c in planned
    ]
    files.write(job.tree / "compile_commands.json", files.to_json(entries, indent=2))
    env = job.environment(
        placeholders.fill_map({**job.backend.toolchain.env, **job.settings.env}, job.values)
    )

    def compile_one(entry: tuple[Unit, Command]) -> str:
        unit, command = entry
        command.output.parent.mkdir(parents=True, exist_ok=True)
        with job.slots(job.weight(unit.memory_per_job)):
            printed = job.run(
                f"compiling {files.shown(command.source)}", command.arguments, env, job.matrix.root
            )
        if not command.output.is_file() or not command.output.stat().st_size:
            raise BuildError(
                f"{command.arguments[0]} exited with 0 but wrote no {files.shown(command.output)}",
                "Check the command's {output}.",
            )
        return printed

    if job.options.configure_only:
        return []
    messages = threads.each(compile_one, planned, job.budget.jobs)
    shutil.copytree(job.tree / "kernels", staging / "kernels")
    return messages
