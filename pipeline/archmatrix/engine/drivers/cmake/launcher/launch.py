"""Runs one compile or link: `CONFIG LANGUAGE [the project's own launcher...] -- COMPILER ARGUMENT...`."""

from __future__ import annotations

import marshal
import os
import sys

from archmatrix.engine.drivers.cmake.launcher import flags, lookups, output, steps
from archmatrix.system.slots import Slots, wait_for_twin

TYPE_CHECKING = False  # importing `typing` would double the start-up of every compile
if TYPE_CHECKING:
    from typing import Any

_CACHE_FAULTS = (b"ccache: error", b"sccache: error", b"sccache: encountered fatal error")
_SIGPIPE, _SIGXFSZ = 13, 25  # Python ignores these, and a child would inherit that

# ccache's default mode misses edits to nvcc's host-only code, and its depend mode misses clang's device-only headers.
_CACHE_MODE = {"nvcc": {"CCACHE_DEPEND": "1"}, "hip": {"CCACHE_NODEPEND": "1"}, "sycl": {"CCACHE_NODEPEND": "1"}}


def _after(command: list[str], option: str) -> str:
    return command[command.index(option) + 1] if option in command[:-1] else ""


def _additions(dialect: str, command: list[str], tree: str, chain: list[str]) -> list[str]:
    if dialect == "nvcc":
        # Report spills, and keep the temporary files' random names out of the object, which sccache can't allow.
        return ["-Xptxas=-v", *([] if any(word.endswith("sccache") for word in chain) else ["--objdir-as-tempdir"])]
    added = [f"-fdebug-prefix-map={os.getcwd()}={tree}"] if dialect != "unknown" and "-g" in command else []
    if dialect == "hip":  # the default id is a hash of the source's absolute path
        added.append(f"-cuid={_after(command, '-o').partition('.dir/')[0]}:{_after(command, '-c')}")
    return [*added, "-H"] if dialect in ("hip", "sycl") else added


def _run(command: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    ours, theirs = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, theirs, 1), (os.POSIX_SPAWN_DUP2, theirs, 2)]
    child = os.posix_spawnp(command[0], command, os.environ | env, file_actions=streams, setsigdef=(_SIGPIPE, _SIGXFSZ))
    os.close(theirs)
    with open(ours, "rb") as pipe:
        printed = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        printed += (
            f"error: the compiler was killed by signal {-code}. If memory ran out, raise memory_per_job.\n".encode()
        )
    return code, printed


def _run_cached(command: list[str], chain: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    code, printed = _run([*chain, *command], env)
    faults = [line for line in printed.splitlines() if line.startswith(_CACHE_FAULTS)] if code and chain else []
    if not faults:
        return code, printed
    code, printed = _run(command, env)  # a broken cache must only cost time
    return code, b"warning: compiling without the cache: " + faults[-1] + b"\n" + printed


def _link(command: list[str], chain: list[str], config: dict[str, Any], record: str) -> tuple[int, steps.Step]:
    command = [command[0], *flags.ensure(flags.without(command[1:], config["not_for_link"]), config["link_flags"])]
    absent = lookups.absent_libraries(command)
    own = [word.rpartition("--dependency-file=")[2] for word in command if "--dependency-file=" in word]
    asking = ["-Xlinker", f"--dependency-file={record}.d"] if config["dialects"] and not own else []
    with Slots(config["slots"], config["jobs"]):
        code, printed = _run_cached([*command, *asking], chain, {})
        if code and asking and b"--dependency-file" in printed:  # binutils before 2.35
            code, printed = _run_cached(command, chain, {})
    read = output.linker_inputs(own[-1] if own else f"{record}.d")
    return code, (command, output.with_absolute_paths(printed), read, absent)


def _compile(
    language: str, command: list[str], chain: list[str], config: dict[str, Any], record: str
) -> tuple[int, steps.Step]:
    dialect = config["dialects"].get(language, "unknown")
    if dialect == "gnu" and _after(command, "-x") == "hip":  # in a backend whose own language is C++
        dialect = "hip"
    chain, weight = chain or config["cache"], config["weights"].get(_after(command, "-c"), config["weight"])
    command = flags.final(command, config["flags"].get(language, []), config["remove_flags"])
    command = flags.relative(command, config["base"])
    command += _additions(dialect, command, config["tree"], chain)
    env = config["cache_env"] | _CACHE_MODE.get(dialect, {})
    if dialect == "nvcc" and config["threads"] > 1:  # not on the line, which is part of the cache's key
        env["NVCC_PREPEND_FLAGS"] = f"--threads={config['threads']} {os.environ.get('NVCC_PREPEND_FLAGS', '')}"
    if chain:
        wait_for_twin(config["slots"], command)
    with Slots(config["slots"], config["jobs"], weight):
        (found, absent), key = lookups.of_compile(command, _after(command, "-c"), config["base"], for_cache=bool(chain))
        if chain:  # ccache compares only the headers that it found last time
            with open(f"{record}.key", "wb") as file:
                file.write(key)
            theirs = os.environ.get("CCACHE_EXTRAFILES")
            env["CCACHE_EXTRAFILES"] = os.path.relpath(f"{record}.key") + (f":{theirs}" if theirs else "")
        code, printed = _run_cached(command, chain, env)
    if dialect == "nvcc":
        printed = output.take_spill_report(printed, _after(command, "-o"))
    elif dialect in ("hip", "sycl"):
        printed = output.take_headers(printed, _after(command, "-MF"))
    return code, (command, output.with_absolute_paths(printed), found, absent)


def main(arguments: list[str]) -> int:
    with open(arguments[0], "rb") as file:
        config = marshal.load(file)
    split = arguments.index("--")
    chain = arguments[2:split]
    language, command = flags.for_hip(arguments[1], arguments[split + 1 :], config["hip"])
    record = steps.place(config["steps"], _after(command, "-o"))
    steps.begin(record)
    if arguments[1] == "LINK":
        code, step = _link(command, chain, config, record)
    else:
        code, step = _compile(language, command, chain, config, record)
    if code == 0:
        steps.save(record, step)
    sys.stdout.buffer.write(step[1])
    return 1 if code else 0
