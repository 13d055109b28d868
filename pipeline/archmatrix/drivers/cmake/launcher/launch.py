"""Runs one compile or link: `CONFIG LANGUAGE [the project's own launcher...] -- COMPILER ARGUMENT...`."""

from __future__ import annotations

import marshal
import os
import sys
from typing import Any

from archmatrix.dialects import lines
from archmatrix.dialects.base import Compile, Dialect, value_after
from archmatrix.dialects.known import DIALECTS
from archmatrix.drivers.cmake.launcher import caching, child, flags, lookups, output, steps
from archmatrix.system.slots import Slots, wait_for_twin


def _link(
    command: list[str], chain: list[str], config: dict[str, Any], record: str
) -> tuple[int, steps.Step]:
    command = [
        command[0],
        *flags.ensure(lines.without(command[1:], config["not_for_link"]), config["link_flags"]),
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


def _dialect_of(language: str, command: list[str], config: dict[str, Any]) -> Dialect:
    name = config["dialects"].get(language, "unknown")
    if name == "gnu" and value_after(command, "-x") == "hip":
        name = "hip"  # in a backend whose own language is C++
    return DIALECTS[name]


def _compile(
    language: str, command: list[str], chain: list[str], config: dict[str, Any], record: str
) -> tuple[int, steps.Step]:
    dialect = _dialect_of(language, command, config)
    chain = chain or config["cache"]
    weight = config["weights"].get(value_after(command, "-c"), config["weight"])
    command = flags.final(command, config["flags"].get(language, []), config["remove_flags"])
    command = flags.relative(command, config["base"])
    through_sccache = any(word.endswith("sccache") for word in chain)
    step = Compile(command, tree=config["tree"], through_sccache=through_sccache)
    command = [*command, *dialect.extra_flags(step)]
    env = {**config["cache_env"], **dialect.cache_env}
    if config["threads"] > 1:
        env |= dialect.threads_env(config["threads"])

    if chain:
        wait_for_twin(config["slots"], command)
    with Slots(config["slots"], config["jobs"], weight):
        implicit_folders = config["include_folders"].get(language, [])
        search = lookups.Search(command, step.source, config["base"], implicit_folders)
        if chain:
            code, printed = caching.compile_cached(command, chain, env, search, record, config)
        else:
            code, printed = child.run(command, env)
    printed = output.with_absolute_paths(dialect.take_reports(step, printed))
    return code, steps.Step(command, printed, search.found, list(search.absent), list(search.read))


def main(arguments: list[str]) -> int:
    if arguments[0] == "--guard":
        return caching.guard(arguments[1:])
    with open(arguments[0], "rb") as file:
        config = marshal.load(file)
    split = arguments.index("--")
    chain = arguments[2:split]
    language, command = flags.for_hip(arguments[1], arguments[split + 1 :], config["hip"])
    record = steps.place(config["steps"], value_after(command, "-o"))
    steps.begin(record)
    if arguments[1] == "LINK":
        code, step = _link(command, chain, config, record)
    else:
        code, step = _compile(language, command, chain, config, record)
    if code == 0:
        steps.save(record, step)
    sys.stdout.buffer.write(step.printed)
    return 1 if code else 0
