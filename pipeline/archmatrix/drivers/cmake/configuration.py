"""Everything that CMake and the launcher are told about one project."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from archmatrix.dialects import lines
from archmatrix.drivers.cmake import presets, vendor_libraries
from archmatrix.drivers.cmake.launcher.flags import HipCompiler
from archmatrix.engine.job import Job
from archmatrix.matrix.settings import Settings
from archmatrix.model import placeholders
from archmatrix.model.data import EMPTY
from archmatrix.system import cache
from archmatrix.toolchain import build_tools, compiler_cache

MODULES = Path(__file__).resolve().with_name("modules")
STEPS = "archmatrix/steps"
_FLUSHING_SUBNORMALS = ("-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffp-model=fast")

_WITHOUT_OPTIMISATION = {
    "RELEASE": "-DNDEBUG",
    "MINSIZEREL": "-DNDEBUG",
    "RELWITHDEBINFO": "-g -DNDEBUG",
}


class Project(NamedTuple):
    """The matrix's own project, or one of its dependencies."""

    label: str
    source: Path
    tree: Path
    settings: Settings
    install_prefix: Path
    prefixes: Sequence[Path] = ()
    knows_target: bool = True
    kernel_list: str = ""
    languages: Sequence[str] = ()
    """Set for the supplied project only."""
    weights: Mapping[str, int] = EMPTY
    generated: Mapping[Path, str] = MappingProxyType({})
    """Sources that we write into the tree, by path and text."""

    @property
    def is_supplied(self) -> bool:
        return bool(self.languages)


class Configuration(NamedTuple):
    variables: dict[str, str]
    env: dict[str, str]
    """Set on top of the ambient environment."""
    flags: dict[str, list[str]]
    link_flags: list[str]
    remove_flags: list[str]
    preset_files: tuple[str, ...]


def bracket(text: str) -> str:
    """Return a CMake argument that is taken exactly as it stands."""
    fence = "="
    while f"]{fence}" in text:
        fence += "="
    if text.startswith("\n"):  # CMake drops a newline that follows the opening bracket
        text = f"\n{text}"
    return f"[{fence}[{text}]{fence}]"


def initial_cache(variables: Mapping[str, str]) -> str:
    entries = ((*key.partition(":")[::2], value) for key, value in variables.items())
    return "".join(
        f'set({name} {bracket(value)} CACHE {kind or "STRING"} "" FORCE)\n'
        for name, kind, value in entries
    )


def compose(job: Job, project: Project) -> Configuration:
    settings, recipe = project.settings, job.toolchain.recipe
    preset = presets.read(project.source, settings.preset)
    variables = _variables(job, project, preset)
    ours = {
        name: text for name, text in job.backend.toolchain.env.items() if _applies(project, text)
    }
    env = {**preset.env, **placeholders.fill_map({**ours, **settings.env}, job.values)}
    ambient = job.environment(env)

    flags, build_type = _flags(job, project), variables["CMAKE_BUILD_TYPE"].upper()
    for name, words in flags.items():
        _append(variables, f"CMAKE_{name}_FLAGS", ambient.get(f"{name}FLAGS", ""), words)
        if build_type in _WITHOUT_OPTIMISATION and any(word.startswith("-O") for word in words):
            # The build type's flags come later on the line, and its -O would win.
            variables.setdefault(
                f"CMAKE_{name}_FLAGS_{build_type}", _WITHOUT_OPTIMISATION[build_type]
            )
    link_flags = _filled(
        job, project, (*(recipe.link_flags if recipe else ()), *settings.link_flags)
    )
    link_flags += [*vendor_libraries.link_flags(job), *job.toolchain.glibc_flags.link]
    for kind in ("EXE", "SHARED", "MODULE"):
        _append(variables, f"CMAKE_{kind}_LINKER_FLAGS", ambient.get("LDFLAGS", ""), link_flags)
    remove_flags = _filled(job, project, settings.remove_flags)
    return Configuration(variables, env, flags, link_flags, remove_flags, preset.files)


def _applies(project: Project, text: str) -> bool:
    return project.knows_target or not placeholders.TARGET & set(placeholders.names(text))


def _filled(job: Job, project: Project, texts: Iterable[str]) -> list[str]:
    return placeholders.fill_all((text for text in texts if _applies(project, text)), job.values)


def _variables(job: Job, project: Project, preset: presets.Preset) -> dict[str, str]:
    toolchain, language = job.toolchain, job.backend.language
    variables = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    }
    # The preset overrides those defaults. It can't override the toolchain and the target, which are what the build is.
    variables |= preset.variables
    compilers = {"C": toolchain.host.c, "CXX": toolchain.host.cxx, language: toolchain.compiler}
    compilers |= {"CUDA_HOST": toolchain.host.cxx} if language == "CUDA" else {}
    variables |= {
        f"CMAKE_{name}_COMPILER": path for name, path in compilers.items() if name and path
    }
    for name, text in job.backend.toolchain.variables.items():
        if _applies(project, text):
            variables[name] = placeholders.fill(text, job.values)
    variables |= job.sdk.cmake_variables()
    if project.settings.build_type:
        variables["CMAKE_BUILD_TYPE"] = project.settings.build_type
    for key, text in project.settings.variables.items():
        name = key.partition(":")[
            0
        ]  # one that we set or extend goes without its type, to stay a single entry
        if name != f"CMAKE_{language}_COMPILER":  # that one chose the toolchain
            ours = name in variables or name.startswith("CMAKE_")
            variables[name if ours else key] = placeholders.fill(text, job.values)

    vendor = (
        [toolchain.root] if job.backend.accelerator and toolchain.root not in ("/", "/usr") else []
    )
    search_paths: list[tuple[str, Sequence[object], Sequence[object]]] = [
        ("CMAKE_PREFIX_PATH", project.prefixes, vendor),
        ("CMAKE_MODULE_PATH", [], [MODULES]),
    ]
    if stub_dirs := vendor_libraries.search_dirs(job):
        search_paths.append(("CMAKE_LIBRARY_PATH", [], stub_dirs))
    for name, before, after in search_paths:
        variables[name] = ";".join(
            filter(None, map(str, [*before, variables.get(name, ""), *after]))
        )
    return variables | {
        "CMAKE_MAKE_PROGRAM": build_tools.ninja(),
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    }


def _flags(job: Job, project: Project) -> dict[str, list[str]]:
    spec, language = job.backend.toolchain, job.backend.language
    own, host = (
        _filled(job, project, project.settings.flags),
        _filled(job, project, project.settings.host_flags),
    )
    needed, needed_on_host = (
        _filled(job, project, spec.flags),
        _filled(job, project, spec.host_flags),
    )
    needed += job.toolchain.glibc_flags.compile
    flags = {"C": needed_on_host + host, "CXX": needed_on_host + host}
    if language == "CXX":  # its C files get the same, less options such as -std=c++20
        flags["C"] = needed_on_host + [flag for flag in own if "++" not in flag] + host
    if language in flags:
        flags[language] = needed_on_host + needed + own + host
    elif language:
        flags[language] = needed + own + job.dialect.host_flags(host)
    return flags


def _append(variables: dict[str, str], name: str, default: str, words: list[str]) -> None:
    if words:
        variables[name] = f"{variables.get(name, default)} {shlex.join(words)}".strip()


def hip_compiler(job: Job) -> HipCompiler:
    if job.backend.language != "HIP":
        return None
    return (
        job.toolchain.compiler,
        job.toolchain.host.cxx,
        [f"--offload-arch={target}" for target in job.build.targets],
    )


def for_launcher(
    job: Job, project: Project, config: Configuration, compilers: str, threads: int
) -> dict[str, object]:
    """Return the launcher's settings.

    `compilers` is a hash of their contents: the compiler caches would go by dates, and would miss a wrapper's compiler.
    `threads` is how many of its targets one compile may work on at once.
    """
    dialects = {"C": "gnu", "CXX": "gnu", job.backend.language: job.backend.toolchain.dialect}
    return {
        "dialects": {}
        if job.backend.target_scheme == "plain"
        else dialects,  # an unknown compiler gets no extra flags
        "hip": hip_compiler(job),
        "flags": config.flags,
        "link_flags": config.link_flags,
        "remove_flags": config.remove_flags,
        "not_for_link": _not_for_link(config),
        "steps": str(project.tree / STEPS),
        "base": str(job.checkout),
        "tree": os.path.relpath(project.tree, job.matrix.root),
        "cache": [job.compiler_cache.program] if job.compiler_cache else [],
        "cache_env": {
            "CCACHE_BASEDIR": str(job.checkout),
            "CCACHE_COMPILERCHECK": f"string:{compilers}",
            "SCCACHE_BASEDIRS": str(job.checkout),
            **(job.compiler_cache.env if job.compiler_cache else {}),
        },
        "ccache_prefix": compiler_cache.users_prefix(job.compiler_cache),
        "compilers": compilers,
        "doubts": str(cache.root() / "doubted-objects"),
        "threads": threads,
        "slots": job.slots_folder,
        "jobs": job.budget.jobs,
        "weight": job.weight(),
        "weights": dict(project.weights),
    }


def _not_for_link(config: Configuration) -> list[str]:
    """Return the matrix's compile flags that CMake would repeat on the link line, to the harm of the whole process.

    Others stay there, since flags such as -fopenmp need to.
    """
    words = {lines.unwrapped(word) for words in config.flags.values() for word in words}
    return [
        flag for flag in _FLUSHING_SUBNORMALS if flag in words and flag not in config.link_flags
    ]
