"""Copies what a CMake tree built and installs into an artifact."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from archmatrix.audit import read
from archmatrix.drivers.cmake import ctest_listing, graph, stale_steps, vendor_libraries
from archmatrix.drivers.cmake.graph import Product
from archmatrix.drivers.cmake.tree import Tree
from archmatrix.engine import diagnostics
from archmatrix.engine.compiled import Compiled, Link, LinkKind
from archmatrix.model.errors import BuildError
from archmatrix.system import files

_KINDS: dict[str, LinkKind] = {
    "SHARED_LIBRARY": "shared",
    "MODULE_LIBRARY": "module",
    "STATIC_LIBRARY": "static",
    "EXECUTABLE": "program",
}


def _copy_with_links(path: Path, folder: Path) -> None:
    """Copy a binary, with the links that lead to a versioned library, since other binaries name those."""
    real = path.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(real, folder / real.name)
    for link in real.parent.iterdir():
        if link.is_symlink() and link.resolve() == real and not os.path.lexists(folder / link.name):
            (folder / link.name).symlink_to(real.name)


def copy_to(staging: Path, tree: Tree, prefixes: Sequence[Path], compiled: Compiled) -> None:
    """Copy what the project installs, and the other binaries that it built. What they are goes into `compiled`."""
    products = [product for product in tree.model.products if product.path.exists()]
    code_objects = _code_objects(tree)
    if not products and not code_objects:
        output = tree.configure_output()
        warnings = diagnostics.cmake_warnings(output)
        message = "the project built no library and no executable" + (
            f". CMake said:\n{warnings}" if warnings else ""
        )
        raise BuildError(
            message, f"Check the variables that turn its targets on.\n  {tree.job.remedy(output)}"
        )
    _copy_installed(tree, staging)
    compiled.installed = {str(path.relative_to(staging)) for path in staging.rglob("*")}
    by_name = {path.name: path for path in staging.rglob("*") if path.is_file()}
    installs_binaries = any(
        product.installed and product.path.resolve().name in by_name for product in products
    )
    roles = compiled.roles
    copied: dict[Path, str] = {}
    for product in products:
        real = product.path.resolve()
        if product.installed and real.name in by_name:
            place = by_name[real.name]
        elif installs_binaries and product.kind == "STATIC_LIBRARY":
            continue
        else:
            folder = "bin" if product.kind == "EXECUTABLE" else "lib"
            if (
                place := staging / folder / real.name
            ).exists():  # two folders of the project use one name
                place = (
                    staging
                    / f"{folder}.{files.digest(os.path.relpath(real, tree.path))[:6]}"
                    / real.name
                )
            _copy_with_links(real, place.parent)
            roles |= {str(place.relative_to(staging)): "test"} if installs_binaries else {}
        copied[product.path] = copied[real] = str(place.relative_to(staging))
    for library in (
        path for prefix in prefixes for path in prefix.glob("lib*/*.so*") if not path.is_symlink()
    ):
        if not (staging / "lib" / library.name).exists():
            _copy_with_links(library, staging / "lib")
            roles[f"lib/{library.name}"] = "dependency"
    for path in [path for path in code_objects if path.name not in by_name]:
        # A program looks for one in its own folder.
        beside = [name for built, name in copied.items() if built.parent == path.parent]
        home = staging / os.path.dirname(min(beside, default="bin/"))
        if (home / path.name).exists():
            home /= files.digest(os.path.relpath(path, tree.path))[:6]
        _copy_with_links(path, home)
    ctest_listing.capture(tree, staging, copied)
    vendor_libraries.remove_stubs(tree.job, staging)
    compiled.links = _links(tree, products, copied)


def _copy_installed(tree: Tree, staging: Path) -> None:
    """Copy the install prefix. What is installed outside it goes under `elsewhere`, less the leading folders."""
    prefix = tree.install()
    if prefix.is_dir():
        shutil.copytree(prefix, staging, symlinks=True, dirs_exist_ok=True)
    others = [
        path
        for path in tree.install_root.rglob("*")
        if not path.is_dir() and not files.within(path, prefix)
    ]
    top = os.path.commonpath([path.parent for path in others]) if others else ""
    for path in others:
        place = staging / "elsewhere" / path.relative_to(top)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place, follow_symlinks=False)


def _code_objects(tree: Tree) -> list[Path]:
    """Return the files of device code that the project makes for loading at run time."""
    made = (
        map(Path, sorted(graph.files_generated(tree.path))) if tree.job.backend.device_code else ()
    )
    return [
        path
        for path in made
        if path.suffix != ".o" and path.is_file() and read.is_device_code(path)
    ]


def _links(tree: Tree, products: list[Product], copied: dict[Path, str]) -> list[Link]:
    outputs = [product.output for product in products]
    direct, links = graph.direct_inputs(tree.path, outputs), []
    for product, output in zip(products, outputs, strict=True):
        step = stale_steps.record_of(tree.path, output)
        arguments, read_by_linker = (step.command, step.read) if step else ([], [])
        inputs = [
            path
            for path in dict.fromkeys([*direct.get(output, ()), *read_by_linker])
            if os.path.isfile(path)
        ]
        links.append(
            Link(
                output=str(output),
                kind=_KINDS[product.kind],
                name=copied.get(product.path),
                inputs=inputs,
                arguments=arguments,
            )
        )
    return links
