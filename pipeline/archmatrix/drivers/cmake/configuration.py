"""Everything that CMake and the launcher are told about one project."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.dialects import lines
from archmatrix.drivers.cmake import file_api, presets, vendor_libraries
from archmatrix.drivers.cmake.launcher.settings import HipCompiler, LauncherSettings
from archmatrix.engine.job import Job
from archmatrix.engine.layout import TWIN_AREA
from archmatrix.matrix.settings import Settings
from archmatrix.model import placeholders, switches, versions
from archmatrix.system import cache
from archmatrix.toolchain import build_tools, compiler_cache

MODULES = Path(__file__).resolve().with_name("modules")
STEPS = "archmatrix/steps"
_PYTHON_VARIABLES = ("Python_EXECUTABLE", "Python3_EXECUTABLE", "PYTHON_EXECUTABLE")
_FLUSHING_SUBNORMALS = ("-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffp-model=fast")

_WITHOUT_OPTIMISATION = {
    "RELEASE": "-DNDEBUG",
    "MINSIZEREL": "-DNDEBUG",
    "RELWITHDEBINFO": "-g -DNDEBUG",
}
_WITH_ASSERTS = {"RELEASE": "-O3", "MINSIZEREL": "-O1", "RELWITHDEBINFO": "-O2 -g"}


@dataclass(frozen=True, kw_only=True)
class Project:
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
    weights: Mapping[str, int] = field(default_factory=dict)
    generated: Mapping[Path, str] = field(default_factory=dict)
    """Sources that we write into the tree, by path and text."""

    @property
    def is_supplied(self) -> bool:
        return bool(self.languages)


@dataclass(frozen=True, kw_only=True)
class Configuration:
    variables: dict[str, str]
    env: dict[str, str]
    """Set on top of the ambient environment."""
    flags: dict[str, list[str]]
    link_flags: list[str]
    remove_flags: list[str]
    compression: list[str]
    preset_files: tuple[str, ...]


def bracket(text: str) -> str:
    """Return a CMake argument that is taken exactly as it stands."""
    fence = "="
    while f"]{fence}" in text:
        fence += "="
    if text.startswith("\n"):  # CMake drops a newline that follows the opening bracket
        text = f"\n{text}"
    return f"[{fence}[{text}]{fence}]"


def cmake_list(*items: str | Path) -> str:
    """Return a CMake list of the items that are not empty."""
    return ";".join(str(item) for item in items if item)


def initial_cache(variables: Mapping[str, str]) -> str:
    """Return a script for `cmake -C`. A key is `NAME` or `NAME:TYPE`."""
    script = ""
    for key, value in variables.items():
        name, _, kind = key.partition(":")
        kind = kind or "STRING"
        script += f'set({name} {bracket(value)} CACHE {kind} "" FORCE)\n'
    return script


def compose(job: Job, project: Project) -> Configuration:
    """Combine the toolchain, the target, the preset and the matrix's settings."""
    preset = presets.read(project.source, project.settings.preset)
    variables = _variables(job, project, preset)
    env = _env(job, project, preset)
    ambient = job.environment(env)

    flags = _flags(job, project)
    build_type = variables["CMAKE_BUILD_TYPE"].upper()
    for language, words in flags.items():
        name = f"CMAKE_{language}_FLAGS"
        _append(variables, name, ambient.get(f"{language}FLAGS", ""), words)
        is_device = language not in ("C", "CXX")
        keeps_asserts = is_device and project.is_supplied and job.sdk.keeps_device_asserts
        of_build_type = _build_type_flags(build_type, words, keeps_asserts=keeps_asserts)
        if of_build_type is not None:
            variables.setdefault(f"{name}_{build_type}", of_build_type)
    link_flags = _link_flags(job, project)
    for kind in ("EXE", "SHARED", "MODULE"):
        _append(variables, f"CMAKE_{kind}_LINKER_FLAGS", ambient.get("LDFLAGS", ""), link_flags)
    return Configuration(
        variables=variables,
        env=env,
        flags=flags,
        link_flags=link_flags,
        remove_flags=_filled(job, project, project.settings.remove_flags),
        compression=_compression(job),
        preset_files=preset.files,
    )


def _build_type_flags(build_type: str, flags: list[str], *, keeps_asserts: bool) -> str | None:
    """Return what the build type should add to a language's flags, or None for CMake's choice."""
    if build_type not in _WITHOUT_OPTIMISATION:
        return None
    if not any(flag.startswith("-O") for flag in flags):
        return _WITH_ASSERTS[build_type] if keeps_asserts else None
    # The build type's flags come later on the line, and its -O would win.
    rest = _WITHOUT_OPTIMISATION[build_type]
    return rest.replace("-DNDEBUG", "") if keeps_asserts else rest


def _applies(project: Project, text: str) -> bool:
    """Return whether a setting is for this project: one that all targets share can't name any."""
    return project.knows_target or not placeholders.TARGET & set(placeholders.names(text))


def _applicable(project: Project, texts: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in texts.items() if _applies(project, text)}


def _filled(job: Job, project: Project, texts: Iterable[str]) -> list[str]:
    return [placeholders.fill(text, job.values) for text in texts if _applies(project, text)]


def _env(job: Job, project: Project, preset: presets.Preset) -> dict[str, str]:
    ours = {**_applicable(project, job.backend.toolchain.env), **project.settings.env}
    env = {**preset.env, **placeholders.fill_map(ours, job.values)}
    if project.is_supplied:  # it runs no Python
        return env
    return env | python_env(job, env)


def python_env(job: Job, env: Mapping[str, str]) -> dict[str, str]:
    """Return what to add to `env`, so that Python imports the framework that the build is for."""
    first = job.sdk.python_path(is_running=job.python.is_running)
    if not first:
        return {}
    others = job.environment(env).get("PYTHONPATH")
    return {"PYTHONPATH": f"{first}{os.pathsep}{others}" if others else str(first)}


def _variables(job: Job, project: Project, preset: presets.Preset) -> dict[str, str]:
    variables = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CMAKE_POSITION_INDEPENDENT_CODE": "ON",
    }
    # The preset overrides those defaults. It can't override the toolchain and the target, which
    # are what the build is.
    variables |= preset.variables
    variables |= _compiler_variables(job)
    of_backend = _applicable(project, job.backend.toolchain.variables)
    variables |= placeholders.fill_map(of_backend, job.values)
    variables |= job.sdk.cmake_variables()
    if job.calls_python:
        variables |= dict.fromkeys(_PYTHON_VARIABLES, job.python.program)
    for name, folder in job.dependency_folders.items():
        variables[f"ARCHMATRIX_DEPENDENCY_{name}_DIR"] = str(folder)
    if job.dependency_include_dirs:
        variables["ARCHMATRIX_DEPENDENCY_INCLUDE_DIRS"] = cmake_list(*job.dependency_include_dirs)
    _apply_settings(variables, job, project.settings)
    _extend_search_paths(variables, job, project)
    variables["CMAKE_MAKE_PROGRAM"] = build_tools.ninja()
    variables["CMAKE_EXPORT_COMPILE_COMMANDS"] = "ON"
    return variables


def _compiler_variables(job: Job) -> dict[str, str]:
    host = job.toolchain.host
    language = job.backend.language
    compilers = {"C": host.c, "CXX": host.cxx}
    if language:
        compilers[language] = job.toolchain.compiler
    if language == "CUDA":
        compilers["CUDA_HOST"] = host.cxx
    return {f"CMAKE_{name}_COMPILER": path for name, path in compilers.items() if path}


def _apply_settings(variables: dict[str, str], job: Job, settings: Settings) -> None:
    if settings.build_type:
        variables["CMAKE_BUILD_TYPE"] = settings.build_type
    for key, text in settings.variables.items():
        name, _, _ = key.partition(":")
        if name == f"CMAKE_{job.backend.language}_COMPILER":  # that one chose the toolchain
            continue
        # One that we set or extend goes without its type, to stay a single entry.
        is_ours = name in variables or name.startswith("CMAKE_")
        entry = name if is_ours else key
        variables[entry] = placeholders.fill(text, job.values)


def _extend_search_paths(variables: dict[str, str], job: Job, project: Project) -> None:
    prefixes: list[str | Path] = [*project.prefixes, variables.get("CMAKE_PREFIX_PATH", "")]
    if job.backend.accelerator and job.toolchain.root not in ("/", "/usr"):
        prefixes.append(job.toolchain.root)
    variables["CMAKE_PREFIX_PATH"] = cmake_list(*prefixes)
    variables["CMAKE_MODULE_PATH"] = cmake_list(variables.get("CMAKE_MODULE_PATH", ""), MODULES)
    if job.dependency_include_dirs:
        given = variables.get("CMAKE_INCLUDE_PATH", "")
        variables["CMAKE_INCLUDE_PATH"] = cmake_list(*job.dependency_include_dirs, given)
    stub_dirs = vendor_libraries.search_dirs(job)
    if stub_dirs:
        given = variables.get("CMAKE_LIBRARY_PATH", "")
        variables["CMAKE_LIBRARY_PATH"] = cmake_list(given, *stub_dirs)


def _flags(job: Job, project: Project) -> dict[str, list[str]]:
    """Return the compile flags, by language."""
    own = job.sdk.respelt(_filled(job, project, project.settings.flags))
    host = _filled(job, project, project.settings.host_flags)
    needed = _filled(job, project, job.backend.toolchain.flags)
    needed += job.toolchain.glibc_flags.compile
    needed_on_host = _filled(job, project, job.backend.toolchain.host_flags)

    language = job.backend.language
    flags = {"C": needed_on_host + host, "CXX": needed_on_host + host}
    if language == "CXX":
        flags["C"] = needed_on_host + flags_for_c(own) + host
    if language in flags:
        flags[language] = needed_on_host + needed + own + host
    elif language:
        flags[language] = needed + own + job.dialect.host_flags(host)
    if not project.is_supplied:
        return flags
    return {name: _default_flags(job, name, given) + given for name, given in flags.items()}


def _default_flags(job: Job, language: str, given: list[str]) -> list[str]:
    """Return the framework's flags for a language, to come before the given ones."""
    defaults = job.sdk.default_flags(language)
    if any(flag.startswith(("-std", "--std")) for flag in given):  # nvcc warns of a second one
        return [flag for flag in defaults if not flag.startswith("-std")]
    return defaults


def flags_for_c(cxx_flags: list[str]) -> list[str]:
    """Return the flags that a C++ backend's C files get: all but those such as -std=c++20."""
    return [flag for flag in cxx_flags if "++" not in flag]


def _link_flags(job: Job, project: Project) -> list[str]:
    flags = []
    if job.toolchain.recipe:
        flags += _filled(job, project, job.toolchain.recipe.link_flags)
    flags += _filled(job, project, project.settings.link_flags)
    flags += vendor_libraries.link_flags(job)
    flags += job.toolchain.glibc_flags.link
    return flags


def _append(variables: dict[str, str], name: str, default: str, words: list[str]) -> None:
    if words:
        before = variables.get(name, default)
        variables[name] = f"{before} {shlex.join(words)}".strip()


def hip_compiler(job: Job) -> HipCompiler | None:
    if job.backend.language != "HIP":
        return None
    return HipCompiler(
        program=job.toolchain.compiler,
        host_compiler=job.toolchain.host.cxx,
        target_flags=[f"--offload-arch={target}" for target in job.build.targets],
    )


def for_launcher(
    job: Job,
    project: Project,
    config: Configuration,
    model: file_api.Model,
    *,
    compilers: str,
    threads: int,
    recompiles: int | None,
) -> LauncherSettings:
    """Return the launcher's settings.

    `compilers` is a hash of their contents: the compiler caches would go by dates, and would miss
    a wrapper's compiler. `recompiles` counts the stale objects, in a tree that was built before.
    """
    dialects = {}
    if job.backend.target_scheme != "plain":  # an unknown compiler gets no extra flags
        dialects = {"C": "gnu", "CXX": "gnu", job.backend.language: job.backend.toolchain.dialect}
    cache_command = []
    cache_env = {
        "CCACHE_BASEDIR": str(job.checkout),
        "CCACHE_COMPILERCHECK": f"string:{compilers}",
        "SCCACHE_BASEDIRS": str(job.checkout),
    }
    if job.compiler_cache:
        cache_command = [job.compiler_cache.program]
        cache_env |= job.compiler_cache.env
    precompiled = ""
    if recompiles is not None and switches.is_on("ARCHMATRIX_PRECOMPILE", default=True):
        precompiled = str(job.layout.private("precompiled", "headers"))
    return LauncherSettings(
        dialects=dialects,
        hip=hip_compiler(job),
        flags=config.flags,
        compression={job.backend.language: config.compression},
        link_flags=config.link_flags,
        remove_flags=config.remove_flags,
        not_for_link=_not_for_link(config),
        twin_of=job.backend.toolchain.dialect if job.layout.area == TWIN_AREA else "",
        steps=str(project.tree / STEPS),
        base=str(job.checkout),
        tree=os.path.relpath(project.tree, job.matrix.root),
        include_folders=model.implicit_include_dirs,
        link_folders=model.implicit_link_dirs,
        cache=cache_command,
        cache_env=cache_env,
        ccache_prefix=compiler_cache.users_prefix(job.compiler_cache),
        compilers=compilers,
        doubts=str(cache.root() / "doubted-objects"),
        precompiled=precompiled,
        may_precompile=recompiles == 1,
        threads=threads,
        slots=job.slots_folder,
        jobs=job.budget.jobs,
        weight=job.weight(),
        weights=dict(project.weights),
    )


def _compression(job: Job) -> list[str]:
    """Return the flags of the best compression that the oldest allowed driver can unpack."""
    if not job.matrix.wheel:
        return []
    version = job.toolchain.version
    for_toolkit = versions.lookup(job.backend.runtime.least_driver, version)
    floors = [
        versions.lowest(each or "") for each in (for_toolkit, job.backend.floors.get("driver"))
    ]
    for way in job.backend.toolchain.compression:
        suits_driver = any(versions.meets(floor, way.driver) for floor in floors)
        if suits_driver and versions.meets(version, way.toolkit):
            return list(way.flags)
    return []


def _not_for_link(config: Configuration) -> list[str]:
    """Return the matrix's compile flags that, on a link line, would harm the whole process.

    CMake repeats all compile flags there. The others stay, since flags such as -fopenmp need to.
    """
    given: set[str] = set()
    for words in config.flags.values():
        given.update(lines.unwrapped(word) for word in words)
    given -= set(config.link_flags)
    return [flag for flag in _FLUSHING_SUBNORMALS if flag in given]
