"""One CMake build tree: configured where its settings have changed, then compiled.

Ninja notices newer files and changed command lines. The rest is done here: a change of variable or of CMake file drops
the cache, and a change that Ninja cannot see (the compiler, the launcher's edits, a file whose date was put back, a
header that now hides another) drops the objects.
"""

from __future__ import annotations

import marshal
import os
import re
import sys
from pathlib import Path

from archmatrix.engine import layout
from archmatrix.engine.compiled import Command
from archmatrix.engine.drivers.cmake import compiler_id, configuration, graph, undetected_changes
from archmatrix.engine.drivers.cmake.configuration import MODULES, Project
from archmatrix.engine.drivers.cmake.launcher import steps
from archmatrix.engine.inputs import project_files, record
from archmatrix.engine.job import Job, StepFailed
from archmatrix.engine.layout import TreeState
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError, MachineError, UsageError
from archmatrix.system import files, signatures
from archmatrix.toolchain import build_tools

_PRIVATE = "archmatrix"
_FORMAT = 2
"""Raised when the launcher comes to keep something new in a tree, so that older trees are built again."""


class Tree:
    def __init__(self, job: Job, project: Project) -> None:
        self.job, self.project, self.path = job, project, project.tree
        self.config = configuration.compose(job, project)
        self.env = job.environment(self.config.env)
        self.is_new = False
        self.read: set[str] = set()
        self.signatures: dict[str, str] = {}
        self.commands: list[Command] = []
        self.model: graph.Model
        layout.claim(self.path)
        self.state = TreeState.load(self.path)
        ambient = record.environment(record.COMPILER_VARIABLES)
        self._compilers = files.digest(job.toolchain.identity(), ambient)
        env = placeholders.fill_map(self.config.env, job.values)
        unseen = (env, self.config.flags, self.config.link_flags, self.config.remove_flags, list(project.generated))
        places = (self.path, project.source, job.toolchain.programs)
        self._origin = files.digest(_FORMAT, places, self._compilers, unseen)
        if job.options.clean or self.state.origin != self._origin:
            self.reset()

    def reset(self) -> None:
        self._refuse_if_told_not_to_configure()
        layout.empty(self.path)
        self.state, self.is_new = TreeState(origin=self._origin), True
        self.save()

    def save(self) -> None:
        self.state.save(self.path)

    def _refuse_if_told_not_to_configure(self) -> None:
        if self.job.options.no_configure:
            message = f"{files.shown(self.path)} is not configured for the present settings"
            raise UsageError(message, "Run once without --no-configure.")

    # Configuring

    def _variables(self) -> dict[str, str]:
        project = self.project
        launcher = [
            os.path.realpath(sys.executable),
            "-I",
            "-S",
            MODULES.parent / "launcher" / "__main__.py",
            self.path / _PRIVATE / "launcher",
        ]
        hooks = [self.config.variables.get("CMAKE_PROJECT_TOP_LEVEL_INCLUDES", ""), str(MODULES / "hooks.cmake")]
        return self.config.variables | {
            "CMAKE_INSTALL_PREFIX": str(project.install_prefix),
            "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
            "CMAKE_PROJECT_TOP_LEVEL_INCLUDES": ";".join(filter(None, hooks)),
            "ARCHMATRIX_LAUNCHER": ";".join(map(str, launcher)),
            "ARCHMATRIX_LANGUAGES": ";".join(project.languages),
            "ARCHMATRIX_DEPENDENCY_PREFIXES": ";".join(map(str, project.prefixes)),
        }

    def _settings_key(self) -> str:
        ambient = record.environment(record.CMAKE_VARIABLES)
        return files.digest(
            self._variables(), self.project.kernel_list, ambient, signatures.signature(build_tools.cmake())
        )

    def _scripts_key(self, variables: list[str]) -> str:
        names = [] if self.project.is_supplied else project_files.globbable(self.job.matrix, self.project.source)
        return files.digest(
            [signatures.content(path) for path in self.model.scripts], record.environment(variables), names
        )

    def is_configured(self) -> bool:
        state = self.state
        if (state.settings, state.cache) != (self._settings_key(), signatures.content(self.path / "CMakeCache.txt")):
            return False
        try:
            self._load()
        except (OSError, ValueError, LookupError, TypeError):
            return False
        same_scripts = self.job.options.no_configure or state.scripts == self._scripts_key(state.variables)
        return same_scripts and bool(self.commands) == state.compiles

    def configure(self, *, trace: bool = False) -> None:
        self._refuse_if_told_not_to_configure()
        self.state.settings = ""
        self.save()
        if compiler_id.is_enabled():
            self._run_cmake_with_shortcuts(trace)
        else:
            self._run_cmake(None, trace)
        self._load()
        texts = (files.read_text(path) for path in (*self.model.scripts, *self.config.preset_files))
        state = self.state
        state.variables = sorted({name for text in texts for name in re.findall(r"(?:ENV|env)\{(\w+)\}", text)})
        state.settings, state.scripts = self._settings_key(), self._scripts_key(state.variables)
        state.cache, state.compiles = signatures.content(self.path / "CMakeCache.txt"), bool(self.commands)
        self.save()

    def _run_cmake_with_shortcuts(self, trace: bool) -> None:
        key = compiler_id.key(self.job, self.project, self.config)
        with compiler_id.cached(self.job, key) as saved:
            shortcut = saved or compiler_id.hip_probe_flags(self.job)
            if not shortcut or not self._works_with(shortcut, trace):
                self._run_cmake(None, trace)
                saved = None
            if not saved:
                compiler_id.save(key, self.path)

    def _works_with(self, shortcut: compiler_id.Shortcut, trace: bool) -> bool:
        try:
            # Where that trial fails, CMake goes on without knowing the compiler's implicit libraries.
            return "compiler ABI info - failed" not in self._run_cmake(shortcut, trace)
        except StepFailed:
            return False

    def _run_cmake(self, shortcut: compiler_id.Shortcut | None, trace: bool) -> str:
        """Configure from an empty cache, and return what CMake printed."""
        stale = ("CMakeCache.txt", "compile_commands.json", ".cmake", "CTestTestfile.cmake")
        for path in (*(self.path / name for name in stale), *self.path.glob("CMakeFiles/[0-9]*.[0-9]*.[0-9]")):
            files.remove(path)
        restored = compiler_id.restore(shortcut, self.path) if shortcut else {}
        initial = self.path / _PRIVATE / "cache.cmake"
        files.write(initial, configuration.initial_cache(restored | self._variables()))
        files.write(self.path / _PRIVATE / "kernels.cmake", self.project.kernel_list)
        self._write_launcher_config()
        self._write_generated()
        graph.request_replies(self.path)
        source = MODULES if self.project.is_supplied else self.project.source
        with self.job.slots():
            command = [build_tools.cmake(), "-G", "Ninja", "-C", str(initial), "-S", str(source), "-B", str(self.path)]
            command += graph.TRACE_OPTIONS if trace else ()
            output = self.job.run(f"configuring{self.project.label}", command, self.env, self.path)
        files.write(self.path / _PRIVATE / "configure.log", output)
        self._check_compiler()
        return output

    def configure_output(self) -> str:
        """Return what CMake printed when it last configured the tree, and repeat it in this attempt's log."""
        output = files.read_text(self.path / _PRIVATE / "configure.log")
        if output not in files.read_text(self.job.log):
            self.job.note(output)
        return output

    def _check_compiler(self) -> None:
        language, toolchain = self.job.backend.language, self.job.toolchain
        for path in self.path.glob(f"CMakeFiles/[0-9]*/CMake{language}Compiler.cmake"):
            known = dict(re.findall(rf'set\(CMAKE_{language}_(COMPILER|COMPILER_ID) "(.*)"\)', files.read_text(path)))
            if not known.get("COMPILER_ID") and language in ("CUDA", "HIP"):
                # CMake goes on in that case, without optimisation flags.
                raise MachineError(
                    f"CMake cannot identify {toolchain.compiler}",
                    "Check that the toolkit's runtime library is installed.",
                )
            if os.path.realpath(known["COMPILER"]) not in map(os.path.realpath, toolchain.programs):
                message = f"the project sets its own compiler, {known['COMPILER']}, in place of {toolchain.compiler}"
                raise BuildError(
                    message,
                    "Name that compiler with --toolchain or toolchain.compiler, so that it is checked and recorded.",
                )

    def _load(self) -> None:
        """Read what CMake generated, and give compile_commands.json its final flags."""
        self.model = graph.Model(self.path)
        config, language, hip = self.config, self.job.backend.language, configuration.hip_compiler(self.job)
        self.commands = graph.finalise_commands(self.path, config.flags, config.remove_flags, language, hip)

    def _write_generated(self) -> None:
        for path, text in self.project.generated.items():
            files.write(path, text)

    def _write_launcher_config(self) -> None:
        config = configuration.for_launcher(self.job, self.project, self.config, self._compilers)
        (self.path / _PRIVATE / "launcher").write_bytes(marshal.dumps(config))

    # Compiling

    def compile(self) -> dict[str, str]:
        """Run Ninja, and return the inputs that changed while it ran, each with its signature."""
        self._write_launcher_config()
        self._write_generated()
        env = self.env | self._drop_what_ninja_would_miss()
        clock = self.path / _PRIVATE / "started"
        clock.touch()  # file dates come from a coarser clock than time.time
        started = clock.stat().st_mtime_ns
        self.state.started = started
        self.save()
        command = [build_tools.ninja(), "-j", str(self.job.budget.jobs), *(["-v"] if self.job.options.verbose else [])]
        try:
            self.job.run(f"compiling{self.project.label}", command, env, self.path)
        finally:
            self.read = graph.files_read(self.path)
            self.state.read, self.state.folders = signatures.take(self.read), self._header_folders()
            self.save()
        self._load()  # Ninja may have run CMake again
        self.signatures = self.state.read | signatures.take(self.model.scripts)
        return {path: sign for path, sign in self.signatures.items() if undetected_changes.dates(path).ctime > started}

    def _header_folders(self) -> dict[str, str]:
        """Return the project's folders in which a new header could hide one that is in use."""
        own = (os.path.dirname(path) for path in self.read if files.within(path, self.job.checkout))
        sources = (os.path.dirname(command.source) for command in self.commands)
        folders = {*own, *sources, *self.model.include_dirs}
        return signatures.take(folder for folder in sorted(folders) if not files.within(folder, self.path))

    def _drop_what_ninja_would_miss(self) -> dict[str, str]:
        undetected_changes.remove_damaged(command.output for command in self.commands)
        undetected_changes.remove_damaged(product.path for product in self.model.products)
        read = self.state.read
        hidden = undetected_changes.any_hidden(read, self.state.folders)
        if hidden or undetected_changes.any_backdated(read, self.state.started):
            self.job.run("cleaning", [build_tools.ninja(), "-t", "clean"], self.env, self.path)
        return {"CCACHE_RECACHE": "1"} if hidden else {}  # ccache would not notice either

    def step(self, output: Path) -> steps.Step | None:
        """Return the launcher's record of the compile or link that made a file."""
        return steps.load(steps.place(str(self.path / configuration.STEPS), str(output)))

    def messages(self) -> list[str]:
        """Return what each compile and link printed, also those that did not have to run this time."""
        outputs = [*(command.output for command in self.commands), *(product.path for product in self.model.products)]
        return [step[1].decode(errors="replace") for step in map(self.step, outputs) if step and step[1]]

    def inputs(self) -> set[str]:
        copied = (path for path in self.model.installed_files() if not files.within(path, self.path))
        return {*self.read, *self.model.scripts, *self.config.preset_files, *copied, *self.state.folders}

    def install(self) -> Path:
        """Install into a folder of ours, whatever destinations the project names. Returns the prefix within it."""
        top = self.path / _PRIVATE / "installed"
        files.remove(top)
        if self.model.has_install_rules:
            command = [build_tools.cmake(), "--install", str(self.path)]
            self.job.run(f"installing{self.project.label}", command, self.env | {"DESTDIR": str(top)}, self.path)
        return top / self.project.install_prefix.relative_to("/")
