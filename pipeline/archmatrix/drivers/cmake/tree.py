"""One CMake build tree: configured where its settings have changed. `compiling.py` runs its steps.

A change of variable, or of a file that CMake read, drops CMake's cache. A change of compiler or of
the launcher's edits empties the tree. For all else, `stale_steps.py` says which steps run again.
"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from archmatrix.drivers.cmake import (
    compile_commands,
    compiler_id,
    configuration,
    file_api,
    searches,
    trace,
)
from archmatrix.drivers.cmake.configuration import MODULES, Project, cmake_list
from archmatrix.engine import layout
from archmatrix.engine.again import TreeHistory
from archmatrix.engine.compiled import Command
from archmatrix.engine.inputs import environment
from archmatrix.engine.inputs.named import Follower
from archmatrix.engine.job import Job, StepFailed
from archmatrix.engine.layout import TreeState
from archmatrix.matrix import project_files
from archmatrix.model.errors import UsageError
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
_DROPPED_BEFORE_CONFIGURING = (
    "CMakeCache.txt",
    "compile_commands.json",
    ".cmake",
    "CTestTestfile.cmake",
    searches.LOG,
)
_FORMAT = 4
"""Raised when the launcher keeps something new in a tree, so that older trees are built again."""


class Tree:
    """Opening a tree empties it, unless it was made for these compilers and flags and is whole."""

    def __init__(self, job: Job, project: Project) -> None:
        self.job = job
        self.project = project
        self.path = project.tree
        self.install_root = self.path / _PRIVATE / "installed"
        self.launcher_settings = self.path / _PRIVATE / "launcher"
        self.config = configuration.compose(job, project)
        self.env = job.environment(self.config.env)
        self.history = job.histories.setdefault(self.path, TreeHistory())
        self.configure_inputs: dict[str, str] = {}
        """The signatures of what configuring reads, from when the tree last fitted them."""
        self.commands: list[Command] = []
        self.model: file_api.Model

        layout.claim(self.path)
        self.state = TreeState.load(self.path)
        ambient = signatures.of_variables(environment.OF_COMPILERS)
        self.compilers_key = files.digest(job.toolchain.identity(), ambient)
        self._origin = self._origin_key()
        is_whole = all(os.path.lexists(self.path / name) for name in self.state.configured_files)
        must_clean = job.options.clean and not self.history.is_new
        if must_clean or self.state.origin != self._origin or not is_whole:
            self.reset()

    def _origin_key(self) -> str:
        """Return a hash of all that can't change without emptying the tree."""
        config = self.config
        places = (self.path, self.project.source, self.job.toolchain.programs)
        unseen_by_ninja = (
            config.env,
            config.flags,
            config.link_flags,
            config.remove_flags,
            config.compression,
            list(self.project.generated),
        )
        return files.digest(_FORMAT, places, self.compilers_key, unseen_by_ninja)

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
        their_hooks = self.config.variables.get("CMAKE_PROJECT_TOP_LEVEL_INCLUDES", "")
        return self.config.variables | {
            "CMAKE_INSTALL_PREFIX": str(project.install_prefix),
            "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
            "CMAKE_PROJECT_TOP_LEVEL_INCLUDES": cmake_list(their_hooks, MODULES / "hooks.cmake"),
            "ARCHMATRIX_LAUNCHER": cmake_list(*LAUNCHER, self.launcher_settings),
            "ARCHMATRIX_LANGUAGES": ";".join(project.languages),
            "ARCHMATRIX_DEPENDENCY_PREFIXES": cmake_list(*project.prefixes),
        }

    def _settings_key(self) -> str:
        ambient = signatures.of_variables(environment.OF_CMAKE)
        cmake = signatures.signature(build_tools.cmake())
        return files.digest(self._variables(), self.project.kernel_list, ambient, cmake)

    def _cache_key(self) -> str:
        return signatures.content(self.path / "CMakeCache.txt")

    def _scripts_key(self) -> str:
        """Return a hash of what configuring reads.

        This also sets `configure_inputs`, to tell later whether those files held still.
        """
        paths = [*self.model.scripts, *self.config.preset_files, *self.state.configure_inputs]
        self.configure_inputs = signatures.take(paths)
        contents = dict(self.configure_inputs)
        for path in paths:
            goes_by_content = path in self.model.scripts or files.within(path, self.job.checkout)
            if goes_by_content and os.path.isfile(path):
                contents[path] = signatures.content(path)
        names = []
        if not self.project.is_supplied:
            names = project_files.globbable(self.job.matrix, self.project.source)
        return files.digest(contents, names)

    def is_configured(self) -> bool:
        """Return whether CMake need not run. If so, the tree has been loaded."""
        state = self.state
        if state.settings != self._settings_key() or state.cache != self._cache_key():
            return False
        try:
            self.load()
        except (OSError, ValueError, LookupError, TypeError):
            return False
        same_scripts = state.scripts == self._scripts_key() and not state.is_in_doubt
        if not same_scripts and not self.job.options.no_configure:
            return False
        return bool(self.commands) == state.compiles

    def configure(self) -> tuple[trace.Trace, set[str]]:
        """Run CMake. Return what the project read and wrote, and the inputs saved meanwhile."""
        self._refuse_if_told_not_to_configure()
        state = self.state
        not_from_configuring = self._files() - set(state.configured_files)
        state.settings = ""
        state.scripts = ""
        self.save()

        began = self.now()
        if compiler_id.is_enabled():
            self._run_cmake_with_shortcuts()
        else:
            self._run_cmake(None)
        self.load()
        traced = self._take_trace()
        state.configure_inputs = sorted(traced.read)

        state.scripts = self._scripts_key()
        clock = signatures.Clock()
        only_read = self.configure_inputs.keys() - traced.written
        saved = {path for path in only_read if clock.last_change(path) > began}
        state.configured_files = sorted(self._files() - not_from_configuring)
        state.cache = self._cache_key()
        state.compiles = bool(self.commands)
        state.settings = self._settings_key()
        state.is_in_doubt = bool(saved)
        self.save()
        return traced, saved

    def _take_trace(self) -> trace.Trace:
        """Return what configuring read and wrote, with the variables that the presets read."""
        if self.project.is_supplied:
            traced = trace.Trace()
        else:
            traced = trace.take(self.job, self.path, self.model, self.follower())
        for path in self.config.preset_files:
            for name in re.findall(r"env\{(\w+)\}", files.read_text(path)):
                traced.read.add(signatures.variable(name))
        return traced

    def _files(self) -> set[str]:
        """Return the tree's files, less CMake's and Ninja's own, which they can make again."""
        found = set()
        for folder, subfolders, names in os.walk(self.path):
            subfolders[:] = [name for name in subfolders if not _REPLACEABLE.fullmatch(name)]
            for name in names:
                if not _REPLACEABLE.fullmatch(name):
                    found.add(os.path.relpath(f"{folder}/{name}", self.path))
        return found

    def follower(self) -> Follower:
        return Follower(
            self.job.matrix,
            self.job.checkout,
            self.path,
            prefixes=self.project.prefixes,
            programs=self.model.program_sources,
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
            # Where that trial fails, CMake goes on without the compiler's implicit libraries.
            return "compiler ABI info - failed" not in self._run_cmake(shortcut)
        except StepFailed:
            return False

    def _run_cmake(self, shortcut: compiler_id.Shortcut | None) -> str:
        """Configure from an empty cache, and return what CMake printed."""
        self._drop_cache()
        restored = compiler_id.restore(shortcut, self.path) if shortcut else {}
        initial_cache = self.path / _PRIVATE / "cache.cmake"
        files.write(initial_cache, configuration.initial_cache(restored | self._variables()))
        files.write(self.path / _PRIVATE / "kernels.cmake", self.project.kernel_list)
        self.write_generated()
        file_api.request_replies(self.path)
        with self.job.slots():
            command = self._configure_command(initial_cache)
            output = self.job.run(f"configuring{self.project.label}", command, self.env, self.path)
        files.write(self.path / _PRIVATE / "configure.log", output)
        compiler_id.check(self.job, self.path)
        return output

    def _drop_cache(self) -> None:
        stale = [self.path / name for name in _DROPPED_BEFORE_CONFIGURING]
        stale += self.path.glob("CMakeFiles/[0-9]*.[0-9]*.[0-9]")
        for path in stale:
            files.remove(path)

    def _configure_command(self, initial_cache: Path) -> list[str]:
        source = MODULES if self.project.is_supplied else self.project.source
        command = [build_tools.cmake(), "-G", "Ninja", "-C", str(initial_cache)]
        command += ["-S", str(source), "-B", str(self.path)]
        if not self.project.is_supplied:
            command += trace.OPTIONS
        return command

    def configure_output(self) -> str:
        """Return what CMake printed when it last ran, and repeat it in this attempt's log."""
        output = files.read_text(self.path / _PRIVATE / "configure.log")
        if output not in files.read_text(self.job.log):
            self.job.note(output)
        return output

    def load(self) -> None:
        """Read what CMake generated, and give compile_commands.json its final flags."""
        self.model = file_api.Model(self.path)
        self.commands = compile_commands.finalise(self.job, self.path, self.config)

    def write_generated(self) -> None:
        for path, text in self.project.generated.items():
            files.write(path, text)

    def install(self) -> Path:
        """Install under `install_root`, whatever the destinations. Return the prefix within it."""
        files.remove(self.install_root)
        if self.model.has_install_rules:
            command = [build_tools.cmake(), "--install", str(self.path)]
            env = self.env | {"DESTDIR": str(self.install_root)}
            self.job.run(f"installing{self.project.label}", command, env, self.path)
        return self.install_root / self.project.install_prefix.relative_to("/")
