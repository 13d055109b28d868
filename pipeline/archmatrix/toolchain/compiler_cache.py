"""Finds the compiler cache, or fetches ccache, through which a compile that several builds share runs once."""

from __future__ import annotations

import os
import shutil
import time
from typing import NamedTuple

from archmatrix.matrix.objects import Matrix
from archmatrix.model import switches
from archmatrix.model.errors import MachineError
from archmatrix.plan.builds import Build
from archmatrix.system import cache, console, process
from archmatrix.toolchain import store
from archmatrix.toolchain.parts import Package, Part

PART = Part("ccache", "so that a compile which builds share runs once", conda=("ccache==4.14",))
_PROGRAM = "bin/ccache"


class CompilerCache(NamedTuple):
    program: str
    env: dict[str, str]


def _choice(configured: str) -> str:
    choice = os.environ.get("ARCHMATRIX_COMPILER_CACHE", "").strip() or configured
    if choice.lower() in switches.OFF:
        return "none"
    return "auto" if choice.lower() in switches.ON else choice


def is_worth_fetching(matrix: Matrix, build: Build) -> bool:
    """Return whether the build may share a compile with another, or has compiles as slow as torch's.

    Those of a CPU build all name its level.
    """
    backend = build.backend
    shared = backend.has_fat_binaries and len(matrix.targets[backend.name]) > 1
    return build.settings.compiler_cache == "auto" and (shared or bool(matrix.torch_of(backend)))


def installed(configured: str) -> CompilerCache | None:
    """Return the cache that the settings name, or under `auto` the first that is installed."""
    choice = _choice(configured)
    names = {"auto": ["ccache", "sccache"], "none": []}.get(choice, [choice])
    program = next(filter(None, map(shutil.which, names)), None)
    if not program and choice not in ("auto", "none"):
        raise MachineError(
            f"the compiler cache {choice} is not installed",
            "Install it, or choose 'auto' or 'none'.",
        )
    return CompilerCache(program, {}) if program else None


def fetched(
    configured: str, packages: list[Package] | None, *, may_fetch: bool
) -> CompilerCache | None:
    """Return our own ccache, under `auto`. One that can't be fetched only costs time, and is tried once a day."""
    if _choice(configured) != "auto":
        return None
    folder, today = store.find(PART, packages), time.strftime("%F")
    if not folder and may_fetch and not cache.recall("failed-fetches", (PART.name, today)):
        try:
            folder = store.fetch(PART, packages, _PROGRAM)
        except MachineError as error:
            cache.remember("failed-fetches", (PART.name, today), {"failed": True})
            console.notice(
                f"note: building without a compiler cache, as {str(error).splitlines()[0].rstrip(':')}"
            )
    own_folder = {} if "CCACHE_DIR" in os.environ else {"CCACHE_DIR": str(cache.root() / "ccache")}
    return CompilerCache(str(folder / _PROGRAM), own_folder) if folder else None


def users_prefix(found: CompilerCache | None) -> str:
    """Return the program, such as distcc, that the user has told ccache to compile through."""
    if not found or os.path.basename(found.program) != "ccache":
        return os.environ.get("CCACHE_PREFIX", "")
    return process.run(
        [found.program, "--get-config", "prefix_command"], env=os.environ | found.env
    ).stdout.strip()
