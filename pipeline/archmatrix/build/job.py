"""One build in progress: its settings, toolchain and log."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archmatrix import backends
from archmatrix.audit.judge import host_machine
from archmatrix.build import advice, diagnostics, inputs, programs
from archmatrix.build.budget import Budget
from archmatrix.build.launcher.slots import Slots
from archmatrix.build.layout import Layout
from archmatrix.build.options import Options
from archmatrix.matrix.objects import Matrix, Settings, size_in_bytes
from archmatrix.matrix.sources import has_own_project
from archmatrix.model import console, files, placeholders, process
from archmatrix.model.errors import BuildError, raise_if_disk_full
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build
from archmatrix.toolchain.choose import Toolchain

_NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")


class StepFailed(BuildError):
    output = ""


def placeholder_values(
    matrix: Matrix, build: Build, layout: Layout, tree: Path, toolchain: Toolchain | None
) -> dict[str, str]:
    return build.backend.scheme.placeholders(build.targets) | {
        "id": build.id,
        "backend": build.backend.name,
        "machine": host_machine(build.backend, build.targets),
        "python": programs.python(),
        "root": str(matrix.root),
        "source_dir": str(matrix.source(build.backend)),
        "build_dir": str(tree),
        "builtin_dir": str(backends.FOLDER),
        "artifact": str(layout.artifacts / build.id),
        **({"compiler": toolchain.compiler, "toolchain_root": toolchain.root} if toolchain else {}),
    }


@dataclass
class Job:
    matrix: Matrix
    build: Build
    options: Options
    layout: Layout
    tree: Path
    toolchain: Toolchain
    budget: Budget
    log: Path

    @cached_property
    def backend(self) -> Backend:
        return self.build.backend.specialised(self.build.targets)

    @cached_property
    def settings(self) -> Settings:
        return self.build.settings

    @cached_property
    def values(self) -> dict[str, str]:
        return placeholder_values(self.matrix, self.build, self.layout, self.tree, self.toolchain)

    @cached_property
    def own_project(self) -> bool:
        return has_own_project(self.matrix, self.backend)

    @cached_property
    def checkout(self) -> Path:
        return inputs.checkout(self.matrix, self.backend)

    @property
    def slots_folder(self) -> str:
        return str(Layout(self.layout.root).private("locks", "slots"))

    def weight(self, memory_per_job: str = "") -> int:
        return self.budget.weight(size_in_bytes(memory_per_job or self.backend.memory_per_job))

    def slots(self, weight: int = 1) -> Slots:
        return Slots(self.slots_folder, self.budget.jobs, weight)

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        """The variables that override detection have done their work, and must not reach the project as well."""
        dropped = {*self.backend.target_variables, "DESTDIR", "CMAKE_BUILD_TYPE", "CMAKE_INSTALL_MODE"}
        ambient = {name: value for name, value in os.environ.items() if name not in dropped}
        if self.backend.device_code:
            # Projects call hipcc by name. It comes last, as a fetched toolchain also has a linker of its own.
            ambient["PATH"] = os.pathsep.join([ambient.get("PATH", os.defpath), f"{self.toolchain.root}/bin"])
        return ambient | {"NINJA_STATUS": "[%f/%t] "} | placeholders.fill_map(own, self.values)

    def note(self, text: str) -> None:
        with open(self.log, "a", encoding="utf-8", errors="replace") as log:
            log.write(f"{text}\n")
        if self.options.verbose:
            console.say(f"{self.build.id}: {text}")

    def show(self, activity: str, done: float = 0, total: float | None = None) -> None:
        if not self.options.quiet:
            console.progress(self.build.id, activity, done, total)

    def run(self, step: str, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> str:
        """Logs the command and its output. A failure quotes the part of the output that says why."""

        def on_line(line: str) -> None:
            self.note(line)
            if status := _NINJA_STATUS.match(line):
                self.show(step, int(status[1]), int(status[2]))

        self.show(step)
        self.note(f"$ {shlex.join(map(str, command))}")
        result = process.run(command, env=env, cwd=cwd, on_line=on_line)
        if result.code == 0:
            return result.output
        raise_if_disk_full(result.output)
        detail = diagnostics.excerpt(result.output) or f"{command[0]} {result.describe()}"
        failure = StepFailed(f"{step} failed:\n{detail}", self.remedy(result.output))
        failure.output = result.output
        raise failure

    def remedy(self, output: str) -> str:
        """Return the fixes that a tool's output points to, and where the log is."""
        fixes = advice.for_output(self.backend, self.toolchain.recipe, output)
        return "\n  ".join([*fixes, f"The whole log is in {files.shown(self.log)}"])
