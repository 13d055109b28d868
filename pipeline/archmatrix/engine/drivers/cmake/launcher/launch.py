"""Runs one compile or link: `CONFIG LANGUAGE [the project's own launcher...] -- COMPILER ARGUMENT...`."""

from __future__ import annotations

import marshal
import os
import sys
from typing import Any

from archmatrix.engine.drivers.cmake.launcher import caching, child, flags, lookups, output, steps
from archmatrix.engine.drivers.cmake.launcher.child import after
from archmatrix.system.slots import Slots, wait_for_twin


def _additions(dialect: str, command: list[str], tree: str, chain: list[str]) -> list[str]:
    if dialect == "nvcc":
        # Report spills, and keep the temporary files' random names out of the object, which sccache can't allow.
        return [
            "-Xptxas=-v",
            *([] if any(word.endswith("sccache") for word in chain) else ["--objdir-as-tempdir"]),
        ]
    added = (
        [f"-fdebug-prefix-map={os.getcwd()}={tree}"]
        if dialect != "unknown" and "-g" in command
        else []
    )
    if dialect == "hip":  # the default id is a hash of the source's absolute path
        added.append(f"-cuid={after(command, '-o').partition('.dir/')[0]}:{after(command, '-c')}")
    return [*added, "-H"] if dialect in ("hip", "sycl") else added


def _link(
    command: list[str], chain: list[str], config: dict[str, Any], record: str
) -> tuple[int, steps.Step]:
    command = [
        command[0],
        *flags.ensure(flags.without(command[1:], config["not_for_link"]), config["link_flags"]),
    ]
    places = lookups.library_places(command, config["link_folders"])
    absent = list(dict.fromkeys(filter(None, map(lookups.first_missing, places))))
    own = [
        word.rpartition("--dependency-file=")[2] for word in command if "--dependency-file=" in word
    ]
    asking = ["-Xlinker", f"--dependency-file={record}.d"] if config["dialects"] and not own else []
    with Slots(config["slots"], config["jobs"]):
        code, printed = caching.run([*command, *asking], chain, {})
        if code and asking and b"--dependency-file" in printed:  # binutils before 2.35
            code, printed = caching.run(command, chain, {})
    read = output.linker_inputs(own[-1] if own else f"{record}.d")
    if not read:  # this linker can't say
        read = list(filter(os.path.isfile, places))
    read = list(dict.fromkeys([*read, *lookups.files_named(command)]))
    return code, steps.Step(command, output.with_absolute_paths(printed), [], absent, read)


def _compile(
    language: str, command: list[str], chain: list[str], config: dict[str, Any], record: str
) -> tuple[int, steps.Step]:
    dialect = config["dialects"].get(language, "unknown")
    if dialect == "gnu" and after(command, "-x") == "hip":  # in a backend whose own language is C++
        dialect = "hip"
    chain, weight = (
        chain or config["cache"],
        config["weights"].get(after(command, "-c"), config["weight"]),
    )
    command = flags.final(command, config["flags"].get(language, []), config["remove_flags"])
    command = flags.relative(command, config["base"])
    command += _additions(dialect, command, config["tree"], chain)
    env = config["cache_env"] | caching.MODES.get(dialect, {})
    if (
        dialect == "nvcc" and config["threads"] > 1
    ):  # not on the line, which is part of the cache's key
        env["NVCC_PREPEND_FLAGS"] = (
            f"--threads={config['threads']} {os.environ.get('NVCC_PREPEND_FLAGS', '')}"
        )
    if chain:
        wait_for_twin(config["slots"], command)
    with Slots(config["slots"], config["jobs"], weight):
        implicit_folders = config["include_folders"].get(language, [])
        search = lookups.Search(command, after(command, "-c"), config["base"], implicit_folders)
        if chain:
            code, printed = caching.compile_cached(command, chain, env, search, record, config)
        else:
            code, printed = child.run(command, env)
    if dialect == "nvcc":
        printed = output.take_spill_report(printed, after(command, "-o"))
    elif dialect in ("hip", "sycl"):
        printed = output.take_headers(printed, after(command, "-MF"))
    printed = output.with_absolute_paths(printed)
    return code, steps.Step(command, printed, search.found, list(search.absent), list(search.read))


def main(arguments: list[str]) -> int:
    if arguments[0] == "--guard":
        return caching.guard(arguments[1:])
    with open(arguments[0], "rb") as file:
        config = marshal.load(file)
    split = arguments.index("--")
    chain = arguments[2:split]
    language, command = flags.for_hip(arguments[1], arguments[split + 1 :], config["hip"])
    record = steps.place(config["steps"], after(command, "-o"))
    steps.begin(record)
    if arguments[1] == "LINK":
        code, step = _link(command, chain, config, record)
    else:
        code, step = _compile(language, command, chain, config, record)
    if code == 0:
        steps.save(record, step)
    sys.stdout.buffer.write(step.printed)
    return 1 if code else 0
