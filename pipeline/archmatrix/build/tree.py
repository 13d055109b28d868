"""One CMake tree: brought into line with its configuration, then compiled.

Ninja notices newer files and changed command lines. The rest is done here: a change of variable or of CMake file
drops the cache, and a change that Ninja cannot see (the compiler, the launcher's edits, a file whose date was
put back, a header that now hides another) drops the objects.
"""

from __future__ import annotations

import marshal
import os
import re
import sys
from pathlib import Path
from typing import Any

from archmatrix.build import blind_spots, configuration, freshness, graph, layout, programs, seeds
from archmatrix.build.configuration import MODULES, Project
from archmatrix.build.job import Job, StepFailed
from archmatrix.model import files, placeholders, stamp
from archmatrix.model.errors import BuildError, MachineError, UsageError

_PRIVATE = "archmatrix"


class Tree:
    def __init__(self, job: Job, project: Project) -> None:
        self.job, self.project, self.path = job, project, project.tree
        self.config = configuration.compose(job, project)
        self.env = job.environment(self.config.env)
        self.is_new = False
        self.read: set[str] = set()
        self.signatures: dict[str, str] = {}
        self.commands: list[graph.Command] = []
        self.model: graph.Model
        layout.claim(self.path)
        self.state = files.load_state(self.path / layout.MARKER)
        ambient = freshness.environment(freshness.COMPILER_VARIABLES)
        self._compilers = files.digest(job.toolchain.identity(), ambient)
        env = placeholders.fill_map(self.config.env, job.values)
        unseen = (env, self.config.flags, self.config.link_flags, self.config.remove_flags, list(project.generated))
        self._origin = files.digest(self.path, project.source, job.toolchain.programs, self._compilers, unseen)
        if job.options.clean or self.state.get("origin") != self._origin:
            self.reset()

    def reset(self) -> None:
        self._refuse_if_told_not_to_configure()
        layout.empty(self.path)
        self.state, self.is_new = {}, True
        self.save(origin=self._origin)

    def save(self, **changes: Any) -> None:
        self.state |= changes
        files.save_state(self.path / layout.MARKER, self.state)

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
        ambient = freshness.environment(freshness.CMAKE_VARIABLES)
        return files.digest(self._variables(), self.project.kernel_list, ambient, stamp.signature(programs.cmake()))

    def _scripts_key(self, scripts: list[str], variables: list[str]) -> str:
        names = [] if self.project.languages else freshness.listing(self.job.matrix, self.project.source)
        return files.digest([stamp.content(path) for path in scripts], freshness.environment(variables), names)

    def is_configured(self) -> bool:
        state = self.state
        cache = stamp.content(self.path / "CMakeCache.txt")
        if (state.get("settings"), state.get("cache")) != (self._settings_key(), cache):
            return False
        try:
            self._load()
        except (OSError, ValueError, LookupError, TypeError):
            return False
        return bool(self.commands) == state["compiles"] and (
            self.job.options.no_configure
            or state["scripts"] == self._scripts_key(self.model.scripts, state["variables"])
        )

    def configure(self, *, trace: bool = False) -> None:
        self._refuse_if_told_not_to_configure()
        self.save(settings=None)
        seed_key = seeds.key(self.job, self.project, self.config)
        with seeds.borrowed(self.job, seed_key) as seed:
            if not self._try_shortcut(seed or seeds.head_start(self.job), trace):
                self._run_cmake(seed := {}, trace)
            self._check_compiler()
            if not seed:
                seeds.harvest(seed_key, self.path)
        self._load()
        texts = (files.read_text(path) for path in (*self.model.scripts, *self.config.preset_files))
        variables = sorted({name for text in texts for name in re.findall(r"(?:ENV|env)\{(\w+)\}", text)})
        self.save(
            settings=self._settings_key(),
            scripts=self._scripts_key(self.model.scripts, variables),
            variables=variables,
            cache=stamp.content(self.path / "CMakeCache.txt"),
            compiles=bool(self.commands),
        )

    def _try_shortcut(self, seed: seeds.Seed, trace: bool) -> bool:
        try:
            # Where that trial fails, CMake goes on without knowing the compiler's implicit libraries.
            return bool(seed) and "compiler ABI info - failed" not in self._run_cmake(seed, trace)
        except StepFailed:
            return False

    def _run_cmake(self, seed: seeds.Seed, trace: bool) -> str:
        stale = [
            self.path / name for name in ("CMakeCache.txt", "compile_commands.json", ".cmake", "CTestTestfile.cmake")
        ]
        for path in (*stale, *self.path.glob("CMakeFiles/[0-9]*.[0-9]*.[0-9]")):
            files.remove(path)
        initial = self.path / _PRIVATE / "cache.cmake"
        files.write(initial, configuration.initial_cache(seeds.plant(seed, self.path) | self._variables()))
        files.write(self.path / _PRIVATE / "kernels.cmake", self.project.kernel_list)
        self._write_launcher_config()
        self._write_generated()
        graph.request_replies(self.path)
        source = MODULES if self.project.languages else self.project.source
        with self.job.slots():
            command = [programs.cmake(), "-G", "Ninja", "-C", str(initial), "-S", str(source), "-B", str(self.path)]
            command += graph.TRACE_OPTIONS if trace else ()
            output = self.job.run(f"configuring{self.project.label}", command, self.env, self.path)
        files.write(self.path / _PRIVATE / "configure.log", output)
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
        """Takes in what CMake generated, and gives compile_commands.json its final flags."""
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
        """Returns the inputs that changed while it ran, each with its signature."""
        self._write_launcher_config()
        self._write_generated()
        env = self.env | self._drop_what_ninja_would_miss()
        clock = self.path / _PRIVATE / "started"
        clock.touch()  # file dates come from a coarser clock than time.time
        started = clock.stat().st_mtime_ns
        self.save(started=started)
        command = [programs.ninja(), "-j", str(self.job.budget.jobs), *(["-v"] if self.job.options.verbose else [])]
        try:
            self.job.run(f"compiling{self.project.label}", command, env, self.path)
        finally:
            self.read = graph.files_read(self.path)
            self.save(read=stamp.take(self.read), folders=self._header_folders())
        self._load()  # Ninja may have run CMake again
        self.signatures = self.state["read"] | stamp.take(self.model.scripts)
        return {path: sign for path, sign in self.signatures.items() if blind_spots.dates(path)[1] > started}

    def _header_folders(self) -> dict[str, str]:
        """The project's folders in which a new header could hide one that is in use."""
        own = (os.path.dirname(path) for path in self.read if files.within(path, self.job.checkout))
        sources = (os.path.dirname(command.source) for command in self.commands)
        folders = {*own, *sources, *self.model.include_dirs}
        return stamp.take(folder for folder in sorted(folders) if not files.within(folder, self.path))

    def _drop_what_ninja_would_miss(self) -> dict[str, str]:
        blind_spots.remove_damaged(command.output for command in self.commands)
        blind_spots.remove_damaged(product.path for product in self.model.products)
        read = self.state.get("read", {})
        hidden = blind_spots.any_hidden(read, self.state.get("folders", {}))
        if hidden or blind_spots.any_backdated(read, self.state.get("started", 0)):
            self.job.run("cleaning", [programs.ninja(), "-t", "clean"], self.env, self.path)
        return {"CCACHE_RECACHE": "1"} if hidden else {}  # ccache would not notice either

    def inputs(self) -> set[str]:
        copied = (path for path in self.model.installed_files() if not files.within(path, self.path))
        return {*self.read, *self.model.scripts, *self.config.preset_files, *copied, *self.state.get("folders", ())}

    def install(self) -> Path:
        """Into a folder of ours, whatever destinations the project names. Returns the prefix within it."""
        top = self.path / _PRIVATE / "installed"
        files.remove(top)
        if self.model.has_install_rules:
            command = [programs.cmake(), "--install", str(self.path)]
            self.job.run(f"installing{self.project.label}", command, self.env | {"DESTDIR": str(top)}, self.path)
        return top / self.project.install_prefix.relative_to("/")
