"""Copies what a CMake tree built and installs into an artifact."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from archmatrix.engine import diagnostics
from archmatrix.engine.drivers.cmake import ctest_listing, vendor_libraries
from archmatrix.engine.drivers.cmake.tree import Tree
from archmatrix.model.errors import BuildError
from archmatrix.system import files


def _copy_with_links(path: Path, folder: Path) -> None:
    """Copy a binary, with the links that lead to a versioned library, since other binaries name those."""
    real = path.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(real, folder / real.name)
    for link in real.parent.iterdir():
        if link.is_symlink() and link.resolve() == real and not os.path.lexists(folder / link.name):
            (folder / link.name).symlink_to(real.name)


def copy_to(staging: Path, tree: Tree, prefixes: Sequence[Path]) -> dict[str, str]:
    """Copy what the project installs, and the other binaries that it built.

    Returns roles that a file's form can't show.
    """
    products = [product for product in tree.model.products if product.path.exists()]
    if not products:
        output = tree.configure_output()
        warnings = diagnostics.cmake_warnings(output)
        message = "the project built no library and no executable" + (f". CMake said:\n{warnings}" if warnings else "")
        raise BuildError(message, f"Check the variables that turn its targets on.\n  {tree.job.remedy(output)}")
    installed = tree.install()
    if installed.is_dir():
        shutil.copytree(installed, staging, symlinks=True, dirs_exist_ok=True)
    by_name = {path.name: path for path in staging.rglob("*") if path.is_file()}
    installs_binaries = any(product.installed and product.path.resolve().name in by_name for product in products)
    roles: dict[str, str] = {}
    copied: dict[Path, str] = {}
    for product in products:
        real = product.path.resolve()
        if product.installed and real.name in by_name:
            place = by_name[real.name]
        elif installs_binaries and product.kind == "STATIC_LIBRARY":
            continue
        else:
            folder = "bin" if product.kind == "EXECUTABLE" else "lib"
            if (place := staging / folder / real.name).exists():  # two folders of the project use one name
                place = staging / f"{folder}.{files.digest(os.path.relpath(real, tree.path))[:6]}" / real.name
            _copy_with_links(real, place.parent)
            roles |= {str(place.relative_to(staging)): "test"} if installs_binaries else {}
        copied[product.path] = copied[real] = str(place.relative_to(staging))
    for library in (path for prefix in prefixes for path in prefix.glob("lib*/*.so*") if not path.is_symlink()):
        if not (staging / "lib" / library.name).exists():
            _copy_with_links(library, staging / "lib")
            roles[f"lib/{library.name}"] = "dependency"
    ctest_listing.capture(tree, staging, copied)
    vendor_libraries.remove_stubs(tree.job, staging)
    return roles
