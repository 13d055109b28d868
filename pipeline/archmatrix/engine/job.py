"""One build in progress: its settings, toolchain and log."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from archmatrix.dialects.base import Dialect
from archmatrix.dialects.known import DIALECTS
from archmatrix.engine import advice, diagnostics
from archmatrix.engine.advice import Adviser
from archmatrix.engine.again import TreeHistory
from archmatrix.engine.budget import Budget
from archmatrix.engine.inputs.values import lasting_builtin_dir, of_build
from archmatrix.engine.layout import Layout
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.frameworks.base import Sdk
from archmatrix.matrix import project_files, sources
from archmatrix.matrix.objects import Matrix, size_in_bytes
from archmatrix.matrix.settings import Settings
from archmatrix.matrix.sources import has_own_project
from archmatrix.matrix.units import Source, Unit
from archmatrix.model.errors import BuildError, Error, MachineError, raise_if_disk_full
from archmatrix.model.spec import Backend
from archmatrix.plan.builds import Build
from archmatrix.plan.selection import compiled_targets
from archmatrix.system import console, files, process, secrets
from archmatrix.system.slots import Slots
from archmatrix.toolchain import by_name, choose, dependencies, pythons
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.compiler_cache import CompilerCache
from archmatrix.toolchain.pythons import Python

_NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")
_OVERRIDING_VARIABLES = ("DESTDIR", "CMAKE_BUILD_TYPE", "CMAKE_INSTALL_MODE")


class StepFailed(BuildError):
    output = ""


def placeholder_values(
    matrix: Matrix, build: Build, layout: Layout, tree: Path, toolchain: Toolchain | None
) -> dict[str, str]:
    """Return what each placeholder of the matrix, such as {build_dir}, stands for in a build."""
    values = of_build(matrix, build, layout)
    values["build_dir"] = str(tree)
    values["artifact"] = str(layout.artifacts / build.id)
    if toolchain:
        values["builtin_dir"] = lasting_builtin_dir()
        values["compiler"] = toolchain.compiler
        values["toolchain_root"] = toolchain.root
    return values


def left_out_error(units: list[Unit]) -> type[Error]:
    """Return the kind of error for left-out kernels.

    An unmet floor is the machine's fault, and the rest the matrix's.
    """
    if any(unit.floor and not unit.targets for unit in units):
        return MachineError
    return BuildError


@dataclass(frozen=True)
class Tools:
    """What a driver compiles with."""

    toolchain: Toolchain
    sdk: Sdk = field(default_factory=Sdk)


@dataclass(kw_only=True)
class Job:
    matrix: Matrix
    build: Build
    options: Options
    layout: Layout
    tree: Path
    budget: Budget
    log: Path
    toolchain: Toolchain
    sdk: Sdk
    advisers: Sequence[Adviser]
    """Each knows some fixes for a step that failed."""
    histories: dict[Path, TreeHistory] = field(default_factory=dict)

    @classmethod
    def create(
        cls,
        workspace: Workspace,
        build: Build,
        log: Path,
        tools: Tools,
        advisers: Sequence[Adviser] = (),
    ) -> Job:
        return cls(
            matrix=workspace.matrix,
            build=build,
            options=workspace.options,
            layout=workspace.layout,
            tree=workspace.tree(build),
            budget=workspace.budget,
            log=log,
            toolchain=tools.toolchain,
            sdk=tools.sdk,
            advisers=advisers,
        )

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.backend.toolchain.dialect]

    @property
    def artifact(self) -> Path:
        return self.layout.artifacts / self.build.id

    @property
    def generated(self) -> Path:
        return self.layout.generated(self.build.id)

    @property
    def audit_mode(self) -> str:
        if self.settings.audit:
            return self.settings.audit
        return "compatible" if self.own_project else "exact"

    def shown(self, path: str) -> str:
        """Return a path for the manifest. Of one outside the checkout, it is the last part."""
        if files.within(path, self.checkout):
            return os.path.relpath(path, self.matrix.root)
        return os.path.basename(path)

    def is_toolchains(self, path: str) -> bool:
        """Return whether a file is a compiler's own runtime, which tests the CPU for itself."""
        if "/lib/gcc/" in path or "/lib/clang/" in path:
            return True
        root = self.toolchain.root
        if not self.backend.accelerator or root in ("/", "/usr"):
            return False
        return files.within(os.path.realpath(path), os.path.realpath(root))

    def sources_of(self, unit: Unit) -> list[Source]:
        return sources.of_unit(self.matrix, self.backend, unit, self.generated)

    def paths_of(self, unit: Unit) -> list[str]:
        """Return the paths of the unit's sources."""
        return [source.path for source in self.sources_of(unit)]

    def include_dirs_of(self, unit: Unit) -> list[str]:
        """Return the unit's own include folders, then those of the dependencies."""
        own = sources.include_dirs_of(self.matrix, self.backend, unit, self.generated)
        return own + self.dependency_include_dirs

    @cached_property
    def dependency_folders(self) -> dict[str, Path]:
        """Return where each dependency's sources are. The first call fetches what is missing."""
        return dependencies.folders(self.matrix, self.backend)

    @cached_property
    def dependency_include_dirs(self) -> list[str]:
        folders = []
        for name, top in self.dependency_folders.items():
            listed = self.matrix.dependencies[name].include_dirs
            folders += [os.path.normpath(top / each) for each in listed]
        return folders

    @cached_property
    def backend(self) -> Backend:
        return self.build.backend.specialised(compiled_targets(self.matrix, self.build))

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
    def python(self) -> Python:
        """Return the Python that its modules are for. The first call may fetch it."""
        return pythons.get(self.matrix, self.build.python)

    @property
    def calls_python(self) -> bool:
        return bool(self.matrix.modules or self.build.python or self.sdk.includes_python)

    @cached_property
    def compiler_cache(self) -> CompilerCache | None:
        return choose.compiler_cache_for(self.matrix, self.build, may_fetch=self.options.may_fetch)

    @cached_property
    def checkout(self) -> Path:
        return project_files.checkout(self.matrix, self.backend)

    @property
    def slots_folder(self) -> str:
        return str(Layout(self.layout.root).private("locks", "slots"))

    def weight(self, memory_per_job: str = "") -> int:
        needed = size_in_bytes(memory_per_job or self.backend.memory_per_job)
        return self.budget.weight(needed)

    def slots(self, weight: int = 1) -> Slots:
        return Slots(self.slots_folder, self.budget.jobs, weight)

    def environment(self, own: Mapping[str, str]) -> dict[str, str]:
        """Return the environment for the project's tools.

        It is `own` on top of ours, less the variables that would override the build's settings.
        """
        dropped = {*self.backend.target_variables, *_OVERRIDING_VARIABLES}
        ambient = {name: value for name, value in os.environ.items() if name not in dropped}
        env = ambient | {"NINJA_STATUS": "[%f/%t] "} | dict(own)
        parent = Layout(self.layout.root).private("toolkits", "by-name")
        path = env.get("PATH", os.defpath)
        env["PATH"] = by_name.search_path(path, self.backend, self.toolchain, parent)
        return env

    def note(self, text: str) -> None:
        with open(self.log, "a", encoding="utf-8", errors="replace") as log:
            log.write(f"{secrets.redacted(text)}\n")
        if self.options.verbose:
            console.say(f"{self.build.id}: {text}")

    def show(self, activity: str, done: float = 0, total: float | None = None) -> None:
        if not self.options.quiet:
            console.progress(self.build.id, activity, done, total)

    def run(
        self, step: str, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path
    ) -> str:
        """Run a command, and log it with its output. A failure quotes the lines that say why."""

        def on_line(line: str) -> None:
            self.note(line)
            if status := _NINJA_STATUS.match(line):
                self.show(step, int(status[1]), int(status[2]))

        self.show(step)
        typed = shlex.join(str(word) for word in command)
        self.note(f"$ {typed}")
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
        fixes = advice.for_output(self.backend, self.toolchain.recipe, output, self.advisers)
        return "\n  ".join([*fixes, f"The whole log is in {files.shown(self.log)}"])
