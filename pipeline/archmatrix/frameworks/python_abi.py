"""Which Python an artifact is tied to, read from its libraries."""

from __future__ import annotations

import re
from collections.abc import Sequence

from archmatrix.audit import elf, symbols
from archmatrix.frameworks import installed, known
from archmatrix.frameworks.base import Libraries

_PYTHON_SYMBOL = re.compile(r"_?Py[A-Z_]")
_LIMITED_API = re.compile(r"-DPy_LIMITED_API=0x0?3([0-9a-fA-F]{2})")


def needed(libraries: Libraries, compile_lines: Sequence[list[str]]) -> str | None:
    """Return the ABI that the libraries need, such as cp312 or cp39-abi3, if they call Python."""
    bindings = {name for kind in known.FRAMEWORKS for name in kind.python_bindings}
    calls_python = False
    for path in libraries.values():
        with elf.opened(path) as library:
            assert library
            if bindings.intersection(library.needs()):
                return installed.python_abi()
            if any(_PYTHON_SYMBOL.match(name) for name in symbols.unresolved(library)):
                calls_python = True
    if not calls_python:
        return None
    return _limited_api(compile_lines) or installed.python_abi()


def _limited_api(compile_lines: Sequence[list[str]]) -> str | None:
    """Return a tag such as cp39-abi3 where every source was compiled for Python's limited API."""
    minors = []
    for line in compile_lines:
        found = _LIMITED_API.search(" ".join(line))
        if not found:
            return None
        minors.append(int(found[1], 16))
    return f"cp3{max(minors)}-abi3" if minors else None
