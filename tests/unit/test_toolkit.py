"""Joining a fetched compiler and its libraries."""

from archmatrix.system import cache, files
from archmatrix.toolchain import toolkit


def test_parts_are_joined_where_the_caches_folder_for_them_is_a_link(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(tmp_path / "cache"))
    files.write(tmp_path / "larger disk/compiler/bin/cc", "the compiler")
    files.write(tmp_path / "larger disk/library/include/blas.h", "the header")
    cache.root().mkdir()
    cache.toolchains().symlink_to(tmp_path / "larger disk")

    root = toolkit.join([cache.toolchains() / "compiler", cache.toolchains() / "library"], "bin/cc")

    assert (root / "include/blas.h").read_text() == "the header"
    assert (root / "bin/cc").read_text() == "the compiler"
    assert not (root / "bin/cc").is_symlink()
