"""Builds the libraries that take the place of NVIDIA's: libcuda, libcudart and others."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archmatrix.simulator import exports
from archmatrix.simulator.compiler import NATIVE, Compiler, hash_of
from archmatrix.system import files

DRIVER = "libcuda.so.1"

_MAJOR_VERSIONS = (12, 13)
# The process may get a C++ library of its own later, as conda's Python does.
_LINK_FLAGS = ("-shared", "-pthread", "-static-libstdc++", "-static-libgcc", "-Wl,-Bsymbolic")
_FOR_KERNELS = 'extern "C++" { sim::*; };'


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """One release of NVIDIA's runtime, for which ours must pass."""

    library: Path
    include_dirs: tuple[Path, ...]
    """The first has its headers. Others may have the compiler's, which those include."""

    @cached_property
    def version(self) -> int:
        """Return it as CUDA writes it, such as 12090."""
        return int(re.findall(r"#define CUDA_VERSION (\d+)", self.driver_header)[0])

    @property
    def is_known(self) -> bool:
        return self.version // 1000 in _MAJOR_VERSIONS

    @property
    def soname(self) -> str:
        return f"libcudart.so.{self.version // 1000}"

    @cached_property
    def driver_header(self) -> str:
        return files.read_text(self.include_dirs[0] / "cuda.h")


class Builder:
    def __init__(self, compiler: Compiler, jobs: int) -> None:
        self._compiler = compiler
        self._jobs = jobs
        self._version = hash_of("native/**/*.cpp", "exports.py", "libraries.py")

    def driver(self, runtime: Runtime) -> Path:
        """Return libcuda, which holds the simulator itself, as of a runtime's release."""
        key = (DRIVER, runtime.driver_header, self._version)
        built = self._compiler.path(DRIVER, key)
        if built.exists():
            return built
        core = self._compile_all([*NATIVE.glob("core/*.cpp"), *NATIVE.glob("ptx/*.cpp")], None)
        calls = self._compile_all(list(NATIVE.glob("cuda/driver/*.cpp")), runtime)
        wanted = exports.of_driver(runtime.driver_header)
        script = f"{{ global: cu*; sim[A-Z]*; {_FOR_KERNELS} local: *; }};"
        return self._link(DRIVER, key, script, [*core, *self._completed(calls, wanted), "-ldl"])

    def runtime(self, runtime: Runtime, driver: Path) -> Path:
        key = (runtime.soname, runtime.driver_header, self._version)
        built = self._compiler.path(runtime.soname, key)
        if built.exists():
            return built
        calls = self._compile_all(list(NATIVE.glob("cuda/runtime/*.cpp")), runtime)
        exported = exports.symbols(runtime.library, ".dynsym", is_defined=True)
        wanted = {name for name in exported if name.isidentifier()}
        script = f"{runtime.soname} {{ global: cuda*; __cuda*; local: *; }};"
        return self._link(runtime.soname, key, script, [*self._completed(calls, wanted), driver])

    def refusals(self, reasons: Mapping[str, str], driver: Path) -> Path:
        """Return a library whose functions each make the test "not simulated"."""
        text = exports.giving_up(dict(reasons))
        source = self._compiler.source("refusals.cpp", text)
        return self._compiler.make("librefusals.so", text, ["-shared", "-nostdlib", source, driver])

    def placeholder(self, soname: str) -> Path:
        """Return an empty library, so that a binary which needs that one can be opened."""
        script = f"{soname} {{ local: *; }};"
        return self._link(soname, soname, script, [self._compiler.source("empty.cpp", "")])

    def _compile_all(self, sources: list[Path], runtime: Runtime | None) -> list[Path]:
        flags = ["-O2", "-ftree-vectorize", "-fno-semantic-interposition", "-c"]
        header = ""
        if runtime:
            header = runtime.driver_header
            flags = ["-O0", "-c", *(f"-I{folder}" for folder in runtime.include_dirs)]
            for name, text in exports.error_tables(runtime.library, header).items():
                flags.append(f"-I{self._compiler.source(name, text).parent}")

        def compile_one(source: Path) -> Path:
            key = (source.read_text(), header)
            return self._compiler.make(f"{source.stem}.o", key, [*flags, source])

        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(compile_one, sorted(sources)))

    def _completed(self, objects: list[Path], wanted: set[str]) -> list[str | Path]:
        """Return the linker's arguments for the objects, and for the functions that they lack."""
        defined = set()
        for path in objects:
            defined.update(exports.symbols(path, ".symtab", is_defined=True))
        completion = exports.complete(wanted, defined)
        aliases = [f"-Wl,--defsym={name}={same}" for name, same in completion.aliases.items()]
        return [*objects, self._compiler.source("rest.cpp", completion.source), *aliases]

    def _link(self, soname: str, key: object, script: str, inputs: Sequence[str | Path]) -> Path:
        script_file = self._compiler.source("exports.map", script)
        options = [f"-Wl,-soname,{soname}", "-Xlinker", f"--version-script={script_file}"]
        return self._compiler.make(soname, key, [*_LINK_FLAGS, *options, *inputs])
