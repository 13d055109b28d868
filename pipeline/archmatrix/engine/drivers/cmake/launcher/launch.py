"""Runs one compile or link: `CONFIG LANGUAGE [the project's own launcher...] -- COMPILER ARGUMENT...`."""

from __future__ import annotations

import marshal
import os
import sys

from archmatrix.engine.drivers.cmake.launcher import flags, output, steps
from archmatrix.system.slots import Slots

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


def _link(command: list[str], chain: list[str], depfile: str) -> tuple[int, bytes, list[str]]:
    """Run a link, and also return the files that the linker read. It can list them from binutils 2.35 on."""
    own = [word.rpartition("--dependency-file=")[2] for word in command if "--dependency-file=" in word]
    asking = ["-Xlinker", f"--dependency-file={depfile}"] if depfile and not own else []
    code, printed = _run_cached([*command, *asking], chain, {})
    if code and asking and b"--dependency-file" in printed:
        code, printed = _run_cached(command, chain, {})
    return code, printed, output.linker_inputs(own[-1] if own else depfile)


def main(arguments: list[str]) -> int:
    with open(arguments[0], "rb") as file:
        config = marshal.load(file)
    split = arguments.index("--")
    language, chain, command = arguments[1], arguments[2:split], arguments[split + 1 :]
    is_link = language == "LINK"
    language, command = flags.for_hip(language, command, config["hip"])
    record, read = steps.place(config["steps"], _after(command, "-o")), list[str]()
    os.makedirs(os.path.dirname(record), exist_ok=True)
    if is_link:
        command = [command[0], *flags.ensure(flags.without(command[1:], config["not_for_link"]), config["link_flags"])]
        with Slots(config["slots"], config["jobs"]):
            code, printed, read = _link(command, chain, f"{record}.d" if config["dialects"] else "")
    else:
        dialect = config["dialects"].get(language, "unknown")
        if dialect == "gnu" and _after(command, "-x") == "hip":  # in a backend whose own language is C++
            dialect = "hip"
        chain, weight = chain or config["cache"], config["weights"].get(_after(command, "-c"), config["weight"])
        command = flags.final(command, config["flags"].get(language, []), config["remove_flags"])
        command = flags.relative(command, config["base"])
        command += _additions(dialect, command, config["tree"], chain)
        with Slots(config["slots"], config["jobs"], weight):
            code, printed = _run_cached(command, chain, config["cache_env"] | _CACHE_MODE.get(dialect, {}))
        if dialect == "nvcc":
            printed = output.take_spill_report(printed, _after(command, "-o"))
        elif dialect in ("hip", "sycl"):
            printed = output.take_headers(printed, _after(command, "-MF"))
    printed = output.with_absolute_paths(printed)
    steps.save(record, (command, printed, read))
    sys.stdout.buffer.write(printed)
    return 1 if code else 0
