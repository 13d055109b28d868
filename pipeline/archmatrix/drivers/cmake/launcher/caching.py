"""Runs a compile through the compiler cache, without letting it keep an object that its key does not describe.

A cache hashes the sources and then compiles them. If one is saved in between, the new object would be stored under
the old sources' key, and come back when the edit is undone.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
from typing import Any

from archmatrix.dialects.base import value_after
from archmatrix.drivers.cmake.launcher import child, output
from archmatrix.drivers.cmake.launcher.lookups import Search

GUARD = "archmatrix/guard"
"""In the tree, the script through which ccache runs the compiler. It calls `guard`."""

_FAULTS = (b"ccache: error", b"sccache: error", b"sccache: encountered fatal error")
_REFUSAL = b"archmatrix: a source was saved during the compile\n"
_RECORD_VARIABLE = "ARCHMATRIX_STEP"


def run(command: list[str], chain: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    """Run a command through the launchers in `chain`, and again without them where a cache is what failed."""
    code, printed = child.run([*chain, *command], env)
    if not code or not chain:
        return code, printed
    if _REFUSAL in printed:
        return child.run(command, env)
    if faults := [line for line in printed.splitlines() if line.startswith(_FAULTS)]:
        code, printed = child.run(command, env)  # a broken cache must only cost time
        return code, b"warning: compiling without the cache: " + faults[-1] + b"\n" + printed
    return code, printed


def compile_cached(
    command: list[str],
    chain: list[str],
    env: dict[str, str],
    search: Search,
    record: str,
    config: dict[str, Any],
) -> tuple[int, bytes]:
    """Run a compile through a cache. Its key gets the lookups, as a cache compares only the headers it found before."""
    depfile = value_after(command, "-MF")
    with open(f"{record}.watched", "wb") as file:
        marshal.dump(([*search.found, *search.read], list(search.absent), depfile), file)
    key = search.key()
    with open(f"{record}.key", "w") as file:
        file.write(key)
    # sccache compiles in its server, where no guard can stand. There, a source whose object is in doubt gets a new key.
    source = os.path.relpath(value_after(command, "-c"), config["base"])
    doubts = os.path.join(config["doubts"], hashlib.sha256(os.fsencode(source)).hexdigest()[:32])
    doubt_count = os.path.getsize(doubts) if os.path.exists(doubts) else 0

    extra_files = [os.path.relpath(f"{record}.key"), os.environ.get("CCACHE_EXTRAFILES")]
    env = (
        env
        | {
            _RECORD_VARIABLE: record,
            "CCACHE_EXTRAFILES": ":".join(filter(None, extra_files)),
            "CCACHE_PREFIX": f"/proc/self/cwd/{GUARD} {config['ccache_prefix']}",  # the tree's own path may have blanks
            "SCCACHE_C_CUSTOM_CACHE_BUSTER": f"{config['compilers']} {key} {doubt_count}",
        }
    )
    result = run(command, chain, env)
    if any(word.endswith("sccache") for word in chain) and _has_changed(record):
        os.makedirs(config["doubts"], exist_ok=True)
        with open(doubts, "ab") as file:
            file.write(b".")
    return result


def guard(command: list[str]) -> int:
    """Run the compiler for ccache, and fail if an input changed since the step began, so that nothing is stored."""
    code = os.spawnvp(os.P_WAIT, command[0], command)
    if code == 0 and _has_changed(os.environ[_RECORD_VARIABLE]):
        sys.stderr.buffer.write(_REFUSAL)
        return 1
    if code < 0:
        sys.stderr.buffer.write(child.killed(-code))
        return 1
    return code


def _has_changed(record: str) -> bool:
    from archmatrix.system.signatures import Clock  # only a compile that really ran needs it

    with open(f"{record}.watched", "rb") as file:
        found, absent, depfile = marshal.load(file)
    began, clock = os.stat(record).st_ctime_ns, Clock()
    if any(map(os.path.exists, absent)) or not all(map(os.path.exists, found)):
        return True
    return any(
        clock.last_change(path) > began for path in (*found, *output.compiler_inputs(depfile))
    )
