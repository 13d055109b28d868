"""The driver for backends that compile with one command for each source, without CMake."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from archmatrix.dialects import lines
from archmatrix.drivers.cmake import dependencies
from archmatrix.drivers.native import NativeDriver
from archmatrix.engine import layout
from archmatrix.engine.compiled import Command, Compiled
from archmatrix.engine.inputs.named import Follower
from archmatrix.engine.job import Job
from archmatrix.matrix import project_files
from archmatrix.matrix.units import Unit
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError
from archmatrix.model.spec import CommandSpec
from archmatrix.plan.selection import Selection
from archmatrix.system import files, signatures, threads
from archmatrix.system.suffixes import HEADER_SUFFIXES

_FOLDER = "kernels"
"""Where the results go, both in the build tree and in the artifact."""


@dataclass(frozen=True)
class _Step:
    unit: Unit
    command: Command


class CommandDriver(NativeDriver):
    name = "command"

    def compile(self, job: Job, selection: Selection, staging: Path) -> Compiled:
        assert job.backend.command
        _, compiled = dependencies.install_all(job)
        steps = []
        for unit in selection.units:
            steps += _steps_for(job, job.backend.command, unit)
        inputs = signatures.take(_possible_inputs(job, steps))
        commands = [step.command for step in steps]
        layout.empty(job.tree)
        _write_compile_commands(job, commands)
        if job.options.configure_only:
            return Compiled()

        messages = threads.each(lambda step: _run(job, step), steps, job.budget.jobs)
        shutil.copytree(job.tree / _FOLDER, staging / _FOLDER)
        made = {str(path.relative_to(staging)) for path in (staging / _FOLDER).rglob("*")}
        compiled.add(
            Compiled(commands=commands, messages=messages, inputs=inputs, kernel_files=made)
        )
        return compiled


def _steps_for(job: Job, spec: CommandSpec, unit: Unit) -> list[_Step]:
    """Return a step for each source. The results mirror the sources' folders."""
    sources = job.paths_of(unit)
    if not sources:
        return []
    top = os.path.commonpath([os.path.dirname(source) for source in sources])
    stems = [Path(source).with_suffix("") for source in sources]
    steps = []
    for source, stem in zip(sources, stems, strict=True):
        # Sources that differ only in their suffixes keep them.
        name = os.path.relpath(stem if stems.count(stem) == 1 else source, top)
        output = job.tree / _FOLDER / unit.name / f"{name}{spec.suffix}"
        arguments = _command_line(job, spec, unit, source, output)
        steps.append(_Step(unit, Command(source=source, output=output, arguments=arguments)))
    return steps


def _command_line(job: Job, spec: CommandSpec, unit: Unit, source: str, output: Path) -> list[str]:
    values = job.values | {"source": source, "output": str(output)}
    flags = (*job.backend.toolchain.flags, *job.settings.flags, *unit.flags)
    lists = {
        "{flags}": placeholders.fill_all(flags, values),
        "{includes}": [f"-I{folder}" for folder in job.include_dirs_of(unit)],
        "{macros}": [f"-D{macro}" for macro in placeholders.fill_all(unit.macros, values)],
    }
    template = spec.run if "{flags}" in spec.run else (*spec.run, "{flags}")
    words = []
    for text in template:
        if text in lists:
            words += lists[text]
        else:
            words.append(placeholders.fill(text, values))
    program, *arguments = words
    return [program, *lines.without(arguments, job.settings.remove_flags)]


def _possible_inputs(job: Job, steps: list[_Step]) -> set[str]:
    """Return the files that the commands may read.

    These compilers don't say. So whatever looks like a header nearby counts, and all that the
    commands name.
    """
    folders = set()
    endings = {*HEADER_SUFFIXES, ".glsl"}
    for step in steps:
        source = Path(step.command.source)
        folders.add(source.parent)
        folders.update(Path(folder).resolve() for folder in job.include_dirs_of(step.unit))
        endings.add(source.suffix or ".h")

    inputs: set[str] = set()
    patterns = [f"*{ending}" for ending in endings]
    for folder in folders:
        nearby = project_files.walk(job.matrix, folder)
        inputs.update(path for path in nearby if path.endswith(tuple(endings)))
        inputs.update(project_files.listings(job.matrix, folder, patterns))
    follower = Follower(job.matrix, job.checkout, job.tree)
    for step in steps:
        inputs.update(follower.of_command(step.command.arguments, str(job.matrix.root)))
    return inputs


def _write_compile_commands(job: Job, commands: list[Command]) -> None:
    entries = []
    for command in commands:
        entry = {
            "directory": job.matrix.root,
            "file": command.source,
            "output": command.output,
            "arguments": command.arguments,
        }
        entries.append(entry)
    files.write(job.tree / "compile_commands.json", files.to_json(entries, indent=2))


def _run(job: Job, step: _Step) -> str:
    """Run one command, and return what it printed."""
    command = step.command
    given = {**job.backend.toolchain.env, **job.settings.env}
    env = job.environment(placeholders.fill_map(given, job.values))
    command.output.parent.mkdir(parents=True, exist_ok=True)
    activity = f"compiling {files.shown(command.source)}"
    with job.slots(job.weight(step.unit.memory_per_job)):
        printed = job.run(activity, command.arguments, env, job.matrix.root)
    if not command.output.is_file() or not command.output.stat().st_size:
        raise BuildError(
            f"{command.arguments[0]} exited with 0 but wrote no {files.shown(command.output)}",
            "Check the command's {output}.",
        )
    return printed
