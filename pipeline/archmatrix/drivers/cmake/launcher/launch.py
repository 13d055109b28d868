"""Runs one compile or link.

The arguments are `SETTINGS LANGUAGE [the project's own launcher...] -- COMPILER ARGUMENT...`.
"""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

from archmatrix.dialects import lines
from archmatrix.dialects.base import Compile, Dialect, value_after
from archmatrix.dialects.known import DIALECTS
from archmatrix.drivers.cmake.launcher import caching, flags, lookups, output, steps
from archmatrix.drivers.cmake.launcher.include_search import Search
from archmatrix.system.slots import Slots, wait_for_twin

if TYPE_CHECKING:
    from archmatrix.drivers.cmake.launcher.precompiled import Plan
    from archmatrix.drivers.cmake.launcher.settings import LauncherSettings

_DEPFILE_OPTION = "--dependency-file="
_HIDE_CXX_LIBRARY = ("-Xlinker", "--exclude-libs=libstdc++.a:libsupc++.a:libc++.a:libc++abi.a")
"""A static C++ library that is exported gets mixed up with the process's own."""


def main(arguments: list[str]) -> int:
    if arguments[0] == "--guard":
        return caching.guard(arguments[1:])
    with open(arguments[0], "rb") as file:
        settings: LauncherSettings = marshal.load(file)
    split = arguments.index("--")
    cmake_language = arguments[1]
    chain = arguments[2:split]
    language, command = flags.for_hip(cmake_language, arguments[split + 1 :], settings["hip"])

    record = steps.place(settings["steps"], value_after(command, "-o"))
    if cmake_language == "LINK":
        steps.begin(record)
        code, step = _link(command, chain, settings, record)
    else:
        last_time = steps.load(record) if settings["may_precompile"] else None
        steps.begin(record)
        code, step = _compile(language, command, chain, settings, record, last_time)
    if code == 0:
        steps.save(record, step)
    sys.stdout.buffer.write(step.printed)
    return 1 if code else 0


def _compile(
    language: str,
    command: list[str],
    chain: list[str],
    settings: LauncherSettings,
    record: str,
    last_time: steps.Step | None,
) -> tuple[int, steps.Step]:
    """Run a compile, and return its exit code and its record."""
    dialect = _dialect_of(language, command, settings)
    chain = chain or settings["cache"]
    weight = settings["weights"].get(value_after(command, "-c"), settings["weight"])
    command = flags.final(command, settings["flags"].get(language, []), settings["remove_flags"])
    command = flags.relative(command, settings["base"])
    if not _chooses_compression(command, dialect):
        command += settings["compression"].get(language, [])
    if settings["twin_of"]:
        command = dialect.for_simulator(command)
    line = Compile(command, tree=settings["tree"], through_sccache=caching.has_sccache(chain))
    command = [*command, *dialect.extra_flags(line)]
    env = {**settings["cache_env"], **dialect.cache_env}
    if settings["threads"] > 1:
        env |= dialect.threads_env(settings["threads"])

    if chain:
        wait_for_twin(settings["slots"], command)
    with ExitStack() as held:
        held.enter_context(Slots(settings["slots"], settings["jobs"], weight))
        implicit_folders = settings["include_folders"].get(language, [])
        search = Search(command, line.source, settings["base"], implicit_folders)
        plan = None
        if language == "CXX" and dialect.precompiles and caching.is_direct(chain, settings):
            plan = _plan_precompiled(command, search, settings, weight, last_time)
        if plan and plan.to_make:
            held.close()  # two compiles that each waited for more would block one another
            held.enter_context(Slots(settings["slots"], settings["jobs"], 2 * weight))
        if chain:
            code, printed = caching.compile_cached(
                command, chain, env, search, plan, record, settings
            )
        else:
            code, printed = caching.compile_here(command, env, plan)
    printed = dialect.take_reports(line, printed)
    return code, steps.Step(
        command=command,
        printed=output.with_absolute_paths(printed),
        found=search.found,
        absent=list(search.absent),
        read=list(search.read),
    )


def _chooses_compression(command: list[str], dialect: Dialect) -> bool:
    words = dialect.with_ambient_flags(command)
    options = " ".join(word for word in words if word.startswith("-"))
    return any(sign in options for sign in dialect.compression_options)


def _plan_precompiled(
    command: list[str],
    search: Search,
    settings: LauncherSettings,
    weight: int,
    last_time: steps.Step | None,
) -> Plan | None:
    if not settings["precompiled"] or not search.is_large:
        return None
    from archmatrix.drivers.cmake.launcher import precompiled  # few compiles come this far

    has_spare_core = settings["may_precompile"] and 2 * weight <= settings["jobs"]
    # Where a flag changes with each edit, as a version's may, the header would never be used.
    has_same_flags = last_time is not None and last_time.command == command
    return precompiled.plan(command, search, settings, may_make=has_spare_core and has_same_flags)


def _dialect_of(language: str, command: list[str], settings: LauncherSettings) -> Dialect:
    name = settings["dialects"].get(language, "unknown")
    if name == "gnu" and value_after(command, "-x") == "hip":
        name = "hip"  # in a backend whose own language is C++
    return DIALECTS[name]


def _link(
    command: list[str], chain: list[str], settings: LauncherSettings, record: str
) -> tuple[int, steps.Step]:
    """Run a link, and return its exit code and its record."""
    arguments = lines.without(command[1:], settings["not_for_link"])
    command = [command[0], *flags.ensure(arguments, settings["link_flags"])]
    if settings["dialects"] and "-shared" in command:
        command += _HIDE_CXX_LIBRARY
    if settings["twin_of"]:
        command = DIALECTS[settings["twin_of"]].for_simulator(command)
    places = lookups.library_places(command, settings["link_folders"])
    missing = [lookups.first_missing(place) for place in places]
    absent = list(dict.fromkeys(path for path in missing if path))

    depfile = f"{record}.d"
    depfile_flags = []
    projects_own = [word for word in command if _DEPFILE_OPTION in word]
    if projects_own:
        _, _, depfile = projects_own[-1].rpartition(_DEPFILE_OPTION)
    elif settings["dialects"]:
        depfile_flags = ["-Xlinker", _DEPFILE_OPTION + depfile]

    with Slots(settings["slots"], settings["jobs"]):
        code, printed = caching.run([*command, *depfile_flags], chain, {})
        if code and depfile_flags and b"--dependency-file" in printed:  # binutils before 2.35
            code, printed = caching.run(command, chain, {})
    read = output.linker_inputs(depfile)
    if not read:  # this linker can't say
        read = [place for place in places if os.path.isfile(place)]
    read += lookups.files_named(command)
    return code, steps.Step(
        command=command,
        printed=output.with_absolute_paths(printed),
        found=[],
        absent=absent,
        read=list(dict.fromkeys(read)),
    )
