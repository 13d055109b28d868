"""Copies what a CMake tree built and installs into an artifact."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from archmatrix.audit import read
from archmatrix.drivers.cmake import ctest_listing, graph, stale_steps, vendor_libraries
from archmatrix.drivers.cmake.file_api import Product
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


def copy_to(staging: Path, tree: Tree, prefixes: Sequence[Path], compiled: Compiled) -> None:
    """Copy what the project installs and its other binaries, and describe them in `compiled`."""
    products = [product for product in tree.model.products if product.path.exists()]
    code_objects = _code_objects(tree)
    if not products and not code_objects:
        raise _nothing_built_error(tree)
    _copy_installed(tree, staging)
    compiled.installed = {str(path.relative_to(staging)) for path in staging.rglob("*")}
    installed = {path.name: path for path in staging.rglob("*") if path.is_file()}

    copied = _copy_products(tree, staging, products, installed, compiled)
    _copy_dependencies(prefixes, staging, compiled)
    for path in code_objects:
        if path.name not in installed:
            _copy_code_object(tree, staging, path, copied)
    ctest_listing.capture(tree, staging, copied)
    vendor_libraries.remove_stubs(tree.job, staging)
    compiled.links = _links(tree, products, copied)


def _code_objects(tree: Tree) -> list[Path]:
    """Return the files of device code that the project makes for loading at run time."""
    if not tree.job.backend.device_code:
        return []
    found = []
    for name in sorted(graph.files_generated(tree.path)):
        path = Path(name)
        if path.suffix != ".o" and path.is_file() and read.is_device_code(path):
            found.append(path)
    return found


def _nothing_built_error(tree: Tree) -> BuildError:
    output = tree.configure_output()
    message = "the project built no library and no executable"
    warnings = diagnostics.cmake_warnings(output)
    if warnings:
        message += f". CMake said:\n{warnings}"
    remedy = f"Check the variables that turn its targets on.\n  {tree.job.remedy(output)}"
    return BuildError(message, remedy)


def _copy_installed(tree: Tree, staging: Path) -> None:
    """Copy the install prefix.

    What is installed outside it goes under `elsewhere`, less the leading folders.
    """
    prefix = tree.install()
    if prefix.is_dir():
        shutil.copytree(prefix, staging, symlinks=True, dirs_exist_ok=True)
    everything = tree.install_root.rglob("*")
    others = [path for path in everything if not path.is_dir() and not files.within(path, prefix)]
    if not others:
        return
    top = os.path.commonpath([path.parent for path in others])
    for path in others:
        place = staging / "elsewhere" / path.relative_to(top)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place, follow_symlinks=False)


def _copy_products(
    tree: Tree,
    staging: Path,
    products: list[Product],
    installed: dict[str, Path],
    compiled: Compiled,
) -> dict[Path, str]:
    """Copy the binaries that are not among the `installed` files, which go by name.

    Return each binary's name in the artifact, by its path in the tree. Where the project installs
    some binaries, the rest count as its tests.
    """

    def is_installed(product: Product) -> bool:
        return product.installed and product.path.resolve().name in installed

    installs_binaries = any(is_installed(product) for product in products)
    copied = {}
    for product in products:
        real = product.path.resolve()
        if is_installed(product):
            name = str(installed[real.name].relative_to(staging))
        elif installs_binaries and product.kind == "STATIC_LIBRARY":
            continue
        else:
            folder = "bin" if product.kind == "EXECUTABLE" else "lib"
            if (staging / folder / real.name).exists():  # two folders of the project use one name
                folder += f".{_short_hash(tree, real)}"
            _copy_with_links(real, staging / folder)
            name = f"{folder}/{real.name}"
            if installs_binaries:
                compiled.roles[name] = "test"
        copied[product.path] = name
        copied[real] = name
    return copied


def _copy_dependencies(prefixes: Sequence[Path], staging: Path, compiled: Compiled) -> None:
    for prefix in prefixes:
        for library in prefix.glob("lib*/*.so*"):
            if not library.is_symlink() and not (staging / "lib" / library.name).exists():
                _copy_with_links(library, staging / "lib")
                compiled.roles[f"lib/{library.name}"] = "dependency"


def _copy_code_object(tree: Tree, staging: Path, path: Path, copied: dict[Path, str]) -> None:
    """Copy a file of device code to the binary that was built beside it, which looks there."""
    neighbours = [name for built, name in copied.items() if built.parent == path.parent]
    folder = staging / "bin"
    if neighbours:
        folder = staging / os.path.dirname(min(neighbours))
    if (folder / path.name).exists():
        folder /= _short_hash(tree, path)
    _copy_with_links(path, folder)


def _short_hash(tree: Tree, path: Path) -> str:
    """Return a tag that tells a file from others of its name in the tree."""
    return files.digest(os.path.relpath(path, tree.path))[:6]


def _copy_with_links(path: Path, folder: Path) -> None:
    """Copy a binary, with the links to a versioned library, since other binaries name those."""
    real = path.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(real, folder / real.name)
    for link in real.parent.iterdir():
        if link.is_symlink() and link.resolve() == real and not os.path.lexists(folder / link.name):
            (folder / link.name).symlink_to(real.name)


def _links(tree: Tree, products: list[Product], copied: dict[Path, str]) -> list[Link]:
    outputs = [product.output for product in products]
    direct_inputs = graph.direct_inputs(tree.path, outputs)
    links = []
    for product, output in zip(products, outputs, strict=True):
        inputs = list(direct_inputs.get(output, ()))
        arguments = []
        step = stale_steps.record_of(tree.path, output)
        if step:
            inputs += step.read
            arguments = step.command
        link = Link(
            output=str(output),
            kind=_KINDS[product.kind],
            name=copied.get(product.path),
            inputs=[path for path in dict.fromkeys(inputs) if os.path.isfile(path)],
            arguments=arguments,
        )
        links.append(link)
    return links
