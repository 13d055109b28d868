"""What ties an artifact to a Python, read from its binaries."""

from __future__ import annotations

import re

from archmatrix.audit import symbols
from archmatrix.engine.artifact.collect import Contents
from archmatrix.engine.compiled import Compiled
from archmatrix.runtime import torch_builds

_OF_PYTHON = re.compile(r"_?Py[A-Z_]")
_LIMITED_API = re.compile(r"-DPy_LIMITED_API=0x0?3([0-9a-fA-F]{2})")


def abi_needed(compiled: Compiled, contents: Contents) -> str | None:
    """Return the Python ABI that the artifact's libraries need, such as cp312 or cp39-abi3, if they call Python."""
    calls_python = False
    for path, binary in contents.linked():
        if contents.role(path) != "library":
            continue
        if "libtorch_python.so" in binary.needs():
            return torch_builds.python_abi()
        calls_python |= any(map(_OF_PYTHON.match, symbols.unresolved(binary)))
    if not calls_python:
        return None
    return _limited_api(compiled) or torch_builds.python_abi()


def _limited_api(compiled: Compiled) -> str | None:
    """Return a tag such as cp39-abi3 where every source was compiled for Python's limited API."""
    found = [_LIMITED_API.search(" ".join(command.arguments)) for command in compiled.commands]
    minors = [int(each[1], 16) for each in found if each]
    return f"cp3{max(minors)}-abi3" if minors and len(minors) == len(found) else None
