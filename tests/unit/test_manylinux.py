import runpy

import pytest

from archmatrix.model import manylinux, symbol_versions
from support import REPO

SCRIPT = runpy.run_path(str(REPO / "pipeline/make_manylinux_table.py"))


def test_the_table_and_the_libraries_are_auditwheels():
    assert SCRIPT["TABLE"].read_text() == SCRIPT["render"](), (
        "Run `python pipeline/make_manylinux_table.py`."
    )
    newest = list(SCRIPT["policies"]().values())[-1]
    assert {name for name in manylinux.LIBRARIES if not name.startswith("ld-linux")} == set(
        newest["lib_whitelist"]
    )


@pytest.mark.parametrize(
    ("needed", "machine", "glibc"),
    [
        ([], "x86_64", "2.17"),
        (["GLIBC_2.2.5", "GLIBCXX_3.4.19"], "x86_64", "2.17"),
        (["GLIBC_2.25"], "x86_64", "2.25"),
        (["GLIBC_2.28", "GLIBCXX_3.4.26"], "aarch64", "2.31"),
        (["GLIBC_ABI_DT_RELR"], "x86_64", "2.36"),
        (["GLIBC_2.99"], "x86_64", "2.99"),
        (["CXXABI_FLOAT128"], "x86_64", "2.24"),
        (["GLIBC_2.17", "GLIBC_PRIVATE"], "x86_64", None),
        (["GLIBCXX_3.4.99"], "x86_64", None),
        (["LIBEXPAT_2.4.0"], "x86_64", "2.17"),
    ],
)
def test_the_oldest_glibc_that_allows_what_a_binary_needs(needed, machine, glibc):
    assert symbol_versions.oldest_glibc(needed, machine) == glibc
