"""Knows the libraries of vendors and frameworks.

A process must have only one of each, so none is shipped.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from archmatrix.frameworks.known import FRAMEWORKS
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.runtime.libraries import UNIQUE_MARK

_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$|\.a$")


def owns(matrix: Matrix, name: str) -> bool:
    """Return whether a file's name is that of such a library, whichever backend's it is."""
    if not _LIBRARY.search(name):
        return False
    patterns: list[str] = []
    for framework in FRAMEWORKS:
        patterns += framework.own_libraries
    for backend in (*matrix.backends.values(), *loader.default().backends.values()):
        patterns += backend.toolchain.never_bundle
    usual_name = UNIQUE_MARK.sub("", name)
    return any(fnmatchcase(usual_name, pattern) for pattern in patterns)
