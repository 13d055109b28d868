"""The kernels of a build as CMake variables, for modules/Archmatrix.cmake to read."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

from archmatrix.drivers.cmake import hipify, vendor_libraries
from archmatrix.drivers.cmake.configuration import bracket
from archmatrix.engine.job import Job
from archmatrix.matrix.units import Binary, Source, Unit
from archmatrix.model import placeholders
from archmatrix.plan import binaries


def as_compiled(job: Job, path: str) -> str:
    """Return the file that the compiler is given for a source, which with `hipify` is its translation."""
    return hipify.copy_of(job, path) if job.backend.hipify else path


def _system_include_dirs(job: Job) -> list[str]:
    folders = placeholders.fill_all(job.backend.toolchain.include_dirs, job.values)
    for found in job.toolchain.libraries.values():
        if found.header and found.include_dir:
            folders.append(found.include_dir)
            if (
                job.backend.hipify and found.link
            ):  # the translator writes <hipblas.h> for <hipblas/hipblas.h>
                folders.append(os.path.dirname(found.header))
    folders += job.sdk.system_include_dirs()
    return list(dict.fromkeys(folders))


def _links(job: Job, unit: Unit) -> list[str]:
    """Return what the unit names under `link`, then the backend's libraries, which it need not name."""
    source, named = job.matrix.source(job.backend), placeholders.fill_all(unit.link, job.values)
    own = [link for link in named if link not in job.toolchain.libraries]
    paths = [str(source / link) if "/" in link and link[0] != "-" else link for link in own]
    return paths + job.sdk.link_items() + vendor_libraries.kernel_links(job)


def _framework_macros(job: Job, given: list[str]) -> list[str]:
    """Return the framework's macros, less those that the unit's or the matrix's flags define."""
    said = " ".join([*given, *job.settings.flags, *job.settings.host_flags])
    return [f"{name}={value}" for name, value in job.sdk.macros().items() if name not in said]


def _cmake_name(unit: Unit) -> str:
    """Return the unit's name for CMake. Those of programs and support code start with a plus, which no kernel's can."""
    return {"kernel": "", "program": "+", "support": "++"}[unit.kind] + unit.name


def _options(job: Job, unit: Unit) -> list[str]:
    language = job.backend.language
    own = placeholders.fill_all(unit.flags, job.values)
    host = placeholders.fill_all(unit.host_flags, job.values)
    macros = placeholders.fill_all(unit.macros, job.values)
    macros += _framework_macros(job, [*macros, *own, *host])
    plain_defines = [f"-D{macro}" for macro in macros]
    by_language = {"C": plain_defines + host, "CXX": plain_defines + host}
    if language == "CXX":
        by_language["C"] += [flag for flag in own if "++" not in flag]
    defines = [job.dialect.define(macro) for macro in macros]
    by_language[language] = defines + own + job.dialect.host_flags(host)
    escapes = {
        ord(">"): "$<ANGLE-R>",
        ord(","): "$<COMMA>",
        ord(";"): "\\$<SEMICOLON>",
        ord("$"): "$<1:$>",
    }
    # SHELL: stops CMake from dropping the second of two equal words, such as -Xarch_host.
    return [
        f"$<$<COMPILE_LANGUAGE:{name}>:SHELL:{shlex.join(words).replace(chr(92), chr(92) * 2).translate(escapes)}>"
        for name, words in by_language.items()
        if words
    ]


def render(job: Job, units: list[Unit]) -> str:
    """Return the CMake script that describes these units and their binaries."""
    variables: dict[str, Iterable[str]] = {
        "LANGUAGE": [job.backend.language],
        "SYSTEM_INCLUDE_DIRS": _system_include_dirs(job),
        "KERNELS": [_cmake_name(unit) for unit in units if unit.kind == "kernel"],
        "SUPPORT": [_cmake_name(unit) for unit in units if unit.kind == "support"],
    }
    planned = binaries.of(job.matrix, job.backend, units)
    variables["BINARIES"] = [_target_name(binary) for binary in planned]
    for binary in planned:
        variables |= _of_binary(job, binary)
    lines = []
    for name, values in variables.items():
        arguments = " ".join(bracket(value) for value in values)
        lines.append(f"set(ARCHMATRIX_{name} {arguments})\n")
    return "".join(lines)


def _target_name(binary: Binary) -> str:
    """Return the name of a binary's CMake target, which must be ASCII and no kernel's."""
    name = re.sub(r"[^\w.+-]", "_", binary.name, flags=re.ASCII)
    return f"archmatrix.+{binary.kind}.{name}"


def _of_binary(job: Job, binary: Binary) -> dict[str, Iterable[str]]:
    """Return the variables of a binary and of its units."""
    target = _target_name(binary)
    variables: dict[str, Iterable[str]] = {
        f"{target}_NAME": [binary.name],
        f"{target}_KIND": [binary.kind],
        f"{target}_UNITS": [_cmake_name(unit) for unit in binary.units],
        f"{target}_USES": [_target_name(other) for other in binary.uses],
    }
    linked: set[object] = set()
    for unit in binary.units:
        options = _options(job, unit)
        # A file that two kernels share, compiled the same way, must be linked only once.
        how = (tuple(options), unit.include_dirs, unit.targets)
        sources = [source for source in job.sources_of(unit) if (source, how) not in linked]
        linked.update((source, how) for source in sources)
        variables |= _of_unit(job, unit, sources, options)
    return variables


def _of_unit(
    job: Job, unit: Unit, sources: list[Source], options: list[str]
) -> dict[str, Iterable[str]]:
    backend = job.backend
    name = _cmake_name(unit)
    for_device = [source for source in sources if source.language == backend.language]
    folders = job.include_dirs_of(unit)
    if backend.hipify:
        # The originals' folders serve any header whose name only the compiler can work out.
        translated = [hipify.copy_of(job, folder) for folder in folders]
        folders = translated + folders
    variables: dict[str, Iterable[str]] = {
        f"{name}_SOURCES": [as_compiled(job, source.path) for source in sources],
        f"{name}_DEVICE_SOURCES": [as_compiled(job, source.path) for source in for_device],
        f"{name}_OPTIONS": options,
        f"{name}_INCLUDE_DIRS": folders,
        f"{name}_LINK": _links(job, unit),
    }
    if unit.targets and unit.targets != job.build.targets:
        architectures = backend.scheme.placeholders(unit.targets)["cmake_archs"]
        variables[f"{name}_ARCHITECTURES"] = [architectures]
    return variables
