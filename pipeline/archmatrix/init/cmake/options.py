"""Finds which of a project's options may turn a GPU on or off, or choose its chip."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Sequence

from archmatrix.init.cmake import signs
from archmatrix.init.cmake.signs import Gpu
from archmatrix.init.cmake.trial import Trial
from archmatrix.system import files

Switch = tuple[str, str]
"""A variable's name, and the value to give it."""

_TRUE = ("ON", "TRUE", "YES", "Y", "1", "AUTO")
_FALSE = ("OFF", "FALSE", "NO", "N", "0", "", "AUTO")
_CPU_NAMES = ("CPU", "HOST", "SERIAL", "NONE")
_ANY_GPU = ("GPU", "GPUS")
_CHOOSES_BACKEND = re.compile(
    r"(GPU|BACKEND|RUNTIME|LANG|LANGUAGE|DEVICE|PLATFORM|MODEL|API)S?$", re.I
)
_CHOOSES_CHIP = re.compile(r"ARCH|GFX|COMPUTE|(^|_)(SM|CC)|GPU_TARGET", re.I)
_FOR_EXTRAS = re.compile(r"TEST|BENCH|EXAMPLE|SAMPLE", re.I)
_NEGATIVE = {"NO", "DISABLE", "WITHOUT"}


def is_for_extras(name: str) -> bool:
    """Return whether an option is for tests, benchmarks or examples."""
    return bool(_FOR_EXTRAS.search(name))


def _parts(name: str) -> list[str]:
    return name.upper().split("_")


def _flags(trial: Trial, values: Sequence[str]) -> list[str]:
    """Return the options that have one of these values, the shortest name first."""
    names = [name for name, each in trial.settings.items() if each.value.upper() in values]
    return sorted(names, key=len)


def turning_on(trial: Trial, gpu: Gpu) -> list[Switch]:
    """Return the switches that may make the project compile for a GPU, the likeliest first."""
    off = _flags(trial, _FALSE)
    names = (*gpu.names, *_ANY_GPU)
    named = [name for name in (*off, *_undeclared(trial)) if _parts(name)[-1] in names]
    named.sort(key=lambda name: names.index(_parts(name)[-1]))
    guards = [name for name in _guards_of_skipped_use(trial, gpu) if name in off]
    like = [name for name in off if set(_parts(name)) & set(gpu.names) and is_for_extras(name)]

    # Once the toolkit is looked for, the option with the GPU's name has been found.
    likeliest = (*guards, *named) if signs.is_sought(trial, gpu) else (*named, *guards)
    switches = [(name, "ON") for name in (*likeliest, *like) if not _is_negative(name)]
    switches += _choices(trial, gpu.names)
    for name in _flags(trial, _TRUE):
        if _is_negative(name) and _parts(name)[-1] in names:
            switches.append((name, "OFF"))
    # A project may be named after one GPU, and have an option for another.
    for_others = {name for other in signs.GPUS.values() if other is not gpu for name in other.names}
    switches = [switch for switch in switches if _parts(switch[0])[-1] not in for_others]
    return list(dict.fromkeys(switches))


def turning_off(trial: Trial) -> list[Switch]:
    """Return the switches that may stop the project compiling for GPUs other than the backend's."""
    backend = trial.backend.name
    own = signs.GPUS.get(backend)
    names = [name for gpu in signs.others(backend) for name in gpu.names]
    if not own:
        names += _ANY_GPU
    on = [name for name in _flags(trial, _TRUE) if not _is_negative(name)]
    named = [name for name in on if _parts(name)[-1] in names]
    guards = [name for name in _guards_of_other_use(trial) if name in on]

    switches = [(name, "OFF") for name in (*named, *guards)]
    for name in _flags(trial, _FALSE):
        says_cpu_only = not own and {"CPU", "ONLY"} <= set(_parts(name))
        if says_cpu_only or (_is_negative(name) and _parts(name)[-1] in names):
            switches.append((name, "ON"))
    if not own:
        switches += _choices(trial, _CPU_NAMES)
    return list(dict.fromkeys(switches))


def adding_extras(trial: Trial) -> list[Switch]:
    return [(name, "ON") for name in _flags(trial, _FALSE) if is_for_extras(name)]


def _is_negative(name: str) -> bool:
    return not _NEGATIVE.isdisjoint(_parts(name))


def _undeclared(trial: Trial) -> list[str]:
    """Return the words of conditions that nothing sets, as variables that a user is to give."""
    assigned = {words[0] for words in trial.words_of("set", "option", "cmake_dependent_option")}
    tested = []
    for words in trial.words_of("if", "elseif"):
        # In any other kind of condition, a word may be a value.
        if all(word.isidentifier() for word in words) and not _compares(words):
            tested += words
    assigned.update(trial.plan.variables)
    return [word for word in dict.fromkeys(tested) if word not in assigned]


def _compares(words: list[str]) -> bool:
    return not {"STREQUAL", "MATCHES", "IN_LIST", "TARGET", "COMMAND"}.isdisjoint(words)


def _choices(trial: Trial, names: Sequence[str]) -> Iterator[Switch]:
    """Yield each setting that chooses a backend by name, with the project's spelling of one."""
    compared = []
    for words in trial.words_of("if", "elseif"):
        if _compares(words):
            compared += words
    all_names = {name for gpu in signs.GPUS.values() for name in gpu.names}
    for name, setting in trial.settings.items():
        value = setting.value.upper()
        is_flag = value and value != "AUTO" and value in (*_TRUE, *_FALSE)
        if is_flag or value in names:
            continue
        spellings = list(setting.choices)
        if _CHOOSES_BACKEND.search(name) or value in all_names:
            spellings += [*compared, *re.findall(r"\w+", setting.help)]
        fitting = [word for word in spellings if word.upper() in names]
        if fitting and not _CHOOSES_CHIP.search(name):
            yield name, fitting[0]


def _guards_of_skipped_use(trial: Trial, gpu: Gpu) -> Iterator[str]:
    """Yield the words of each condition after which CMake passed over a use of the GPU."""
    use = re.compile(
        rf"(?i:enable_language|project)\s*\([^)]*\b{gpu.language}\b"
        rf"|(?i:set)\s*\(\s*\w+\s+{gpu.language}\s*\)"
        rf"|(?i:find_package)\s*\(\s*({'|'.join(gpu.packages)})\b"
    )
    lines_run: dict[str, set[int]] = {}
    conditions = {}
    for call in trial.calls:
        lines_run.setdefault(call.file, set()).add(call.line)
        if call.command in ("if", "elseif"):
            conditions[call.file, call.line] = call
    ordered = {file: sorted(numbers) for file, numbers in lines_run.items()}
    texts = {file: files.read_text(file).split("\n") for file in ordered}
    for call in conditions.values():
        numbers = ordered[call.file]
        later = numbers[bisect.bisect(numbers, call.line) :]
        end = later[0] - 1 if later else None
        skipped = "\n".join(texts[call.file][call.line : end])
        if use.search(re.sub("#.*", "", skipped)):
            yield from call.words


def _guards_of_other_use(trial: Trial) -> Iterator[str]:
    """Yield the words of the last condition before each use of another GPU."""
    condition: list[str] = []
    others = signs.others(trial.backend.name)
    for call in trial.calls:
        if call.command in ("if", "elseif"):
            condition = call.words
        elif any(signs.turns_on(call, gpu) or signs.lists_sources(call, gpu) for gpu in others):
            yield from condition


def for_chip(trial: Trial, chip: str) -> str | None:
    """Return the option that stands for one chip, such as ARCH_AMPERE80 for sm_80."""
    number = re.sub(r"^(sm_|gfx)", "", chip)
    ends_in_number = re.compile(rf"(?<!\d){number}$", re.I)
    # CPUs are numbered too, as in ARMV80, so the name or the help has to speak of a GPU.
    speaks_of_gpu = re.compile(r"GFX|SM_?\d|\bCC\b|CUDA|NVIDIA|GPU|compute", re.I)
    names = []
    for name in _flags(trial, _FALSE):
        if ends_in_number.search(name) and speaks_of_gpu.search(name + trial.settings[name].help):
            names.append(name)
    spelt_out = [name for name in names if chip in name.lower()]
    return next(iter(spelt_out or names), None)


def listing_chips(trial: Trial) -> Iterator[Switch]:
    """Yield each setting that lists chips, with the placeholder that spells the target its way."""
    for name, setting in trial.settings.items():
        if not _CHOOSES_CHIP.search(name):
            continue
        if setting.value.startswith(("sm_", "gfx")):
            yield name, "{target}"
        elif re.match(r"\d\d|native$|all|$", setting.value):
            yield name, "{cmake_archs}"
