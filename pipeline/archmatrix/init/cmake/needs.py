"""Adds to a plan what a trial shows it to need, whether or not this machine already has it."""

from __future__ import annotations

import copy
import re

from archmatrix.dialects import lines
from archmatrix.engine.advice import Missing
from archmatrix.init import sources
from archmatrix.init.cmake import signs
from archmatrix.init.cmake.signs import GPUS
from archmatrix.init.cmake.trial import Trial
from archmatrix.init.sources import BackendPlan

_NATIVE_FLAGS = ("-march=native", "-mcpu=native")
_BASELINE_FLAG = "-march=x86-64"


def completed(trial: Trial, output: str = "") -> BackendPlan:
    """Return a copy of the trial's plan with what it lacks. `output` is that of a failed step."""
    plan = copy.deepcopy(trial.plan)
    wanted = {*plan.libraries, *_libraries(trial, output)}
    plan.libraries = [name for name in trial.backend.toolchain.libraries if name in wanted]
    plan.variables = _variables(trial) | plan.variables
    plan.remove_flags += sorted(_unwanted_flags(trial) - set(plan.remove_flags))
    return plan


def _libraries(trial: Trial, output: str) -> list[str]:
    backend = trial.backend
    missing = Missing.read(output)
    lacking = sources.libraries_for(backend, [*missing.headers, *missing.others], texts=())

    names = set()
    for call in trial.calls:
        names.add(call.command)
        # A bare word such as `cuda` names a library only where it is linked or looked for.
        if call.command in ("find_package", "find_dependency"):
            names.add(call.words[0])
        elif call.command == "link_libraries":
            names.update(_library_name(word) for word in call.words)
        elif call.command in ("target_link_libraries", "find_library", "find_program"):
            names.update(_library_name(word) for word in call.words[1:])
        elif call.command == "set" and call.words[0] == "CMAKE_CXX_COMPILER":
            names.update(call.words)
    named = sources.libraries_for(backend, names, signs.compiled_texts(trial))
    # The project may well do without one that can't be fetched. If not, it will be lacking.
    return lacking + [name for name in named if backend.toolchain.libraries[name].fetch]


def _library_name(word: str) -> str:
    """Return the name in a word such as `-lcublas`, or in the path that a search gave for it."""
    file = re.fullmatch(r".*/lib([\w+-]+)\.so[\d.]*", word)
    return file[1] if file else word.removeprefix("-l").removesuffix("-NOTFOUND")


def _variables(trial: Trial) -> dict[str, str]:
    variables = {}
    gpu = GPUS.get(trial.backend.name)
    for name, setting in trial.settings.items():
        if gpu and setting.value.rstrip("/") == gpu.usual_root:
            variables[name] = "{toolchain_root}"
    # A project that uses any GPU compiler that it finds would build otherwise on each machine.
    for words in trial.words_of("check_language"):
        for other in signs.others(trial.backend.name):
            if other.language in words:
                variables[f"CMAKE_{other.language}_COMPILER"] = "NOTFOUND"
    return variables


def _unwanted_flags(trial: Trial) -> set[str]:
    """Return the flags that make code for this machine's CPU, or undo a CPU target's level."""
    flags_of_each = [lines.host_machine_flags(each.arguments) for each in trial.compiles]
    unwanted: set[str] = set()
    for flags in flags_of_each:
        unwanted.update(flag for flag in flags if flag in _NATIVE_FLAGS)
    # On some files only, the baseline is meant for the code that tests the CPU.
    is_everywhere = flags_of_each and all(_BASELINE_FLAG in flags for flags in flags_of_each)
    if is_everywhere and not trial.backend.accelerator and trial.plan.targets[0] != "x86-64":
        unwanted.add(_BASELINE_FLAG)
    return unwanted
