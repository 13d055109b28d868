"""Has the toolkit's own Clang read, optimise and compile IR. No other is sure to understand it."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from archmatrix.simulator.compiler import NATIVE, Compiler, run
from archmatrix.system import files, signatures

_PLAIN = ("--no-default-config", "-w")
_FOR_DEVICE = (*_PLAIN, "--target=amdgcn-amd-amdhsa", "-nogpulib", "-S", "-emit-llvm")
_FOR_HOST = (*_PLAIN, "--target=x86_64-linux-gnu", "-fPIC", "-fno-math-errno", "-c")
_NO_LOOP_CHANGES = ("-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize")
_KEEPING_ACCESSES = (
    # A local array that becomes registers can't be seen to overrun.
    "-disable-promote-alloca-to-vector",
    # An access that stands for those of two branches has no line.
    "-sink-common-insts=false",
    "-hoist-common-insts=false",
)


def as_text(compiler: Compiler, bitcode: Sequence[bytes]) -> str:
    """Return the IR of some files of bitcode, linked and otherwise unchanged."""
    with tempfile.TemporaryDirectory() as folder:
        first, *others = [Path(folder, f"{number}.bc") for number in range(len(bitcode))]
        for path, data in zip([first, *others], bitcode, strict=True):
            path.write_bytes(data)
        flags = ["-Xclang", "-disable-llvm-passes"]
        for path in others:
            flags += ["-Xclang", "-mlink-bitcode-file", "-Xclang", str(path)]
        return _transformed(compiler, first, flags)


def optimised(compiler: Compiler, text: str, chip: str) -> str:
    """Return IR as Clang optimises it for the chip. Loops are unrolled only where a pragma says."""
    flags = ["-O2", f"-mcpu={chip}", *_NO_LOOP_CHANGES]
    for option in _KEEPING_ACCESSES:
        flags += ["-mllvm", option]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ll")
        files.write(source, text)
        return _transformed(compiler, source, flags)


def _transformed(compiler: Compiler, source: Path, flags: list[str]) -> str:
    result = source.with_name("result.ll")
    run([compiler.clang, *_FOR_DEVICE, *flags, source], result)
    return files.read_text(result)


def host_object(compiler: Compiler, text: str, macros: Mapping[str, str]) -> Path:
    """Return the object of a kernel's IR for the host, with native/gcn/inlined.cpp inlined."""
    command = [compiler.clang, *_FOR_HOST, *compiler.cpu_flags, "-O1", *_NO_LOOP_CHANGES]
    source = NATIVE / "gcn/inlined.cpp"
    flags = ["-std=c++17", "-fno-exceptions", "-fno-strict-aliasing", "-emit-llvm", f"-I{NATIVE}"]
    flags += [f"-D{name}={value}" for name, value in macros.items()]
    key = (compiler.clang, signatures.signature(compiler.clang), macros, source.read_text())
    helpers = compiler.keep("inlined.bc", key, [*command, *flags, source])
    linking = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(helpers)]
    return compiler.keep(
        "kernel.o", (key, text), [*command, *linking, compiler.source("kernel.ll", text)]
    )
