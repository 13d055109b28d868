"""What a dialect knows, and the dialect of GCC, which Clang shares."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from pathlib import Path


class Compile:
    """One compile that is about to run in the build tree."""

    def __init__(self, command: list[str], *, tree: str, through_sccache: bool) -> None:
        self.command = command
        self.source = value_after(command, "-c")
        self.output = value_after(command, "-o")
        self.depfile = value_after(command, "-MF")
        self.tree = tree
        """The build tree's path from the matrix, which is the same in every checkout."""
        self.through_sccache = through_sccache


class Dialect:
    """How a compiler spells host flags, is cached, and reports headers and spills.

    This class is the dialect of a compiler that we know nothing of, which gets no flags of ours.
    """

    name: ClassVar[str] = "unknown"
    language: ClassVar[str] = ""
    """The CMake language that only this dialect compiles, if there is one."""

    flag_variables: ClassVar[tuple[str, ...]] = ()
    """Environment variables whose flags reach its compiles."""
    machine_variables: ClassVar[tuple[str, ...]] = ()
    """Environment variables that only say where its compiler is, or how fast to go."""

    wrappers: ClassVar[tuple[str, ...]] = ()
    """Options that pass the next argument, or a list after `=`, to another compiler."""
    host_wrappers: ClassVar[tuple[str, ...]] = ()
    """Those of the wrappers whose flags reach the host's code."""
    options_with_value: ClassVar[tuple[str, ...]] = ()
    """Other options that take the next argument."""
    imprecise_flags: ClassVar[tuple[str, ...]] = ()
    """Flags that trade precision for speed."""
    chip_tests: ClassVar[tuple[str, ...]] = ()
    """Parts of the names by which a source can tell which chip it is compiled for."""
    compression_options: ClassVar[tuple[str, ...]] = ()
    """Parts of the options that say whether, or how, device code is compressed."""

    cache_env: ClassVar[Mapping[str, str]] = {}
    """The settings under which a compiler cache sees all that its compiles read."""
    identification_entries: ClassVar[Mapping[str, str]] = {}
    """Entries for CMake's cache that speed up its identification of the compiler."""
    compiles_host_code: ClassVar[bool] = True
    """False where it hands the host's code to another compiler."""
    precompiles: ClassVar[bool] = False
    """Whether it takes a precompiled header for C++, as GCC does."""
    leaves_stamp: ClassVar[bool] = False
    """Whether its objects say which version of it made them."""
    launch_symbol: ClassVar[str] = ""
    """A function of the runtime's that each launch calls, if that runtime can be static."""

    def host_flags(self, flags: list[str]) -> list[str]:
        """Return flags that are meant for the host's code, as this compiler takes them."""
        return flags

    def define(self, macro: str) -> str:
        """Return the flag that defines a macro, given as NAME or NAME=VALUE."""
        return f"-D{macro}"

    def with_ambient_flags(self, command: list[str]) -> list[str]:
        """Return a command with the flags that its compiler takes from the environment."""
        return command

    def needs_device_link(self, flags: list[str]) -> bool:
        """Return whether these flags make device code that needs a link step of its own."""
        return False

    def advice_for_undefined(self, symbols: list[str]) -> list[str]:
        """Return the fixes for undefined symbols that the compiler itself asked for."""
        return []

    def extra_flags(self, step: Compile) -> list[str]:
        """Return the flags that make a compile reproducible, and have it print its reports."""
        return []

    def for_simulator(self, command: list[str]) -> list[str]:
        """Return a compile or a link of a build's twin, given that of the build itself."""
        return command

    def threads_env(self, threads: int) -> dict[str, str]:
        """Return the variables with which one compile works on several of its targets at once."""
        return {}

    def take_reports(self, step: Compile, printed: bytes) -> bytes:
        """Store what `extra_flags` had the compiler print, and return the rest, for the user."""
        return printed

    def spills(self, objects: Iterable[Path]) -> dict[tuple[str, str], int]:
        """Return the spilled bytes that these objects' compiles reported, by function and target.

        Empty where the binary itself says.
        """
        return {}

    def findings(self, objects: Iterable[Path]) -> dict[str, list[str]]:
        """Return the likely faults that these objects' compiles found, each with its path:line."""
        return {}

    def assembler_commands(
        self, source: str, form: str, chip: str, *, is_relocatable: bool
    ) -> list[list[str]]:
        """Return ways to finish portable code as a driver would, from the quickest to the truest.

        The code is sound if one of them succeeds.
        """
        return []

    def assembler_errors(self, printed: str) -> list[str]:
        """Return the faults that the assembler found in the code, as against its own troubles."""
        return []


class Gnu(Dialect):
    name = "gnu"
    precompiles = True
    leaves_stamp = True
    wrappers: ClassVar[tuple[str, ...]] = ("-Xclang", "-mllvm")
    options_with_value = ("-isystem", "-include")
    imprecise_flags: ClassVar[tuple[str, ...]] = (
        "-ffast-math",
        "-Ofast",
        "-funsafe-math-optimizations",
        "-ffinite-math-only",
        "-cl-fast-relaxed-math",
    )

    def extra_flags(self, step: Compile) -> list[str]:
        if "-g" in step.command:
            return [f"-fdebug-prefix-map={os.getcwd()}={step.tree}"]
        return []


def twin_macro() -> str:
    """Return a flag that keeps checkouts' twins apart in a compiler cache, as they hold paths."""
    return f"-DARCHMATRIX_TWIN={zlib.crc32(os.getcwdb())}"


def escaped_for_make(path: bytes) -> bytes:
    """Return a path as a depfile spells it."""
    return path.replace(b" ", b"\\ ").replace(b"#", b"\\#").replace(b"$", b"$$")


def value_after(command: list[str], option: str) -> str:
    """Return the word that follows an option, or nothing."""
    if option not in command[:-1]:
        return ""
    return command[command.index(option) + 1]
