"""Reads the depfiles and the messages that compilers and linkers write."""

from __future__ import annotations

import os
import re


def compiler_inputs(depfile: str) -> list[str]:
    """Return the files that a compiler's depfile names."""
    if not os.path.exists(depfile):
        return []
    with open(depfile, "rb") as file:
        _, _, after_target = os.fsdecode(file.read()).partition(": ")
    words = re.findall(r"(?:\\ |\S)+", after_target)
    return [absolute(_unescaped(word)) for word in words if word != "\\" and not word.endswith(":")]


def _unescaped(name: str) -> str:
    return name.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$")


def linker_inputs(depfile: str) -> list[str]:
    """Return the files that a linker's depfile names, less the temporary ones, which are gone."""
    if not os.path.exists(depfile):
        return []
    with open(depfile, "rb") as file:
        # Each input has an empty rule on a line of its own. GNU ld writes the name as it is, and lld escapes it.
        names = [os.fsdecode(line[:-1]) for line in file.read().splitlines() if line.endswith(b":")]
    names += [_unescaped(name) for name in names]
    return [path for path in dict.fromkeys(map(absolute, names)) if os.path.isfile(path)]


def absolute(path: str) -> str:
    """Return a path without `..`, which after a link to a folder leads elsewhere than it seems to."""
    before, up, after = path.rpartition("../")
    return os.path.abspath(os.path.join(os.path.realpath(before + up), after) if up else path)


def with_absolute_paths(output: bytes) -> bytes:
    """Return the compiler's messages with absolute paths, which editors need, for those relative to the tree."""
    if b"../" not in output:
        return output
    return re.sub(
        rb"(?<![\w/.])(?:\.\./)+", lambda up: os.path.abspath(up[0]).rstrip(b"/") + b"/", output
    )
