"""Which CPU features a compile's flags turn on, and where such a flag was written."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from archmatrix.audit import cpu_features
from archmatrix.audit.faults import some
from archmatrix.dialects import lines
from archmatrix.engine.compiled import Command
from archmatrix.engine.inputs import environment
from archmatrix.engine.job import Job
from archmatrix.system import files, memo, process

_SCRIPT_ENDINGS = ("CMakeLists.txt", ".cmake", "Presets.json")


class CpuFlags:
    """Asks a build's host compiler what flags mean, once for each set of them."""

    def __init__(self, job: Job, inputs: Iterable[str]) -> None:
        self._job = job
        self._inputs = inputs
        self._compiler = job.toolchain.compiler
        if job.backend.accelerator and job.toolchain.host.cxx:
            self._compiler = job.toolchain.host.cxx
        self._identity = job.toolchain.identity()
        self._known: dict[tuple[str, ...], frozenset[str] | None] = {}

    @staticmethod
    def of(command: Command) -> tuple[str, ...]:
        """Return the `-m` flags of a compile that reach its host code, in order."""
        return lines.host_machine_flags(command.arguments)

    def features(self, flags: Sequence[str]) -> frozenset[str]:
        """Return the features that these flags turn on.

        Flags that only a device compiler knows are passed over.
        """
        found = self._ask(tuple(flags))
        if found is None:
            accepted = [flag for flag in flags if self._ask((flag,)) is not None]
            found = self._ask(tuple(accepted))
        return found or frozenset()

    def _ask(self, flags: tuple[str, ...]) -> frozenset[str] | None:
        """Return the features that the flags turn on, or None where the compiler refuses them."""
        if flags not in self._known:
            self._known[flags] = self._recall_or_probe(flags)
        return self._known[flags]

    def _recall_or_probe(self, flags: tuple[str, ...]) -> frozenset[str] | None:
        key = (self._identity, self._compiler, flags)
        saved = memo.recall("cpu-features", key)
        if saved:
            return frozenset(saved["features"])
        result = process.run([self._compiler, *flags, "-dM", "-E", "-x", "c++", os.devnull])
        if result.code != 0:
            return None
        found = cpu_features.in_macros(result.stdout)
        if not any(flag.endswith("=native") for flag in flags):
            memo.remember("cpu-features", key, {"features": sorted(found)})
        return found

    def blame(self, command: Command, allowed: frozenset[str]) -> str:
        """Return the flags that take a compile beyond the allowed features, with their origins."""
        flags = self.of(command)
        excess = self.features(flags) - allowed
        by_origin: dict[str, list[str]] = {}
        for flag in dict.fromkeys(flags):
            turned_on = self.features([flag]) - self.features([])
            if turned_on & excess:
                by_origin.setdefault(self.origin(flag), []).append(flag)
        if not by_origin:
            return f"the defaults of {self._compiler}"
        causes = [f"{' '.join(group)} from {origin}" for origin, group in by_origin.items()]
        return "; ".join(causes)

    def origin(self, flag: str) -> str:
        """Return where a flag was written: in variables, in an option, or in lines of files."""
        written = re.compile(rf"(?<![\w-]){re.escape(flag)}(?![\w.-])")
        variables = []
        for name in environment.OF_COMPILERS:
            if written.search(os.environ.get(name, "")):
                variables.append(f"${name}")
        if variables:
            return some(variables)
        if any(written.search(value) for value in self._job.options.defines.values()):
            return "a -D option"
        return some(self._lines_with(written)) or "the project's CMake files"

    def _lines_with(self, pattern: re.Pattern[str]) -> Iterator[str]:
        """Yield file:line for each match in the matrix and the CMake files, outside comments."""
        matrix = self._job.matrix
        scripts = sorted(path for path in self._inputs if path.endswith(_SCRIPT_ENDINGS))
        for path in (str(matrix.file), *scripts):
            name = os.path.relpath(path, matrix.root)
            for number, line in enumerate(files.read_text(path).splitlines(), 1):
                code, _, _ = line.partition("#")
                if pattern.search(code):
                    yield f"{name}:{number}"
