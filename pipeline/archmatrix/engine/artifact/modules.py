"""Finds the library of each of the matrix's modules, and whether Python can import it."""

from __future__ import annotations

import os
from collections.abc import Callable

from archmatrix.audit import symbols
from archmatrix.audit.faults import some
from archmatrix.engine.artifact.collect import Contents
from archmatrix.matrix.objects import Matrix
from archmatrix.matrix.sections import Module
from archmatrix.model.errors import BuildError
from archmatrix.plan import binaries
from archmatrix.runtime.manifest import NamedModuleEntry


def find(matrix: Matrix, modules: list[Module], contents: Contents) -> list[NamedModuleEntry]:
    """Return the manifest's entries. Raises BuildError for a module that is missing or misnamed."""
    if not modules:
        return []
    offered = {name: symbols.modules_in(path) for name, path in contents.libraries.items()}
    entries = []
    for module in modules:
        path = _library_of(matrix, module, offered)
        importable = module.short_name in offered[path]
        if offered[path] and not importable:
            raise BuildError(
                f"the module {module.name} could not be imported: "
                f"{path} defines PyInit_{offered[path][0]}, not PyInit_{module.short_name}",
                "Give it the same name in the matrix as in its PYBIND11_MODULE or PyInit function.",
            )
        entries.append(NamedModuleEntry(name=module.name, path=path, importable=importable))
    return entries


def _library_of(matrix: Matrix, module: Module, offered: dict[str, list[str]]) -> str:
    """Return the path of a module's library. A project's own CMake may have put it anywhere."""
    usual = f"lib/{binaries.file_stem(matrix, module)}.so"
    if usual in offered:
        return usual
    short_name = module.short_name
    package_folder = "/" + module.package.replace(".", "/")

    def has_the_name(path: str) -> bool:
        stem, _, _ = os.path.basename(path).partition(".")
        return stem in (short_name, f"lib{short_name}")

    clues: list[Callable[[str], bool]] = [
        lambda path: short_name in offered[path],
        lambda path: os.path.dirname(f"/{path}").endswith(package_folder),
        has_the_name,
    ]
    candidates = [path for path in offered if short_name in offered[path] or has_the_name(path)]
    for fits in clues:
        candidates = [path for path in candidates if fits(path)] or candidates
    if not candidates:
        raise BuildError(
            f"the build has no library for the module {module.name}: none is called {short_name} "
            f"or defines PyInit_{short_name}. It has {some(offered) or 'no library'}",
            "Have the project build it, and install it if it installs others. "
            f"If only some backends have it, list those under modules.{module.name}.backends.",
        )
    if len(candidates) > 1:
        raise BuildError(
            f"the module {module.name} could be any of {some(candidates)}",
            "Have the project install it into the folder of its package.",
        )
    return candidates[0]
