"""Knows the libraries of vendors, torch and Python. A process must have only one of each, so none is shipped."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix

_OF_PYTHON = ("libpython3*",)
_OF_TORCH = (
    *("libtorch.*", "libtorch_cpu.*", "libtorch_cuda*", "libtorch_hip.*", "libtorch_xpu.*", "libtorch_python.*"),
    *("libtorch_global_deps.*", "libc10.*", "libc10_*"),
)
_RENAMED = re.compile(r"-[0-9a-f]{8}(?=\.so)")


def owns(matrix: Matrix, name: str) -> bool:
    """Return whether a file's name is that of such a library, whichever backend's it is."""
    backends = [*matrix.backends.values(), *loader.default().backends.values()]
    patterns = [*_OF_PYTHON, *_OF_TORCH, *(each for backend in backends for each in backend.toolchain.never_bundle)]
    is_library = bool(re.search(r"\.so(\.[\d.]+)?$|\.a$", name))
    return is_library and any(fnmatchcase(_RENAMED.sub("", name), pattern) for pattern in patterns)
