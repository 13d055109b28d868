"""Runs a compile through the compiler cache, which must not keep an object under the wrong key.

A cache hashes the sources and then compiles them. If one is saved in between, the new object would
be stored under the old sources' key, and come back when the edit is undone.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
from typing import TYPE_CHECKING

from archmatrix.dialects.base import value_after
from archmatrix.drivers.cmake.launcher import child, output

if TYPE_CHECKING:
    from archmatrix.drivers.cmake.launcher.include_search import Search
    from archmatrix.drivers.cmake.launcher.precompiled import Plan
    from archmatrix.drivers.cmake.launcher.settings import LauncherSettings

GUARD = "archmatrix/guard"
"""In the tree, the script through which ccache runs the compiler. It calls `guard`."""

_FAULTS = (b"ccache: error", b"sccache: error", b"sccache: encountered fatal error")
_REFUSAL = b"archmatrix: a source was saved during the compile\n"
_RECORD_VARIABLE = "ARCHMATRIX_STEP"


def has_sccache(chain: list[str]) -> bool:
    return any(word.endswith("sccache") for word in chain)


def is_direct(chain: list[str], settings: LauncherSettings) -> bool:
    """Return whether it is we who start the compiler, here or as ccache's guard."""
    names = [os.path.basename(word) for word in chain]
    return not names or (names == ["ccache"] and not settings["ccache_prefix"])


def compile_here(command: list[str], env: dict[str, str], plan: Plan | None) -> tuple[int, bytes]:
    """Run the compiler, with the precompiled header that is planned for it, if any."""
    if not plan:
        return child.run(command, env)
    from archmatrix.drivers.cmake.launcher import precompiled

    return precompiled.run(command, env, precompiled.Plan(*plan))


def run(command: list[str], chain: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    """Run a command through the launchers in `chain`, and again without them if a cache failed."""
    code, printed = child.run(_through(chain, command), env)
    if not code or not chain:
        return code, printed
    if _REFUSAL in printed:
        return child.run(command, env)
    faults = [line for line in printed.splitlines() if line.startswith(_FAULTS)]
    if faults:
        code, printed = child.run(command, env)  # a broken cache must only cost time
        return code, b"warning: compiling without the cache: " + faults[-1] + b"\n" + printed
    return code, printed


def _through(chain: list[str], command: list[str]) -> list[str]:
    """Return a command behind its launchers.

    Older releases of ccache, such as 4.7, move a flag like -DX away from the -Xarch_host before it,
    which then applies to another. --ccache-skip keeps both in their places.
    """
    if not chain or os.path.basename(chain[-1]) != "ccache":
        return [*chain, *command]
    words = list(chain)
    for before, word in zip(["", *command], command, strict=False):
        if before.startswith("-Xarch_") or word.startswith("-Xarch_"):
            words.append("--ccache-skip")
        words.append(word)
    return words


def compile_cached(
    command: list[str],
    chain: list[str],
    env: dict[str, str],
    search: Search,
    plan: Plan | None,
    record: str,
    settings: LauncherSettings,
) -> tuple[int, bytes]:
    """Run a compile through a cache.

    Its key gets the lookups, as a cache compares only the headers that it found before.
    """
    _watch(record, search, value_after(command, "-MF"))
    with open(f"{record}.plan", "wb") as plan_file:
        marshal.dump(tuple(plan or ()), plan_file)
    if plan:
        env = env | {"CCACHE_DEPEND": "1"}  # or it would first preprocess all those headers
    key = search.key()
    key_file = f"{record}.key"
    with open(key_file, "w") as file:
        file.write(key)
    # sccache compiles in its server, where no guard can stand. There, a source whose object is in
    # doubt gets a new key.
    doubts = _doubts_file(command, settings)
    doubt_count = os.path.getsize(doubts) if os.path.exists(doubts) else 0

    extra_files = os.path.relpath(key_file)
    users_files = os.environ.get("CCACHE_EXTRAFILES")
    if users_files:
        extra_files += f":{users_files}"
    env = env | {
        _RECORD_VARIABLE: record,
        "CCACHE_EXTRAFILES": extra_files,
        # The tree's own path may have blanks.
        "CCACHE_PREFIX": f"/proc/self/cwd/{GUARD} {settings['ccache_prefix']}",
        "SCCACHE_C_CUSTOM_CACHE_BUSTER": f"{settings['compilers']} {key} {doubt_count}",
    }
    result = run(command, chain, env)
    if has_sccache(chain) and _has_changed(record):
        os.makedirs(settings["doubts"], exist_ok=True)
        with open(doubts, "ab") as file:
            file.write(b".")
    return result


def _doubts_file(command: list[str], settings: LauncherSettings) -> str:
    """Return the file that grows by a byte each time that this source's object is in doubt."""
    source = os.path.relpath(value_after(command, "-c"), settings["base"])
    name = hashlib.sha256(os.fsencode(source)).hexdigest()[:32]
    return os.path.join(settings["doubts"], name)


def guard(command: list[str]) -> int:
    """Run the compiler for ccache. Fail if an input changed meanwhile, so nothing is stored."""
    record = os.environ[_RECORD_VARIABLE]
    with open(f"{record}.plan", "rb") as file:
        plan = marshal.load(file)
    code, printed = compile_here(command, {}, plan)
    sys.stderr.buffer.write(printed)
    if code == 0 and _has_changed(record):
        sys.stderr.buffer.write(_REFUSAL)
        return 1
    return 1 if code < 0 else code


def _watch(record: str, search: Search, depfile: str) -> None:
    """Write down what `_has_changed` checks, as the guard runs in another process."""
    present = [*search.found, *search.read]
    with open(f"{record}.watched", "wb") as file:
        marshal.dump((present, list(search.absent), depfile), file)


def _has_changed(record: str) -> bool:
    """Return whether an input of the compile came, went or changed since the step began."""
    from archmatrix.system.signatures import Clock  # only a compile that really ran needs it

    with open(f"{record}.watched", "rb") as file:
        present, absent, depfile = marshal.load(file)
    began = os.stat(record).st_ctime_ns
    clock = Clock()
    if any(os.path.exists(path) for path in absent):
        return True
    if not all(os.path.exists(path) for path in present):
        return True
    inputs = [*present, *output.compiler_inputs(depfile)]
    return any(clock.last_change(path) > began for path in inputs)
