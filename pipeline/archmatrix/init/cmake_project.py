"""Works out which backends a CMake project has, and which variables turn each one on."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from archmatrix.init import sources
from archmatrix.init.cmake_syntax import UNKNOWN, truth
from archmatrix.init.cmake_walk import Reached, Walk
from archmatrix.init.sources import BackendPlan
from archmatrix.model.spec import Backend
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_LANGUAGES = {"cuda": "CUDA", "rocm": "HIP"}
_NAMES = {"cuda": "CUDA|NVIDIA", "rocm": "HIP|ROCM|AMD", "cpu": "CPU|NONE"}
_USUAL_ROOTS = {"cuda": "/usr/local/cuda", "rocm": "/opt/rocm"}
_ABOUT_GPUS = re.compile(
    "|".join([*_NAMES.values(), "GPU|BACKEND|RUNTIME|LANG|DEVICE|PLATFORM|MODEL"]), re.I
)
_FLAG_VALUES = ("", "ON", "OFF", "TRUE", "FALSE", "YES", "NO", "0", "1")
_MOST_SWITCHES = 3

_ASKS_FOR_LIBRARIES = re.compile(r".*link_libraries|find_(package|library|program)")
_LOOKS_LIKE_A_LIBRARY = re.compile(r"::|_|/bin/|^hipcc$|^-l")
_NATIVE_FLAG = re.compile(r"-m(?:arch|cpu)=native")

_Switch = tuple[str, str]
"""A variable's name, and the value to give it."""
_WalkWith = Callable[[tuple[_Switch, ...]], Walk]


class _Use(enum.IntEnum):
    """How sure it is that a walk compiles code for a GPU backend."""

    ABSENT = 0
    POSSIBLE = 1
    CERTAIN = 2


@dataclass(frozen=True, order=True, kw_only=True)
class _Score:
    """How well a walk suits a backend. Higher is better, and earlier fields weigh more."""

    suits: bool
    configures: bool = True
    avoids_others: int
    own_use: _Use = _Use.ABSENT


@dataclass(frozen=True)
class Reading:
    plans: dict[str, BackendPlan]
    """One for each backend that the project can build for."""
    notes: list[str]


def read(folder: Path, backends: Mapping[str, Backend], texts: Mapping[Path, str]) -> Reading:
    """Work out how to build the project in a folder. `texts` holds its sources."""

    @functools.cache
    def walk_with(switches: tuple[_Switch, ...]) -> Walk:
        return Walk(folder, dict(switches))

    plans = {}
    notes = []
    for name in (*_LANGUAGES, "cpu"):
        variables = _variables_for(walk_with, name)
        if variables is None:
            continue
        walk = walk_with(tuple(variables.items()))
        own = {path: text for path, text in texts.items() if _nearest_project(path) in walk.folders}
        if name == "cuda" and variables and _compiles_hip_only_source(walk, own):
            notes.append(
                "cuda is left out: the project's sources include HIP's headers, "
                "also when it builds for CUDA"
            )
        else:
            plans[name] = _plan(walk, backends[name], variables, list(own.values()))
    if not plans:
        plans["cpu"] = BackendPlan()
    return Reading(plans=plans, notes=notes)


def _nearest_project(path: Path) -> Path | None:
    for folder in path.parents:
        if (folder / "CMakeLists.txt").is_file():
            return folder
    return None


def _compiles_hip_only_source(walk: Walk, texts: Mapping[Path, str]) -> bool:
    listed: set[str] = set()
    for call in walk.reached:
        if call.command.startswith("add_"):
            listed.update(Path(word).name for word in call.words)
    for path, text in texts.items():
        if path.suffix in SOURCE_SUFFIXES and path.name in listed and sources.is_hip_only(text):
            return True
    return False


def _variables_for(walk_with: _WalkWith, backend: str) -> dict[str, str] | None:
    """Return the few variables that best make the project build for a backend. None if none do."""

    def score(switches: tuple[_Switch, ...]) -> _Score:
        return _score(walk_with(switches), backend)

    chosen: tuple[_Switch, ...] = ()
    for _ in range(_MOST_SWITCHES):
        with_one_more = [(*chosen, switch) for switch in _switches(walk_with(chosen), backend)]
        best = max([chosen, *with_one_more], key=score)
        if best == chosen:
            break
        chosen = best
    if not score(chosen).suits:
        return None
    return dict(chosen)


def _switches(walk: Walk, backend: str) -> Iterator[_Switch]:
    """Yield the settings to try, those whose names speak of a GPU first."""
    # Only while the backend is off is it worth trying every option.
    try_every_option = not _score(walk, backend).suits
    spellings = [*_NAMES[backend].split("|"), *_NAMES[backend].lower().split("|")]
    names = sorted(walk.settings, key=lambda name: (not _ABOUT_GPUS.search(name), len(name)))
    for name in names:
        default = walk.settings[name]
        is_about_gpus = bool(_ABOUT_GPUS.search(name))
        is_flag = UNKNOWN in default or default.upper() in _FLAG_VALUES
        may_be_off = is_flag and truth(default) is not True
        may_be_on = is_flag and truth(default) is not False
        may_name_a_backend = not is_flag or not default
        if may_be_off and backend in _LANGUAGES and (is_about_gpus or try_every_option):
            yield name, "ON"
        if may_be_on and is_about_gpus:
            yield name, "OFF"
        if may_name_a_backend and is_about_gpus:
            for spelling in spellings:
                yield name, spelling


def _score(walk: Walk, backend: str) -> _Score:
    others_use = max(_use_of(walk, name) for name in _LANGUAGES if name != backend)
    configures = not _fails(walk)
    if backend not in _LANGUAGES:
        suits = others_use < _Use.CERTAIN and configures
        return _Score(suits=suits, avoids_others=-others_use)
    own_use = _use_of(walk, backend)
    return _Score(
        suits=own_use > _Use.ABSENT,
        configures=configures,
        avoids_others=-others_use,
        own_use=own_use,
    )


def _fails(walk: Walk) -> bool:
    for call in walk.reached:
        if call.command == "message" and call.certain and "FATAL_ERROR" in call.words:
            return True
    return False


def _use_of(walk: Walk, backend: str) -> _Use:
    language = _LANGUAGES[backend]
    use = _Use.ABSENT
    for call in walk.reached:
        if _turns_on(language, call, walk):
            if call.certain:
                return _Use.CERTAIN
            use = _Use.POSSIBLE
    return use


def _turns_on(language: str, call: Reached, walk: Walk) -> bool:
    """Return whether a call makes the project compile CUDA or HIP."""
    match call.command, call.words:
        case "enable_language", languages:
            return language in languages
        case "project", [_, *arguments]:
            return language in arguments
        case "find_package", ["hip" | "HIP", *_]:
            return language == "HIP"
        case "find_package", ["Torch", *_]:
            # Torch's package turns CUDA on for the project.
            return language == "CUDA" and _lists_cuda_source(walk)
        case "set", ["CMAKE_CXX_COMPILER", *_]:
            return language == "HIP" and "hipcc" in "".join(call.words).lower()
    return call.command.startswith(f"{language.lower()}_add_")


def _lists_cuda_source(walk: Walk) -> bool:
    return any(word.endswith(".cu") for word in _words_of(walk))


def _plan(
    walk: Walk, backend: Backend, variables: dict[str, str], texts: Sequence[str]
) -> BackendPlan:
    words = _words_of(walk, skipping=("message", "option", "project"))
    libraries = sources.libraries_for(backend, _library_names(walk, words), texts)

    usual_root = _USUAL_ROOTS.get(backend.name)
    for name, default in walk.settings.items():
        if default.rstrip("/") == usual_root and name not in backend.toolchain.variables:
            variables[name] = "{toolchain_root}"
    if backend.language == "HIP" and _expects_hipcc(walk, words):
        variables["CMAKE_CXX_COMPILER"] = "{toolchain_root}/bin/hipcc"
        if "hipcc" not in libraries:
            libraries.append("hipcc")

    # Code for the building machine's CPU is not code for the target.
    native_flags: set[str] = set()
    for word in words:
        native_flags.update(_NATIVE_FLAG.findall(word))
    return BackendPlan(variables=variables, libraries=libraries, remove_flags=sorted(native_flags))


def _words_of(walk: Walk, skipping: Sequence[str] = ()) -> set[str]:
    """Return the words of all the commands that were reached, apart from those in `skipping`."""
    words: set[str] = set()
    for call in walk.reached:
        if call.command not in skipping:
            words.update(call.words)
    return words


def _library_names(walk: Walk, words: set[str]) -> set[str]:
    """Return the commands and words that may name a vendor's library."""
    names = {word for word in words if _LOOKS_LIKE_A_LIBRARY.search(word)}
    for call in walk.reached:
        names.add(call.command)
        # A bare word such as `cuda` names a library only where it is linked or looked for.
        if _ASKS_FOR_LIBRARIES.fullmatch(call.command):
            names.update(call.words)
    return {name.removeprefix("-l") for name in names}


def _expects_hipcc(walk: Walk, words: set[str]) -> bool:
    """Return whether nothing in the project compiles HIP, so that it must expect CXX=hipcc."""
    for call in walk.reached:
        if call.command in ("project", "enable_language") and "HIP" in call.words:
            return False
        if call.command.startswith("hip_add_"):
            return False
        if call.command == "set" and call.words[:1] == ["CMAKE_CXX_COMPILER"]:
            return False
    return words.isdisjoint({"hip::device", "hip_LIBRARIES", "HIP_LIBRARIES"})
