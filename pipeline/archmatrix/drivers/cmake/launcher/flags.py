"""Edits to a compile line. compile_commands.json goes through the same ones."""

from __future__ import annotations

import os

from archmatrix.dialects.lines import without

HipCompiler = tuple[str, str | None, list[str]] | None
"""The HIP compiler, the C++ compiler beside it, and the flags that name the targets. None in other builds."""


def for_hip(language: str, command: list[str], hip: HipCompiler) -> tuple[str, list[str]]:
    """Return the language and the line to run, given that CMake takes HIP sources of some projects for C++.

    hipcc is told the target. A line with hip::device's options goes to the HIP compiler, as GCC doesn't know them.
    """
    if not hip:
        return language, command
    compiler, host_compiler, target_flags = hip
    if os.path.basename(command[0]) == "hipcc" and language != "C":
        has_target = any(word.startswith(("--offload-arch", "--amdgpu-target")) for word in command)
        return "HIP", command if has_target else [command[0], *target_flags, *command[1:]]
    if "-xhip" in command or "--hip-link" in command or ("-x", "hip") in zip(command, command[1:]):  # noqa: B905, RUF007
        return "HIP", [compiler, *command[1:]] if command[0] == host_compiler else command
    return language, command


def ensure(arguments: list[str], required: list[str]) -> list[str]:
    """Return the arguments with the required flags put back.

    A project that sets CMAKE_CXX_FLAGS outright would drop the matrix's flags, and the target with them.
    """
    remaining = iter(arguments)
    return arguments if all(flag in remaining for flag in required) else [*required, *arguments]


def final(command: list[str], required: list[str], removed: list[str]) -> list[str]:
    return [command[0], *ensure(without(command[1:], removed), without(required, removed))]


def relative(command: list[str], base: str) -> list[str]:
    """Make the project's paths relative, so that objects and cache keys are the same in every checkout."""
    result = command[:1]
    for argument in command[1:]:
        option = next((option for option in ("-I", "-isystem=") if argument.startswith(option)), "")
        path = argument[len(option) :]
        inside = base != "/" and f"{path}/".startswith(f"{base}/") and "/../" not in path
        result.append(option + os.path.relpath(path) if inside else argument)
    return result
