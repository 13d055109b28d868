"""Reads the depfiles and the messages that compilers and linkers write."""

from __future__ import annotations

import os
import re

from archmatrix.dialects.base import escaped_for_make


def compiler_inputs(depfile: str) -> list[str]:
    """Return the absolute paths of the files that a compiler's depfile names."""
    return [absolute(name) for name in depfile_names(depfile)]


def depfile_names(depfile: str) -> list[str]:
    """Return the inputs in a compiler's depfile, as the compiler spelt them."""
    if not os.path.exists(depfile):
        return []
    with open(depfile, "rb") as file:
        _, _, after_target = os.fsdecode(file.read()).partition(": ")
    words = re.findall(r"(?:\\ |\S)+", after_target)
    return [_unescaped(word) for word in words if word != "\\" and not word.endswith(":")]


def replace_depfile_names(depfile: str, names: list[str]) -> None:
    """Give a depfile's target these inputs."""
    with open(depfile, "rb") as file:
        target, _, _ = file.read().partition(b": ")
    inputs = [escaped_for_make(os.fsencode(name)) for name in names]
    with open(depfile, "wb") as file:
        file.write(target + b": " + b" \\\n ".join(inputs) + b"\n")


def _unescaped(name: str) -> str:
    return name.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$")


def linker_inputs(depfile: str) -> list[str]:
    """Return the files that a linker's depfile names, less the temporary ones, which are gone."""
    if not os.path.exists(depfile):
        return []
    with open(depfile, "rb") as file:
        lines = file.read().splitlines()
    # Each input has an empty rule on a line of its own.
    names = [os.fsdecode(line.removesuffix(b":")) for line in lines if line.endswith(b":")]
    # GNU ld writes the name as it is, and lld escapes it.
    names += [_unescaped(name) for name in names]
    paths = dict.fromkeys(absolute(name) for name in names)
    return [path for path in paths if os.path.isfile(path)]


def absolute(path: str) -> str:
    """Return an absolute path without `..`.

    After a link to a folder, `..` leads elsewhere than it seems to, so links are followed that far.
    """
    before, up, after = path.rpartition("../")
    if up:
        path = os.path.join(os.path.realpath(before + up), after)
    return os.path.abspath(path)


def with_absolute_paths(output: bytes) -> bytes:
    """Return the compiler's messages with their relative paths made absolute, for editors."""
    if b"../" not in output:
        return output

    def resolved(ups: re.Match[bytes]) -> bytes:
        return os.path.abspath(ups[0]).rstrip(b"/") + b"/"

    return re.sub(rb"(?<![\w/.])(?:\.\./)+", resolved, output)
