"""Finds the compiler cache, or fetches ccache, so that a compile which builds share runs once."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from archmatrix.matrix.objects import Matrix
from archmatrix.model import switches
from archmatrix.model.errors import MachineError
from archmatrix.plan.builds import Build
from archmatrix.system import cache, console, process
from archmatrix.toolchain import store
from archmatrix.toolchain.parts import Package, Part

PART = Part("ccache", "so that a compile which builds share runs once", conda=("ccache==4.14",))
_PROGRAM = "bin/ccache"


@dataclass(frozen=True)
class CompilerCache:
    program: str
    env: dict[str, str]


def _choice(configured: str) -> str:
    choice = os.environ.get("ARCHMATRIX_COMPILER_CACHE", "").strip() or configured
    if choice.lower() in switches.OFF:
        return "none"
    return "auto" if choice.lower() in switches.ON else choice


def is_worth_fetching(matrix: Matrix, build: Build) -> bool:
    """Return whether the build may share a compile with another, or has slow ones, as torch's are.

    A CPU build shares none but with its own shards, as all its compiles name its level.
    """
    backend = build.backend
    has_siblings = backend.has_fat_binaries and len(matrix.targets[backend.name]) > 1
    shared = has_siblings or build.settings.shards > 1
    return build.settings.compiler_cache == "auto" and (shared or bool(matrix.torch_of(backend)))


def installed(configured: str) -> CompilerCache | None:
    """Return the cache that the settings name, or under `auto` the first that is installed."""
    choice = _choice(configured)
    if choice == "none":
        return None
    names = ["ccache", "sccache"] if choice == "auto" else [choice]
    for name in names:
        program = shutil.which(name)
        if program:
            return CompilerCache(program=program, env={})
    if choice == "auto":
        return None
    raise MachineError(
        f"the compiler cache {choice} is not installed", "Install it, or choose 'auto' or 'none'."
    )


def fetched(
    configured: str, packages: list[Package] | None, *, may_fetch: bool
) -> CompilerCache | None:
    """Return our own ccache, under `auto`."""
    if _choice(configured) != "auto":
        return None
    folder = store.take(PART, packages)
    if not folder and may_fetch:
        folder = _try_to_fetch(packages)
    if not folder:
        return None
    env = {}
    if "CCACHE_DIR" not in os.environ:
        env["CCACHE_DIR"] = str(cache.root() / "ccache")
    return CompilerCache(program=str(folder / _PROGRAM), env=env)


def _try_to_fetch(packages: list[Package] | None) -> Path | None:
    """Fetch ccache. Doing without only costs time, so after a failure it waits for the next day."""
    if store.failed_today(PART.name):
        return None
    try:
        return store.fetch(PART, packages, _PROGRAM)
    except MachineError as error:
        store.note_failure(PART.name)
        reason = str(error).splitlines()[0].rstrip(":")
        console.notice(f"note: building without a compiler cache, as {reason}")
        return None


def users_prefix(found: CompilerCache | None) -> str:
    """Return the program, such as distcc, that the user has told ccache to compile through."""
    if not found or os.path.basename(found.program) != "ccache":
        return os.environ.get("CCACHE_PREFIX", "")
    command = [found.program, "--get-config", "prefix_command"]
    return process.run(command, env=os.environ | found.env).stdout.strip()
