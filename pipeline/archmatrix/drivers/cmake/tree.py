"""One CMake build tree: configured where its settings have changed. `compiling.py` runs its steps.

A change of variable, or of a file that CMake read, drops CMake's cache. A change of compiler or of the launcher's edits
empties the tree. For all else, `stale_steps.py` says which steps run again.
"""

from __future__ import annotations

import marshal
import os
import re
import shlex
import sys
from pathlib import Path

from archmatrix.drivers.cmake import compiler_id, configuration, graph, searches, trace
from archmatrix.drivers.cmake.configuration import MODULES, Project
from archmatrix.drivers.cmake.launcher.caching import GUARD
from archmatrix.engine import layout
from archmatrix.engine.again import TreeHistory
from archmatrix.engine.compiled import Command
from archmatrix.engine.inputs import environment, project_files
from archmatrix.engine.inputs.named import Follower
from archmatrix.engine.job import Job, StepFailed
from archmatrix.engine.layout import TreeState
from archmatrix.model.errors import BuildError, MachineError, UsageError
from archmatrix.system import files, signatures
from archmatrix.toolchain import build_tools

_PRIVATE = "archmatrix"
LAUNCHER = [
    os.path.realpath(sys.executable),
    "-I",
    "-S",
    str(MODULES.parent / "launcher" / "__main__.py"),
]
_REPLACEABLE = re.compile(
    r"\..*|steps|clock|\d+\.\d+\.\d+.*|CMakeScratch|CMakeCache\.txt|compile_commands\.json"
)
_FORMAT = 4
"""Raised when the launcher comes to keep something new in a tree, so that older trees are built again."""


class Tree:
    def __init__(self, job: Job, project: Project) -> None:
        self.job, self.project, self.path = job, project, project.tree
        self.install_root = self.path / _PRIVATE / "installed"
        self.config = configuration.compose(job, project)
        self.env = job.environment(self.config.env)
        self.history = job.histories.setdefault(self.path, TreeHistory())
        self.configure_inputs: dict[str, str] = {}
        """The signatures of what configuring reads, from when the tree was found or made to fit them."""
        self.commands: list[Command] = []
        self.model: graph.Model
        layout.claim(self.path)
        self.state = TreeState.load(self.path)
        ambient = signatures.of_variables(environment.OF_COMPILERS)
        self._compilers = files.digest(job.toolchain.identity(), ambient)
        config = self.config
        unseen = (
            config.env,
            config.flags,
            config.link_flags,
            config.remove_flags,
            list(project.generated),
        )
        places = (self.path, project.source, job.toolchain.programs)
        self._origin = files.digest(_FORMAT, places, self._compilers, unseen)
        whole = all(os.path.lexists(self.path / name) for name in self.state.configured_files)
        must_clean = job.options.clean and not self.history.is_new
        if must_clean or self.state.origin != self._origin or not whole:
            self.reset()

    def reset(self) -> None:
        self._refuse_if_told_not_to_configure()
        layout.empty(self.path)
        self.state = TreeState(origin=self._origin)
        self.history.is_new = True
        self.save()

    def save(self) -> None:
        self.state.save(self.path)

    def _refuse_if_told_not_to_configure(self) -> None:
        if self.job.options.no_configure:
            message = f"{files.shown(self.path)} is not configured for the present settings"
            raise UsageError(message, "Run once without --no-configure.")

    def _variables(self) -> dict[str, str]:
        project = self.project
        launcher = [*LAUNCHER, self.path / _PRIVATE / "launcher"]
        hooks = [
            self.config.variables.get("CMAKE_PROJECT_TOP_LEVEL_INCLUDES", ""),
            str(MODULES / "hooks.cmake"),
        ]
        return self.config.variables | {
            "CMAKE_INSTALL_PREFIX": str(project.install_prefix),
            "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
            "CMAKE_PROJECT_TOP_LEVEL_INCLUDES": ";".join(filter(None, hooks)),
            "ARCHMATRIX_LAUNCHER": ";".join(map(str, launcher)),
            "ARCHMATRIX_LANGUAGES": ";".join(project.languages),
            "ARCHMATRIX_DEPENDENCY_PREFIXES": ";".join(map(str, project.prefixes)),
        }

    def _settings_key(self) -> str:
        ambient = signatures.of_variables(environment.OF_CMAKE)
        return files.digest(
            self._variables(),
            self.project.kernel_list,
            ambient,
            signatures.signature(build_tools.cmake()),
        )

    def _scripts_key(self) -> str:
        """Return a hash of what configuring reads, and note its signatures, to tell later whether it held still."""
        paths = [*self.model.scripts, *self.config.preset_files, *self.state.configure_inputs]
        self.configure_inputs = signatures.take(paths)
        hashed = [
            path
            for path in paths
            if path in self.model.scripts or files.within(path, self.job.checkout)
        ]
        contents = self.configure_inputs | {
            path: signatures.content(path) for path in hashed if os.path.isfile(path)
        }
        names = (
            []
            if self.project.is_supplied
            else project_files.globbable(self.job.matrix, self.project.source)
        )
        return files.digest(contents, names)

    def is_configured(self) -> bool:
        state = self.state
        if (state.settings, state.cache) != (
            self._settings_key(),
            signatures.content(self.path / "CMakeCache.txt"),
        ):
            return False
        try:
            self.load()
        except (OSError, ValueError, LookupError, TypeError):
            return False
        same_scripts = state.scripts == self._scripts_key() and not state.is_in_doubt
        return (same_scripts or self.job.options.no_configure) and bool(
            self.commands
        ) == state.compiles

    def configure(self) -> tuple[trace.Trace, set[str]]:
        """Run CMake. Returns what the project read and wrote, and those of its inputs that were saved meanwhile."""
        self._refuse_if_told_not_to_configure()
        state, before = self.state, self._files()
        state.settings = state.scripts = ""
        self.save()
        began = self.now()
        if compiler_id.is_enabled():
            self._run_cmake_with_shortcuts()
        else:
            self._run_cmake(None)
        self.load()
        traced = trace.Trace()
        if not self.project.is_supplied:
            traced = trace.take(self.job, self.path, self.model, self.follower())
        for path in self.config.preset_files:
            traced.read.update(
                map(signatures.variable, re.findall(r"env\{(\w+)\}", files.read_text(path)))
            )
        state.configure_inputs = sorted(traced.read)

        state.scripts = self._scripts_key()
        clock = signatures.Clock()
        saved = {
            path
            for path in self.configure_inputs.keys() - traced.written
            if clock.last_change(path) > began
        }
        state.configured_files = sorted(self._files() - (before - set(state.configured_files)))
        state.cache, state.compiles = (
            signatures.content(self.path / "CMakeCache.txt"),
            bool(self.commands),
        )
        state.settings = self._settings_key()
        state.is_in_doubt = bool(saved)
        self.save()
        return traced, saved

    def _files(self) -> set[str]:
        """Return the tree's files, less those that CMake and Ninja keep for themselves and can make again."""
        found: set[str] = set()
        for folder, subfolders, names in os.walk(self.path):
            subfolders[:] = [name for name in subfolders if not _REPLACEABLE.fullmatch(name)]
            found.update(
                os.path.relpath(f"{folder}/{name}", self.path)
                for name in names
                if not _REPLACEABLE.fullmatch(name)
            )
        return found

    def follower(self) -> Follower:
        prefixes, programs = self.project.prefixes, self.model.program_sources
        return Follower(
            self.job.matrix, self.job.checkout, self.path, prefixes=prefixes, programs=programs
        )

    def now(self) -> int:
        """Return the present moment of the file clock."""
        return signatures.Clock.now(self.path / _PRIVATE / "clock")

    def _run_cmake_with_shortcuts(self) -> None:
        key = compiler_id.key(self.job, self.project, self.config)
        with compiler_id.cached(self.job, key) as saved:
            shortcut = saved or compiler_id.for_first_time(self.job)
            if not shortcut or not self._works_with(shortcut):
                self._run_cmake(None)
                saved = None
            if not saved:
                compiler_id.save(key, self.path)

    def _works_with(self, shortcut: compiler_id.Shortcut) -> bool:
        try:
            # Where that trial fails, CMake goes on without knowing the compiler's implicit libraries.
            return "compiler ABI info - failed" not in self._run_cmake(shortcut)
        except StepFailed:
            return False

    def _run_cmake(self, shortcut: compiler_id.Shortcut | None) -> str:
        """Configure from an empty cache, and return what CMake printed."""
        stale = (
            "CMakeCache.txt",
            "compile_commands.json",
            ".cmake",
            "CTestTestfile.cmake",
            searches.LOG,
        )
        for path in (
            *(self.path / name for name in stale),
            *self.path.glob("CMakeFiles/[0-9]*.[0-9]*.[0-9]"),
        ):
            files.remove(path)
        restored = compiler_id.restore(shortcut, self.path) if shortcut else {}
        initial = self.path / _PRIVATE / "cache.cmake"
        files.write(initial, configuration.initial_cache(restored | self._variables()))
        files.write(self.path / _PRIVATE / "kernels.cmake", self.project.kernel_list)
        self._write_generated()
        graph.request_replies(self.path)
        source = MODULES if self.project.is_supplied else self.project.source
        with self.job.slots():
            command = [
                build_tools.cmake(),
                "-G",
                "Ninja",
                "-C",
                str(initial),
                "-S",
                str(source),
                "-B",
                str(self.path),
            ]
            command += () if self.project.is_supplied else trace.OPTIONS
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
            known = dict(
                re.findall(
                    rf'set\(CMAKE_{language}_(COMPILER|COMPILER_ID) "(.*)"\)', files.read_text(path)
                )
            )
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

    def load(self) -> None:
        """Read what CMake generated, and give compile_commands.json its final flags."""
        self.model = graph.Model(self.path)
        config, language, hip = (
            self.config,
            self.job.backend.language,
            configuration.hip_compiler(self.job),
        )
        self.commands = graph.finalise_commands(
            self.path, config.flags, config.remove_flags, language, hip
        )

    def _write_generated(self) -> None:
        for path, text in self.project.generated.items():
            files.write(path, text)

    def prepare_to_compile(self) -> None:
        """Write the generated sources, the launcher's settings, and the script through which ccache calls it."""
        self._write_generated()
        config = configuration.for_launcher(
            self.job, self.project, self.config, self._compilers, self._threads()
        )
        config["include_folders"] = self.model.implicit_include_dirs
        config["link_folders"] = self.model.implicit_link_dirs
        (self.path / _PRIVATE / "launcher").write_bytes(marshal.dumps(config))
        files.write(self.path / GUARD, f'#!/bin/sh\nexec {shlex.join(LAUNCHER)} --guard "$@"\n')
        (self.path / GUARD).chmod(0o755)

    def _threads(self) -> int:
        """Return how many targets of a fat binary a compile may take at once: several where cores would stand idle."""
        job = self.job
        compiles = sum(command.source.endswith(job.backend.suffixes) for command in self.commands)
        alone = not job.options.several_builds
        return (
            min(len(job.build.targets), job.budget.jobs // job.weight() // compiles)
            if compiles and alone
            else 1
        )

    def install(self) -> Path:
        """Install into a folder of ours, whatever destinations the project names. Returns the prefix within it."""
        top = self.install_root
        files.remove(top)
        if self.model.has_install_rules:
            command = [build_tools.cmake(), "--install", str(self.path)]
            self.job.run(
                f"installing{self.project.label}",
                command,
                self.env | {"DESTDIR": str(top)},
                self.path,
            )
        return top / self.project.install_prefix.relative_to("/")
