"""Knows the libraries of vendors, torch and Python. A process must have only one of each, so none is shipped."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.runtime.libraries import UNIQUE_MARK

_OF_PYTHON = ("libpython3*",)
_OF_TORCH = (
    *(
        "libtorch.*",
        "libtorch_cpu.*",
        "libtorch_cuda*",
        "libtorch_hip.*",
        "libtorch_xpu.*",
        "libtorch_python.*",
    ),
    *("libtorch_global_deps.*", "libc10.*", "libc10_*"),
)
_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$|\.a$")


def owns(matrix: Matrix, name: str) -> bool:
    """Return whether a file's name is that of such a library, whichever backend's it is."""
    if not _LIBRARY.search(name):
        return False
    backends = [*matrix.backends.values(), *loader.default().backends.values()]
    patterns = [
        *_OF_PYTHON,
        *_OF_TORCH,
        *(each for backend in backends for each in backend.toolchain.never_bundle),
    ]
    usual_name = UNIQUE_MARK.sub("", name)
    return any(fnmatchcase(usual_name, pattern) for pattern in patterns)
