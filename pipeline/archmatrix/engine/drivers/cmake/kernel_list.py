"""The kernels of a build as CMake variables, for modules/Archmatrix.cmake to read."""

from __future__ import annotations

import os
import shlex
import sysconfig
from collections.abc import Iterable

from archmatrix.engine.drivers.cmake import hipify, vendor_libraries
from archmatrix.engine.drivers.cmake.configuration import bracket
from archmatrix.engine.drivers.cmake.launcher.flags import for_host
from archmatrix.engine.job import Job
from archmatrix.matrix.objects import Unit
from archmatrix.model import placeholders

_HOST_LANGUAGES = {".c": "C", ".cc": "CXX", ".cpp": "CXX", ".cxx": "CXX"}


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
    if job.torch:  # torch/extension.h includes Python.h
        folders += [sysconfig.get_path("include"), sysconfig.get_path("platinclude")]
    return list(dict.fromkeys(folders))


def _links(job: Job, unit: Unit) -> list[str]:
    """Return what the unit names under `link`, then the backend's libraries, which it need not name."""
    source, named = job.matrix.source(job.backend), placeholders.fill_all(unit.link, job.values)
    own = [link for link in named if link not in job.toolchain.libraries]
    paths = [str(source / link) if "/" in link and link[0] != "-" else link for link in own]
    torch = ["torch"] if job.torch else []
    if job.torch and "torch_python" in job.torch.libraries:
        torch.append("-Wl,--push-state,--as-needed,-ltorch_python,--pop-state")
    return paths + torch + vendor_libraries.kernel_links(job)


def _extension_macros(job: Job, given: list[str]) -> list[str]:
    """Return the macros that torch's own builder defines, less those that the unit's or the matrix's flags do."""
    wanted = {
        "TORCH_EXTENSION_NAME": job.matrix.extension_name,
        "TORCH_API_INCLUDE_EXTENSION_H": "1",
    }
    said = " ".join([*given, *job.settings.flags, *job.settings.host_flags])
    return [f"{name}={value}" for name, value in wanted.items() if job.torch and name not in said]


def language_of(job: Job, path: str) -> str:
    own = path.endswith(job.backend.suffixes)
    return (
        job.backend.language
        if own
        else _HOST_LANGUAGES.get(os.path.splitext(path)[1], job.backend.language)
    )


def cmake_name(unit: Unit) -> str:
    """Return the unit's name for CMake. Those of programs and support code start with a plus, which no kernel's can."""
    return {"kernel": "", "program": "+", "support": "++"}[unit.kind] + unit.name


def _options(job: Job, unit: Unit) -> list[str]:
    language, dialect = job.backend.language, job.backend.toolchain.dialect
    macros, own, host = (
        placeholders.fill_all(words, job.values)
        for words in (unit.macros, unit.flags, unit.host_flags)
    )
    defines = [f"-D{macro}" for macro in (*macros, *_extension_macros(job, [*macros, *own, *host]))]
    by_language = {"C": defines + host, "CXX": defines + host}
    if language == "CXX":
        by_language["C"] += [flag for flag in own if "++" not in flag]
    # nvcc takes a comma in a macro for the start of another.
    defines = [define.replace(",", "\\,") for define in defines] if dialect == "nvcc" else defines
    by_language[language] = defines + own + for_host(dialect, host)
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
    def assign(name: str, values: Iterable[str]) -> str:
        return f"set(ARCHMATRIX_{name} {' '.join(map(bracket, values))})\n"

    backend = job.backend
    text = assign("PROJECT", [job.matrix.name]) + assign("LANGUAGE", [backend.language])
    text += assign(
        "MODULE", filter(None, [job.torch and job.matrix.section("torch").get("module")])
    )
    text += assign("SYSTEM_INCLUDE_DIRS", _system_include_dirs(job))
    for name, kind in (("KERNELS", "kernel"), ("SUPPORT", "support"), ("PROGRAMS", "program")):
        text += assign(name, (cmake_name(unit) for unit in units if unit.kind == kind))
    in_library: set[object] = set()
    for unit in units:
        name, options = cmake_name(unit), _options(job, unit)
        paths = job.sources_of(unit)
        if (
            unit.kind != "program"
        ):  # a file that two kernels share, compiled the same way, must be linked only once
            how = (tuple(options), unit.include_dirs, unit.targets)
            paths = [path for path in paths if (path, how) not in in_library]
            in_library |= {(path, how) for path in paths}
        paths = [as_compiled(job, path) for path in paths]
        folders = job.include_dirs_of(unit)
        if (
            backend.hipify
        ):  # the originals' folders serve any header whose name only the compiler can work out
            folders = [*(hipify.copy_of(job, folder) for folder in folders), *folders]
        text += (
            assign(f"{name}_NAME", [unit.name])
            + assign(f"{name}_SOURCES", paths)
            + assign(f"{name}_OPTIONS", options)
        )
        text += assign(
            f"{name}_DEVICE_SOURCES",
            (path for path in paths if language_of(job, path) == backend.language),
        )
        text += assign(f"{name}_INCLUDE_DIRS", folders)
        text += assign(f"{name}_LINK", _links(job, unit))
        if unit.targets and unit.targets != job.build.targets:
            text += assign(
                f"{name}_ARCHITECTURES", [backend.scheme.placeholders(unit.targets)["cmake_archs"]]
            )
    return text
