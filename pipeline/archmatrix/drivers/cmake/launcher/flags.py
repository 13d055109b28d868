"""Edits to a compile line. compile_commands.json goes through the same ones."""

from __future__ import annotations

import itertools
import os
from typing import TYPE_CHECKING

from archmatrix.dialects.lines import without

if TYPE_CHECKING:
    from archmatrix.drivers.cmake.launcher.settings import HipCompiler


def for_hip(language: str, command: list[str], hip: HipCompiler | None) -> tuple[str, list[str]]:
    """Return a line's real language and the line to run.

    CMake takes the HIP sources of some projects for C++. hipcc is told the target. A line with
    hip::device's options goes to the HIP compiler, as GCC doesn't know them.
    """
    if not hip:
        return language, command
    program, *arguments = command
    if os.path.basename(program) == "hipcc" and language != "C":
        if any(word.startswith(("--offload-arch", "--amdgpu-target")) for word in command):
            return "HIP", command
        return "HIP", [program, *hip["target_flags"], *arguments]
    if "-xhip" in command or "--hip-link" in command or sets_language(command, "hip"):
        if program == hip["host_compiler"]:
            program = hip["program"]
        return "HIP", [program, *arguments]
    return language, command


def sets_language(command: list[str], name: str) -> bool:
    """Return whether a line has the words `-x NAME`."""
    return ("-x", name) in itertools.pairwise(command)


def ensure(arguments: list[str], required: list[str]) -> list[str]:
    """Return the arguments with the required flags put back.

    A project that sets CMAKE_CXX_FLAGS outright would drop the matrix's flags, and the target with
    them.
    """
    remaining = iter(arguments)  # each `in` consumes it, so the flags must come in their order
    if all(flag in remaining for flag in required):
        return arguments
    return [*required, *arguments]


def final(command: list[str], required: list[str], removed: list[str]) -> list[str]:
    """Return a line with the required flags, and without the removed ones."""
    arguments = without(command[1:], removed)
    return [command[0], *ensure(arguments, without(required, removed))]


def relative(command: list[str], base: str) -> list[str]:
    """Make the project's paths relative, so that objects and cache keys suit every checkout."""
    arguments = [_relative_argument(argument, base) for argument in command[1:]]
    return command[:1] + arguments


def _relative_argument(argument: str, base: str) -> str:
    option = ""
    for known in ("-I", "-isystem="):
        if argument.startswith(known):
            option = known
    path = argument.removeprefix(option)
    is_inside = base != "/" and f"{path}/".startswith(f"{base}/") and "/../" not in path
    return option + os.path.relpath(path) if is_inside else argument
