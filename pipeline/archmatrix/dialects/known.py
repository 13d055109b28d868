"""The dialects that a backend can name under `toolchain.dialect`."""

from __future__ import annotations

from archmatrix.dialects.base import Dialect, Gnu
from archmatrix.dialects.clang import Hip, Sycl
from archmatrix.dialects.nvcc import Nvcc

DIALECTS = {dialect.name: dialect for dialect in (Dialect(), Gnu(), Nvcc(), Hip(), Sycl())}


def _of_all(attribute: str) -> tuple[str, ...]:
    words: list[str] = []
    for dialect in DIALECTS.values():
        words += getattr(dialect, attribute)
    return tuple(dict.fromkeys(words))


# A project may run any compiler in any build, so lines and variables are read with all in mind.
LANGUAGES = ("C", "CXX", *(each.language for each in DIALECTS.values() if each.language))
FLAG_VARIABLES = _of_all("flag_variables")
MACHINE_VARIABLES = _of_all("machine_variables")
WRAPPERS = _of_all("wrappers")
HOST_WRAPPERS = _of_all("host_wrappers")
OPTIONS_WITH_VALUE = _of_all("options_with_value")
IMPRECISE_FLAGS = _of_all("imprecise_flags")
