"""Which CPU features a compile's flags turn on, and where such a flag was written."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence

from archmatrix.audit import cpu_features
from archmatrix.audit.faults import some
from archmatrix.dialects import lines
from archmatrix.engine.compiled import Command
from archmatrix.engine.inputs import environment
from archmatrix.engine.job import Job
from archmatrix.system import cache, files, process


class CpuFlags:
    """Asks a build's host compiler what flags mean, once for each set of them."""

    def __init__(self, job: Job, inputs: Iterable[str]) -> None:
        self._job, self._inputs = job, inputs
        self._compiler = (
            job.backend.accelerator and job.toolchain.host.cxx
        ) or job.toolchain.compiler
        self._identity = job.toolchain.identity()
        self._known: dict[tuple[str, ...], frozenset[str] | None] = {}

    @staticmethod
    def of(command: Command) -> tuple[str, ...]:
        """Return the `-m` flags of a compile that reach its host code, in order."""
        return lines.host_machine_flags(command.arguments)

    def features(self, flags: Sequence[str]) -> frozenset[str]:
        """Return the features that these flags turn on. Those that only a device compiler knows are passed over."""
        found = self._ask(tuple(flags))
        if found is None:
            found = self._ask(tuple(flag for flag in flags if self._ask((flag,)) is not None))
        return found or frozenset()

    def _ask(self, flags: tuple[str, ...]) -> frozenset[str] | None:
        if flags not in self._known:
            key = (self._identity, self._compiler, flags)
            if saved := cache.recall("cpu-features", key):
                self._known[flags] = frozenset(saved["features"])
            else:
                result = process.run([self._compiler, *flags, "-dM", "-E", "-x", "c++", os.devnull])
                self._known[flags] = found = (
                    cpu_features.in_macros(result.stdout) if result.code == 0 else None
                )
                if found is not None and not any(flag.endswith("=native") for flag in flags):
                    cache.remember("cpu-features", key, {"features": sorted(found)})
        return self._known[flags]

    def blame(self, command: Command, allowed: frozenset[str]) -> str:
        """Return the flags that take a compile beyond the allowed features, each with where it came from."""
        excess = self.features(self.of(command)) - allowed
        causes = [
            flag
            for flag in dict.fromkeys(self.of(command))
            if (self.features([flag]) - self.features([])) & excess
        ]
        by_origin: dict[str, list[str]] = {}
        for flag in causes:
            by_origin.setdefault(self.origin(flag), []).append(flag)
        named = "; ".join(f"{' '.join(flags)} from {origin}" for origin, flags in by_origin.items())
        return named or f"the defaults of {self._compiler}"

    def origin(self, flag: str) -> str:
        """Return the environment variables, or else the lines of the matrix and the CMake files, that hold a flag."""
        written = re.compile(rf"(?<![\w-]){re.escape(flag)}(?![\w.-])")
        if variables := [
            f"${name}"
            for name in environment.OF_COMPILERS
            if written.search(os.environ.get(name, ""))
        ]:
            return some(variables)
        if any(written.search(value) for value in self._job.options.defines.values()):
            return "a -D option"
        scripts = sorted(
            path
            for path in self._inputs
            if path.endswith(("CMakeLists.txt", ".cmake", "Presets.json"))
        )
        places = (
            f"{os.path.relpath(path, self._job.matrix.root)}:{number}"
            for path in (str(self._job.matrix.file), *scripts)
            for number, line in enumerate(files.read_text(path).splitlines(), 1)
            if written.search(line.partition("#")[0])
        )
        return some(places) or "the project's CMake files"
