"""Compiles the simulator's C++, and the C++ that it writes, into the user cache."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from archmatrix.simulator.errors import NotSimulated
from archmatrix.system import files, process
from archmatrix.system.locks import locked

NATIVE = Path(__file__).with_name("native")

_FLAGS = (
    "-std=c++17",
    "-fPIC",
    "-w",
    f"-I{NATIVE}",
    # Arithmetic is as the PTX says: integers wrap round, and nothing is fused.
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    # Fibers change stacks behind the back of a shadow stack.
    "-fcf-protection=none",
)
_KERNEL_FLAGS = ("-shared", "-nostdlib", "-fno-exceptions", "-fno-plt", "-fno-stack-protector")
# Values that are hoisted out of loops would fill each fiber's stack, and so the CPU's cache.
_OPTIMISED = ("-O1", "-fno-tree-loop-optimize", "-fno-tree-loop-im", "-fno-move-loop-invariants")
_LONGEST_OPTIMISED = 12_000  # lines


def hash_of(*patterns: str) -> str:
    """Return a hash of the simulator's own files that match these globs."""
    paths = [path for pattern in patterns for path in sorted(NATIVE.parent.glob(pattern))]
    return files.digest([files.sha256(path) for path in paths])


@dataclass(frozen=True, kw_only=True)
class Compiler:
    program: str
    clang: str = ""
    """The toolkit's, for a front end that reads LLVM IR."""
    cpu_flags: tuple[str, ...]
    folder: Path
    """Its part of the cache, which is another for each version of it and of our headers."""

    def path(self, name: str, key: object) -> Path:
        """Return where a result is kept. `key` has all that may vary of its inputs."""
        return self.folder / "compiled" / files.digest(key)[:24] / name

    def has(self, result: Path) -> bool:
        """Return whether a result is kept. If so, it counts as used now."""
        if result.exists():
            with suppress(OSError):
                os.utime(result.parent)
        return result.exists()

    def make(self, name: str, key: object, arguments: Sequence[str | Path]) -> Path:
        """Return the result of a compile or a link."""
        return self.keep(name, key, [self.program, *_FLAGS, *self.cpu_flags, *arguments])

    def keep(self, name: str, key: object, command: Sequence[str | Path]) -> Path:
        """Return the result of a command that takes -o, running it only the first time."""
        result = self.path(name, key)
        if self.has(result):
            return result
        with locked(result.with_name("lock")):
            if not result.exists():
                partial = result.with_name("partial")
                run(command, partial)
                partial.replace(result)
        return result

    def source(self, name: str, text: str) -> Path:
        """Return a file in the cache with this text."""
        path = self.folder / "sources" / files.digest(text)[:24] / name
        if not path.exists():
            files.write(path, text)
        return path

    def kernel(self, text: str, objects: Sequence[Path] = ()) -> Path:
        """Return the library of a translated kernel. `objects` must be results of `keep`."""
        level = _OPTIMISED if text.count("\n") <= _LONGEST_OPTIMISED else ("-O0",)
        inputs: list[str | Path] = [self.source("kernel.cpp", text), *objects, "-lgcc"]
        return self.make("kernel.so", (text, *map(str, objects)), [*level, *_KERNEL_FLAGS, *inputs])


def run(command: Sequence[str | Path], result: Path) -> None:
    """Run a compiler, which is to write `result`."""
    # The test's own variables are not for the compiler.
    env = {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ}
    done = process.run([*command, "-o", result], env=env)
    if done.code != 0:
        errors = [line for line in done.output.splitlines() if "error" in line or "cannot" in line]
        said = errors[0] if errors else done.describe()
        raise NotSimulated(f"{command[0]} could not compile the simulator's code: {said}")
