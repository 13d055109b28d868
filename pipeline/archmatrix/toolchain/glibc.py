"""Builds against an older glibc than this machine's, for `floors.glibc`.

The host compiler is a fetched GCC with that glibc's headers and libraries. Its C++ library is newer
than such machines have, so the linker is given a stub of just the old symbols, and takes the few
others from the static library.
"""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path

from archmatrix.matrix import loader
from archmatrix.model import symbol_versions, versions
from archmatrix.model.spec import Backend
from archmatrix.model.toolchain_spec import ToolchainSpec
from archmatrix.runtime.libraries import FETCHED_MARKER
from archmatrix.system import cache, files, process, usage
from archmatrix.system.locks import locked
from archmatrix.toolchain import exports

_SYSROOTS = ("2.17", "2.28", "2.34", "2.39")
_FOR_ANOTHER_MACHINE = "2.28"
_NOW_IN_LIBC = "AS_NEEDED(-lpthread -ldl -lrt)"
"""From 2.34 these are part of libc, so a project from a new system may not link them."""


@dataclass(frozen=True, kw_only=True)
class _Runtime:
    """One of GCC's own libraries."""

    name: str
    """As after `-l`."""
    soname: str
    archive: str
    """The static library that makes up for what an old one lacks."""


_RUNTIMES = (
    _Runtime(name="stdc++", soname="libstdc++.so.6", archive="libstdc++.a"),
    _Runtime(name="gcc_s", soname="libgcc_s.so.1", archive="libgcc.a"),
)


@dataclass(frozen=True)
class Flags:
    compile: tuple[str, ...] = ()
    """For a compiler that is not that GCC, and doesn't hand its host code to it."""
    link: tuple[str, ...] = ()


def floor(backend: Backend) -> str | None:
    """Return the glibc to build against, or None for this machine's own."""
    if not backend.language:
        return None
    given = versions.lowest(backend.floors.get("glibc", ""))
    if not given and backend.is_for_another_machine:
        return _FOR_ANOTHER_MACHINE
    return given


def with_sysroot(spec: ToolchainSpec, glibc: str) -> ToolchainSpec:
    """Return the spec with only those recipes that bring a glibc.

    Each brings the newest that is not above this one.
    """
    old_enough = [sysroot for sysroot in _SYSROOTS if versions.meets(glibc, sysroot)]
    sysroot = max(old_enough, key=versions.key)
    recipes = []
    for recipe in spec.recipes:
        if any(package.startswith("sysroot_") for package in recipe.conda):
            conda = tuple(_pin_sysroot(package, sysroot) for package in recipe.conda)
            recipes.append(dataclasses.replace(recipe, conda=conda))
    return dataclasses.replace(spec, recipes=tuple(recipes))


def _pin_sysroot(package: str, version: str) -> str:
    if not package.startswith("sysroot_"):
        return package
    name = package.partition("=")[0]
    return f"{name}=={version}"


def host_gcc(glibc: str, machine: str) -> ToolchainSpec:
    """Return the spec whose first recipe is the host compiler for an accelerator's toolchain."""
    cpu = loader.default().backends["cpu"]
    if machine:
        cpu = cpu.specialised([cpu.scheme.known(machine) or machine])
    return with_sysroot(cpu.toolchain, glibc)


def _ask(gcc: str, option: str) -> str:
    return os.path.normpath(process.run([gcc, option]).stdout.strip())


def flags(gcc: str, root: Path, glibc: str, *, for_clang: bool) -> Flags:
    """Return the flags with which the GCC that was fetched into `root` keeps to this glibc."""
    folder = cache.toolkits() / f"{root.name}-old-runtime-{glibc}"
    usage.hold(folder)
    with locked(folder.with_name(f"{folder.name}.lock")):
        if not (folder / FETCHED_MARKER).exists():
            for runtime in _RUNTIMES:
                _write_old_runtime(runtime, folder, gcc, glibc)
            files.write(folder / FETCHED_MARKER, files.to_json({"parts": [root]}))
    # The launcher hides that archive too, but does not see the links in a project's scripts.
    link = (f"-L{folder}", "-Wl,--exclude-libs,libstdc++.a")
    if not for_clang:
        return Flags(link=link)
    installation = os.path.dirname(_ask(gcc, "-print-libgcc-file-name"))
    sysroot = _ask(gcc, "-print-sysroot")
    return Flags(compile=(f"--sysroot={sysroot}", f"--gcc-install-dir={installation}"), link=link)


def _write_old_runtime(runtime: _Runtime, folder: Path, gcc: str, glibc: str) -> None:
    """Write a stub with the symbols that this glibc's policy allows, and a script that links it."""
    machine = _ask(gcc, "-dumpmachine").partition("-")[0]
    library = Path(_ask(gcc, f"-print-file-name={runtime.soname}"))
    allowed = []
    for export in exports.read(library):
        if symbol_versions.is_allowed(export.version, machine, glibc):
            allowed.append(export)
    stub = folder / f"old-{runtime.name}.so"
    exports.write_stub(stub, runtime.soname, allowed, gcc)
    archive = _ask(gcc, f"-print-file-name={runtime.archive}")
    script = f'GROUP("{stub}" "{archive}" {_NOW_IN_LIBC})\n'
    files.write(folder / f"lib{runtime.name}.so", script)
