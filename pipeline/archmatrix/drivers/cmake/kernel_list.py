"""The kernels of a build as CMake variables, for modules/Archmatrix.cmake to read."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from archmatrix.drivers.cmake import hipify, vendor_libraries
from archmatrix.drivers.cmake.configuration import bracket, flags_for_c
from archmatrix.engine.job import Job
from archmatrix.frameworks.base import Sdk
from archmatrix.matrix.units import Source, Unit
from archmatrix.model import placeholders
from archmatrix.model.errors import BuildError
from archmatrix.model.load_rules import Words
from archmatrix.plan import binaries
from archmatrix.plan.binaries import Binary
from archmatrix.plan.selection import Selection
from archmatrix.system import files
from archmatrix.toolchain import pythons

_PYTHON_HEADERS = "archmatrix/python"
_PREFIXES = {"kernel": "", "program": "+", "support": "++", "module": "+++"}
"""For the CMake names of units. No kernel's own name can start with a plus."""
_GENERATOR_ESCAPES = str.maketrans(
    {"\\": "\\\\", ">": "$<ANGLE-R>", ",": "$<COMMA>", ";": "\\$<SEMICOLON>", "$": "$<1:$>"}
)


def as_compiled(job: Job, path: str) -> str:
    """Return the file that the compiler is given for a source: with `hipify`, its translation."""
    return hipify.copy_of(job, path) if job.backend.hipify else path


def _system_include_dirs(job: Job) -> list[str]:
    named = [*job.backend.toolchain.include_dirs, *job.sdk.include_dirs]
    folders = placeholders.fill_all(named, job.values)
    for found in job.toolchain.libraries.values():
        if found.header and found.include_dir:
            folders.append(found.include_dir)
            if job.backend.hipify and found.link:
                # The translator writes <hipblas.h> for <hipblas/hipblas.h>.
                folders.append(os.path.dirname(found.header))
    if job.build.python:
        folders.append(str(job.tree / _PYTHON_HEADERS))
    elif job.calls_python:
        folders += job.python.include_dirs
    return list(dict.fromkeys(folders))


def python_headers(job: Job) -> dict[Path, str]:
    """Return the copies of its Python's headers that a build for one of several Pythons reads.

    With those at one place in every tree, the builds' commands are the same, and the compiler
    cache shares each compile that reads none of them. A link would not do: compilers may resolve
    it, and the cache would then watch another Python's files.
    """
    if not job.build.python:
        return {}
    originals = pythons.headers(job.python)
    folder = job.tree / _PYTHON_HEADERS
    return {folder / name: files.read_text(path) for name, path in originals.items()}


def _sdk_of(job: Job, binary: Binary) -> Sdk:
    return job.sdk.for_module(binary.name) if binary.kind == "module" else job.sdk


def _links(job: Job, binary: Binary, unit: Unit) -> list[str]:
    """Return what the unit names under `link`, then the backend's libraries, named or not."""
    source_folder = job.matrix.source(job.backend)
    items = []
    for link in placeholders.fill_all(unit.link, job.values):
        if link in job.toolchain.libraries:
            continue
        is_path = "/" in link and not link.startswith("-")
        items.append(str(source_folder / link) if is_path else link)
    items += _sdk_of(job, binary).link_items(is_module=binary.kind == "module")
    return items + vendor_libraries.kernel_links(job)


def _framework_macros(job: Job, binary: Binary, unit: Unit, given: list[str]) -> list[str]:
    """Return the framework's macros, less those that the unit's or the matrix's flags define."""
    said = " ".join([*given, *job.settings.flags, *job.settings.host_flags])
    module = binary.name.rpartition(".")[2] if binary.kind == "module" else None
    macros = _sdk_of(job, binary).macros(module, job.paths_of(unit))
    return [f"{name}={value}" for name, value in macros.items() if name not in said]


def _cmake_name(unit: Unit) -> str:
    return _PREFIXES[unit.kind] + unit.name


def _flags(job: Job, binary: Binary, unit: Unit) -> dict[str, list[str]]:
    """Return a unit's own compile flags, by language."""
    language = job.backend.language
    own = job.sdk.respelt(placeholders.fill_all(unit.flags, job.values))
    host = placeholders.fill_all(unit.host_flags, job.values)
    macros = placeholders.fill_all((*binary.macros, *unit.macros), job.values)
    macros += _framework_macros(job, binary, unit, [*macros, *own, *host])
    plain_defines = [f"-D{macro}" for macro in macros]
    flags = {"C": plain_defines + host, "CXX": plain_defines + host}
    if language == "CXX":
        flags["C"] += flags_for_c(own)
    defines = [job.dialect.define(macro) for macro in macros]
    flags[language] = defines + own + job.dialect.host_flags(host)
    return flags


def _options(job: Job, binary: Binary, unit: Unit) -> list[str]:
    """Return a unit's flags as a generator expression for each language."""
    options = []
    for language, words in _flags(job, binary, unit).items():
        if words:
            line = shlex.join(words).translate(_GENERATOR_ESCAPES)
            # SHELL: stops CMake from dropping the second of two equal words, such as -Xarch_host.
            options.append(f"$<$<COMPILE_LANGUAGE:{language}>:SHELL:{line}>")
    return options


def render(job: Job, selection: Selection) -> str:
    """Return the CMake script that describes a build's units and their binaries."""
    units = selection.units
    variables: dict[str, Iterable[str]] = {
        "LANGUAGE": [job.backend.language],
        "SYSTEM_INCLUDE_DIRS": _system_include_dirs(job),
        "KERNELS": [_cmake_name(unit) for unit in units if unit.kind == "kernel"],
        "MODULES": [module.name for module in selection.modules],
        "SUPPORT": [_cmake_name(unit) for unit in units if unit.kind == "support"],
    }
    optional = vendor_libraries.optional(job)
    variables["OPTIONAL_LIBRARIES"] = optional
    variables |= {f"OPTIONAL_{name}": macros for name, macros in optional.items()}
    planned = binaries.of(job.matrix, selection)
    variables["BINARIES"] = [_target_name(binary) for binary in planned]
    times_used: Counter[str] = Counter()
    for binary in planned:
        names = [_next_name(unit, times_used) for unit in binary.units]
        variables |= _of_binary(job, binary, names)
    lines = []
    for name, values in variables.items():
        arguments = " ".join(bracket(value) for value in values)
        lines.append(f"set(ARCHMATRIX_{name} {arguments})\n")
    return "".join(lines)


def _next_name(unit: Unit, times_used: Counter[str]) -> str:
    """Return the CMake name of a unit's next use. It is compiled anew for each binary."""
    name = _cmake_name(unit)
    times_used[name] += 1
    return name if times_used[name] == 1 else f"++++{times_used[name]}.{name}"


def _target_name(binary: Binary) -> str:
    """Return the name of a binary's CMake target, which must be ASCII and no kernel's."""
    name = re.sub(r"[^\w.+-]", "_", binary.name, flags=re.ASCII)
    return f"archmatrix.+{binary.kind}.{name}"


def _of_binary(job: Job, binary: Binary, names: list[str]) -> dict[str, Iterable[str]]:
    """Return the variables of a binary and of its units, which go by these names."""
    target = _target_name(binary)
    variables: dict[str, Iterable[str]] = {
        f"{target}_NAME": [binary.file_stem],
        f"{target}_KIND": [binary.kind],
        f"{target}_UNITS": names,
        f"{target}_USES": [_target_name(other) for other in binary.uses],
    }
    properties = []
    for key, value in _sdk_of(job, binary).cmake_properties().items():
        properties += [key, value]
    variables[f"{target}_PROPERTIES"] = properties
    link_archs = _archs_of_device_link(job, binary)
    if link_archs:
        variables[f"{target}_ARCHITECTURES"] = [_cmake_archs(job, link_archs)]
    linked: set[object] = set()
    for name, unit in zip(names, binary.units, strict=True):
        options = _options(job, binary, unit)
        # A file that two kernels share, compiled the same way, must be linked only once.
        how = (tuple(options), unit.include_dirs, unit.compiled_for)
        sources = [source for source in job.sources_of(unit) if (source, how) not in linked]
        linked.update((source, how) for source in sources)
        variables |= _of_unit(job, unit, name, sources, options)
        variables[f"{name}_PROPERTIES"] = properties
        variables[f"{name}_LINK"] = _links(job, binary, unit)
    return variables


def _of_unit(
    job: Job, unit: Unit, name: str, sources: list[Source], options: list[str]
) -> dict[str, Iterable[str]]:
    backend = job.backend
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
    }
    if _needs_device_link(job, unit):
        variables[f"{name}_NEEDS_DEVICE_LINK"] = ["ON"]
    if unit.compiled_for != job.build.targets:
        variables[f"{name}_ARCHITECTURES"] = [_cmake_archs(job, unit.compiled_for)]
    return variables


def _cmake_archs(job: Job, targets: Words) -> str:
    return job.backend.scheme.placeholders(targets)["cmake_archs"]


def _needs_device_link(job: Job, unit: Unit) -> bool:
    return job.dialect.needs_device_link([*job.settings.flags, *unit.flags])


def _archs_of_device_link(job: Job, binary: Binary) -> Words | None:
    """Return the targets of a binary's device link, where its kernels' `archs` decide them."""
    relocatable = []
    for unit in binary.units:
        languages = {source.language for source in job.sources_of(unit)}
        if _needs_device_link(job, unit) and job.backend.language in languages:
            relocatable.append(unit)
    if not any(unit.archs for unit in relocatable):
        return None
    first, *others = relocatable
    for other in others:
        if set(other.compiled_for) != set(first.compiled_for):
            raise BuildError(
                f"{binary.name} has one device link, and its relocatable code is for different "
                f"targets: {first.name} for {', '.join(first.compiled_for)}, "
                f"and {other.name} for {', '.join(other.compiled_for)}",
                "Give them the same 'archs', or put them into different modules.",
            )
    return first.compiled_for
