"""One OpenMP runtime for the process.

A second would start threads of its own, and under OMP_PROC_BIND would see only one core. So a
runtime that an artifact carries keeps its usual name, and serves only where the machine has none.
"""

import ctypes
import re
from pathlib import Path

from . import libraries

GNU = "libgomp.so.1"
_NAME = re.compile(r"lib(gomp|omp|iomp5)\.so[.\d]*")
_SYMBOL_VERSION = re.compile(rb"(?<=\0)G?OMP_[\d.]+(?=\0)")


def is_runtime(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def prefer_the_machines(carried: Path) -> None:
    """Open the machine's runtime in place of this one, unless it is older.

    The machine's other libraries may need what only that one has.
    """
    if libraries.is_loaded(carried.name):
        return
    for path in libraries.on_system(carried.name):
        if _versions(carried) <= _versions(Path(path)):
            try:
                ctypes.CDLL(path)
            except OSError:  # as for another kind of CPU
                continue
            return


def _versions(library: Path) -> set[bytes]:
    return set(_SYMBOL_VERSION.findall(library.read_bytes()))
