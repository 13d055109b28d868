"""Works out which backends a CMake project has, and which variables turn each one on."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from archmatrix.init import sources
from archmatrix.init.cmake_syntax import UNKNOWN, truth
from archmatrix.init.cmake_walk import Walk
from archmatrix.init.sources import BackendPlan
from archmatrix.model.spec import Backend
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_LANGUAGES = {"cuda": "CUDA", "rocm": "HIP"}
_NAMES = {"cuda": "CUDA|NVIDIA", "rocm": "HIP|ROCM|AMD", "cpu": "CPU|NONE"}
_USUAL_ROOTS = {"cuda": "/usr/local/cuda", "rocm": "/opt/rocm"}
_ABSENT, _POSSIBLE, _CERTAIN = range(3)
_MOST_SWITCHES = 3


def _use_of(walk: Walk, backend: str) -> int:
    """Return how sure it is that the walk compiles code for a GPU backend."""
    language, use = _LANGUAGES[backend], _ABSENT
    for command, words, certain in walk.reached:
        enables = (command == "enable_language" and language in words) or (
            command == "project" and language in words[1:]
        )
        if (
            enables
            or command.startswith(f"{language.lower()}_add_")
            or (language == "HIP" and _finds_hip(command, words))
            or (
                language == "CUDA"
                and command == "find_package"
                and words[:1] == ["Torch"]
                and _lists_cuda(walk)
            )
        ):
            use = max(use, _CERTAIN if certain else _POSSIBLE)
    return use


def _lists_cuda(walk: Walk) -> bool:
    """Return whether the project names a CUDA source. Torch's package turns that language on for it."""
    return any(word.endswith(".cu") for call in walk.reached for word in call.words)


def _finds_hip(command: str, words: list[str]) -> bool:
    return (command == "find_package" and words[:1] in (["hip"], ["HIP"])) or (
        command == "set" and _names_hipcc(words)
    )


def _names_hipcc(words: list[str]) -> bool:
    return words[:1] == ["CMAKE_CXX_COMPILER"] and "hipcc" in "".join(words).lower()


def _fails(walk: Walk) -> bool:
    return any(
        command == "message" and certain and "FATAL_ERROR" in words
        for command, words, certain in walk.reached
    )


def _score(walk: Walk, backend: str) -> tuple[int, ...]:
    """Return how well a walk suits the backend; higher is better. It suits at all if the first number is 1."""
    others = max(_use_of(walk, name) for name in _LANGUAGES if name != backend)
    if backend not in _LANGUAGES:
        return others < _CERTAIN and not _fails(walk), -others
    own = _use_of(walk, backend)
    return own > _ABSENT, not _fails(walk), -others, own


def _switches(walk: Walk, backend: str) -> Iterator[tuple[str, str]]:
    """Yield the settings to try, those whose names speak of a GPU first."""
    about_gpus = re.compile(
        "|".join([*_NAMES.values(), "GPU|BACKEND|RUNTIME|LANG|DEVICE|PLATFORM|MODEL"]), re.I
    )
    is_off = not _score(walk, backend)[0]  # only then is it worth trying every option
    values = [*_NAMES[backend].split("|"), *_NAMES[backend].lower().split("|")]
    for name in sorted(walk.settings, key=lambda name: (not about_gpus.search(name), len(name))):
        default = walk.settings[name]
        is_flag = UNKNOWN in default or default.upper() in (
            "",
            "ON",
            "OFF",
            "TRUE",
            "FALSE",
            "YES",
            "NO",
            "0",
            "1",
        )
        if (
            is_flag
            and truth(default) is not True
            and backend in _LANGUAGES
            and (is_off or about_gpus.search(name))
        ):
            yield name, "ON"
        if is_flag and truth(default) is not False and about_gpus.search(name):
            yield name, "OFF"
        if about_gpus.search(name) and (not is_flag or not default):
            yield from ((name, value) for value in values)


def _variables_for(walk_with: Callable[..., Walk], backend: str) -> dict[str, str] | None:
    """Return the few variables that best make the project build for the backend, or None where none do."""
    chosen: list[tuple[str, str]] = []
    for _ in range(_MOST_SWITCHES):
        options = [
            chosen,
            *([*chosen, switch] for switch in _switches(walk_with(*chosen), backend)),
        ]
        if (best := max(options, key=lambda option: _score(walk_with(*option), backend))) == chosen:
            break
        chosen = best
    return dict(chosen) if _score(walk_with(*chosen), backend)[0] else None


def read(
    folder: Path, backends: Mapping[str, Backend], texts: Mapping[Path, str]
) -> tuple[dict[str, BackendPlan], list[str]]:
    """Return a plan for each backend that the project can build for, and notes. `texts` holds its sources."""
    walk_with = functools.cache(lambda *variables: Walk(folder, dict(variables)))
    plans, notes = {}, []
    for name in (*_LANGUAGES, "cpu"):
        if (variables := _variables_for(walk_with, name)) is None:
            continue
        walk = walk_with(*variables.items())
        own = {path: text for path, text in texts.items() if _nearest_project(path) in walk.folders}
        named = {
            Path(word).name
            for call in walk.reached
            if call.command.startswith("add_")
            for word in call.words
        }
        compiled = (
            text
            for path, text in own.items()
            if path.suffix in SOURCE_SUFFIXES and path.name in named
        )
        if name == "cuda" and variables and any(map(sources.is_hip_only, compiled)):
            notes.append(
                "cuda is left out: the project's sources include HIP's headers, also when it builds for CUDA"
            )
        else:
            plans[name] = _plan(walk, backends[name], variables, list(own.values()))
    return plans or {"cpu": BackendPlan()}, notes


def _nearest_project(path: Path) -> Path | None:
    return next((folder for folder in path.parents if (folder / "CMakeLists.txt").is_file()), None)


def _plan(
    walk: Walk, backend: Backend, variables: dict[str, str], texts: Sequence[str]
) -> BackendPlan:
    words = {
        word
        for call in walk.reached
        if call.command not in ("message", "option", "project")
        for word in call.words
    }
    # A bare word such as `cuda` names a library only where it is linked or looked for.
    asking = re.compile(r".*link_libraries|find_(package|library|program)")
    named = {word for call in walk.reached if asking.fullmatch(call.command) for word in call.words}
    named |= {call.command for call in walk.reached} | {
        word for word in words if re.search(r"::|_|/bin/|^hipcc$|^-l", word)
    }
    plan = BackendPlan(variables=variables)
    plan.libraries = sources.libraries_for(
        backend, {word.removeprefix("-l") for word in named}, texts
    )
    for name, default in walk.settings.items():
        if (
            default.rstrip("/") == _USUAL_ROOTS.get(backend.name)
            and name not in backend.toolchain.variables
        ):
            plan.variables[name] = "{toolchain_root}"
    if backend.language == "HIP" and _expects_hipcc(walk, words):
        plan.variables["CMAKE_CXX_COMPILER"] = "{toolchain_root}/bin/hipcc"
        plan.libraries = list(dict.fromkeys([*plan.libraries, "hipcc"]))
    # Code for the building machine's CPU is not code for the target.
    plan.remove_flags = sorted(
        {flag for word in words for flag in re.findall(r"-m(?:arch|cpu)=native", word)}
    )
    return plan


def _expects_hipcc(walk: Walk, words: set[str]) -> bool:
    """Return whether nothing in the project compiles HIP, so that it must be meant to be run with CXX=hipcc."""
    by_itself = any(
        (command in ("project", "enable_language") and "HIP" in arguments)
        or command.startswith("hip_add_")
        or (command == "set" and arguments[:1] == ["CMAKE_CXX_COMPILER"])
        for command, arguments, _ in walk.reached
    )
    return not by_itself and not {"hip::device", "hip_LIBRARIES", "HIP_LIBRARIES"} & words
