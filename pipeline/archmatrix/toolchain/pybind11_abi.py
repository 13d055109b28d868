"""The compiler and C++ library that pybind11 has recorded in a library.

Before its version 3, two modules share their types only where these records are equal.
"""

from __future__ import annotations

import mmap
import re
from pathlib import Path

from archmatrix.system import files

SUFFIX = ".pybind11"
"""Of the file that holds the record, where the library itself is not kept."""
_RECORD = re.compile(rb"__pybind11_internals_v\d+(_[a-z]+_lib[a-z]+_cxxabi\d+)")
_MACROS = ("PYBIND11_COMPILER_TYPE", "PYBIND11_STDLIB", "PYBIND11_BUILD_ABI")


def read(library: Path) -> str:
    """Return a library's record, such as `_gcc_libstdcpp_cxxabi1016`, or nothing."""
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        found = _RECORD.search(data)
        return found[1].decode() if found else ""


def macros(library: Path) -> dict[str, str]:
    """Return the strings to define for code to have the same record as the library."""
    record = read(library) if library.exists() else files.read_text(f"{library}{SUFFIX}")
    if not record:
        return {}
    return dict(zip(_MACROS, re.findall(r"_[^_]+", record), strict=True))
