"""Builds the libraries that take the place of a vendor's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from archmatrix.simulator import exports
from archmatrix.simulator.compiler import NATIVE, Compiler, hash_of

# The process may get a C++ library of its own later, as conda's Python does.
_LINK_FLAGS = ("-shared", "-pthread", "-static-libstdc++", "-static-libgcc", "-Wl,-Bsymbolic")
_OPTIMISED = ("-O2", "-ftree-vectorize", "-fno-semantic-interposition")

OWN_EXPORTS = 'sim[A-Z]*; gcn_*; extern "C++" { sim::*; };'
"""For a linker's script: what kernels and guest/ call in the library that holds the simulator."""


@dataclass(frozen=True, kw_only=True)
class Headers:
    """What the sources of a vendor's API are compiled against."""

    release: str
    """A text that is another for each release."""
    flags: Sequence[str]
    generated: Mapping[str, str]
    """The files that we write for them to include, by name."""


class Builder:
    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self._compiler = compiler
        self._jobs = jobs
        self._version = hash_of("native/**/*.cpp", "*.py")

    def library(
        self, soname: str, release: str, parts: Callable[[], tuple[str, Sequence[str | Path]]]
    ) -> Path:
        """Return a library. If it is not yet built, `parts` gives its exports and its inputs."""
        key = (soname, release, self._version)
        built = self._compiler.path(soname, key)
        if self._compiler.has(built):
            return built
        script, inputs = parts()
        script_file = self._compiler.source("exports.map", script)
        options = [f"-Wl,-soname,{soname}", "-Xlinker", f"--version-script={script_file}"]
        return self._compiler.make(soname, key, [*_LINK_FLAGS, *options, *inputs, "-ldl"])

    def simulator(self, front_end: str) -> list[Path]:
        """Return the objects of the simulator itself, with what one front end's kernels call."""
        sources = [*NATIVE.glob("core/*.cpp"), *NATIVE.glob(f"{front_end}/*.cpp")]
        sources = [path for path in sources if path.name != "inlined.cpp"]
        return [*self._objects(sources, _OPTIMISED), *self._objects(_sources_in("api"), ["-O0"])]

    def api(
        self, folder: str, headers: Headers, wanted: set[str], rules: exports.Rules
    ) -> list[str | Path]:
        """Return the linker's arguments for a folder of calls, and for the wanted ones it lacks."""
        flags = ["-O0", *headers.flags]
        for name, text in headers.generated.items():
            flags.append(f"-I{self._compiler.source(name, text).parent}")
        objects = self._objects(_sources_in(folder), flags, headers.release)
        defined = set()
        for path in objects:
            defined.update(exports.symbols(path, ".symtab", is_defined=True))
        completion = exports.complete(wanted, defined, rules)
        aliases = [f"-Wl,--defsym={name}={same}" for name, same in completion.aliases.items()]
        return [*objects, self._compiler.source("rest.cpp", completion.source), *aliases]

    def refusals(self, reasons: Mapping[str, str], simulator: Path) -> Path:
        """Return a library whose functions each make the test "not simulated"."""
        text = exports.giving_up(dict(reasons))
        source = self._compiler.source("refusals.cpp", text)
        key = (text, str(simulator))
        return self._compiler.make(
            "librefusals.so", key, ["-shared", "-nostdlib", source, simulator]
        )

    def placeholder(self, soname: str) -> Path:
        """Return an empty library, so that a binary which needs that one can be opened."""
        empty = self._compiler.source("empty.cpp", "")
        return self.library(soname, "", lambda: (f"{soname} {{ local: *; }};", [empty]))

    def _objects(self, sources: list[Path], flags: Sequence[str], release: str = "") -> list[Path]:
        def compile_one(source: Path) -> Path:
            key = (source.read_text(), release)
            return self._compiler.make(f"{source.stem}.o", key, [*flags, "-c", source])

        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(compile_one, sorted(sources)))


def _sources_in(folder: str) -> list[Path]:
    return list(NATIVE.glob(f"{folder}/*.cpp"))
