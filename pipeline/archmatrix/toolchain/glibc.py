"""Builds against an older glibc than this machine's, for `floors.glibc`.

The host compiler is a fetched GCC with that glibc's headers and libraries. Its C++ library is newer than such machines
have, so the linker is given a stub of just the old symbols, and takes the few others from the static library.
"""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import NamedTuple

from archmatrix.matrix import loader
from archmatrix.model import symbol_versions, versions
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import Recipe, ToolchainSpec
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, files, process
from archmatrix.system.locks import locked
from archmatrix.toolchain import exports

_SYSROOTS = ("2.17", "2.28", "2.34", "2.39")
_RUNTIMES = {"stdc++": ("libstdc++.so.6", "libstdc++.a"), "gcc_s": ("libgcc_s.so.1", "libgcc.a")}
"""Each by its name after `-l`, with its soname and the static library that makes up for what an old one lacks."""
_ONCE_APART = "AS_NEEDED(-lpthread -ldl -lrt)"
"""From 2.34 these are part of libc, so a project that is built on a new system may not link them."""


class Flags(NamedTuple):
    compile: tuple[str, ...] = ()
    """For a compiler that is not that GCC, and doesn't hand its host code to it."""
    link: tuple[str, ...] = ()


def floor(backend: Backend) -> str | None:
    return versions.lowest(backend.floors.get("glibc", "")) if backend.language else None


def with_sysroot(spec: ToolchainSpec, glibc: str) -> ToolchainSpec:
    """Return the spec with only those recipes that bring a glibc, each with the newest that is not above this one."""
    sysroot = max((each for each in _SYSROOTS if versions.meets(glibc, each)), key=versions.key)

    def changed(recipe: Recipe) -> Recipe:
        conda = (
            f"{name.partition('=')[0]}=={sysroot}" if name.startswith("sysroot_") else name
            for name in recipe.conda
        )
        return dataclasses.replace(recipe, conda=tuple(conda))

    recipes = (
        recipe
        for recipe in spec.recipes
        if any(name.startswith("sysroot_") for name in recipe.conda)
    )
    return dataclasses.replace(spec, recipes=tuple(map(changed, recipes)))


def host_gcc(glibc: str) -> ToolchainSpec:
    """Return the spec whose first recipe is the host compiler for an accelerator's toolchain."""
    return with_sysroot(loader.default().backends["cpu"].toolchain, glibc)


def _ask(gcc: str, option: str) -> str:
    return os.path.normpath(process.run([gcc, option]).stdout.strip())


def flags(gcc: str, root: Path, glibc: str, *, for_clang: bool) -> Flags:
    """Return what makes a build with the GCC that was fetched into `root` keep to this glibc's policy."""
    folder = cache.toolkits() / f"{root.name}-old-runtime-{glibc}"
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not (folder / FETCHED_MARKER).exists():
            machine = _ask(gcc, "-dumpmachine").partition("-")[0]
            for name, (soname, static) in _RUNTIMES.items():
                found = exports.read(Path(_ask(gcc, f"-print-file-name={soname}")))
                old = (
                    each
                    for each in found
                    if symbol_versions.is_allowed(each.version, machine, glibc)
                )
                exports.write_stub(folder / f"old-{name}.so", soname, old, gcc)
                archive = _ask(gcc, f"-print-file-name={static}")
                files.write(
                    folder / f"lib{name}.so",
                    f'GROUP("{folder}/old-{name}.so" "{archive}" {_ONCE_APART})\n',
                )
            files.write(folder / FETCHED_MARKER, files.to_json({"parts": [root]}))
    link = (f"-L{folder}", "-Wl,--exclude-libs,libstdc++.a")
    if not for_clang:
        return Flags((), link)
    installation = os.path.dirname(_ask(gcc, "-print-libgcc-file-name"))
    return Flags(
        (f"--sysroot={_ask(gcc, '-print-sysroot')}", f"--gcc-install-dir={installation}"), link
    )
