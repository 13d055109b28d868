"""Judges a trial: does the project, so configured, build for the backend?"""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

from archmatrix.drivers.cmake import graph
from archmatrix.engine import diagnostics
from archmatrix.engine.advice import Missing
from archmatrix.engine.job import StepFailed
from archmatrix.init.cmake import signs
from archmatrix.init.cmake.signs import GPUS, Gpu
from archmatrix.init.cmake.trial import Compile, Trial
from archmatrix.model.errors import MachineError
from archmatrix.system import console, files, process

_COMPILE_SECONDS = 60
"""A missing header or an unknown flag shows long before this."""


class Kind(enum.IntEnum):
    """What is wrong. The later, the nearer the project is to building."""

    UNUSED = enum.auto()
    """The project asks nothing of the backend."""
    OTHER_GPU = enum.auto()
    CONFIGURING = enum.auto()
    NO_CODE = enum.auto()
    OTHER_TARGET = enum.auto()
    COMPILING = enum.auto()
    MACHINE = enum.auto()
    """There is no toolchain to try with, so no setting can help."""


@dataclass(frozen=True)
class Fault:
    kind: Kind
    summary: str
    """One line, with no path of this machine."""
    detail: str = ""
    output: str = ""


def of_configuring(trial: Trial, targets: Sequence[str]) -> Fault | None:
    """Return what is wrong with how the project was configured, for the first of the targets."""
    error = trial.error
    if isinstance(error, MachineError):
        return Fault(Kind.MACHINE, "no toolchain could be had to try it with", str(error))
    if other := _other_gpu(trial):
        return Fault(Kind.OTHER_GPU, f"the project needs {other.language}")
    if error:
        output = error.output if isinstance(error, StepFailed) else ""
        return Fault(Kind.CONFIGURING, "CMake stops with an error", str(error), output)

    gpu = GPUS.get(trial.backend.name)
    if not gpu:
        if trial.compiles:
            return None
        return Fault(Kind.NO_CODE, "the project compiles nothing")
    compiles = signs.device_compiles(trial, gpu)
    if trial.plan.compiles_cxx_as_hip and not signs.mentions_device_code(trial):
        compiles = []  # any C++ compiles as HIP
    if compiles:
        return _of_targets(trial, gpu, compiles, targets)
    if signs.has_custom_device_step(trial, gpu):
        return None
    kind = Kind.NO_CODE if signs.is_sought(trial, gpu) else Kind.UNUSED
    return Fault(kind, f"the project compiles no {gpu.language}")


def _other_gpu(trial: Trial) -> Gpu | None:
    """Return a GPU that the project builds for, and that is not the backend's."""
    is_cpu = trial.backend.name not in GPUS
    for gpu in signs.others(trial.backend.name):
        if signs.device_compiles(trial, gpu):
            return gpu
        for call in trial.calls:
            if signs.turns_on(call, gpu):
                return gpu
            # A build for one GPU often takes files with the other's suffix, or its CMake functions.
            requires_toolkit = signs.finds_toolkit(call, gpu) and "REQUIRED" in call.words
            if is_cpu and (requires_toolkit or signs.lists_sources(call, gpu)):
                return gpu
    if is_cpu and signs.hip_only_source(trial):
        return GPUS["rocm"]
    return None


def _of_targets(
    trial: Trial, gpu: Gpu, compiles: list[Compile], targets: Sequence[str]
) -> Fault | None:
    """Return a fault unless the project follows the target, or has all of them built in."""
    wanted = [trial.backend.scheme.chip(target) for target in targets]
    found: set[str] = set()
    for each in compiles:
        # The build tree is named after the target, so paths say nothing.
        flags = [word for word in each.arguments if "/" not in word]
        chips = set(re.findall(gpu.chips, " ".join(flags)))
        if chips == {wanted[0]} or chips.issuperset(wanted):
            return None
        found |= chips
    named = ", ".join(sorted(found)) or "no chip's machine code"
    return Fault(Kind.OTHER_TARGET, f"asked for {targets[0]}, the project compiles {named}")


def sample(trial: Trial) -> Compile | None:
    """Return the compile to try: the shortest source with a kernel, or else the shortest."""
    gpu = GPUS.get(trial.backend.name)
    compiles = signs.device_compiles(trial, gpu) if gpu else trial.compiles

    def cost(each: Compile) -> tuple[bool, int]:
        text = files.read_text(each.source)
        return "__global__" not in text, len(text)

    standalone = [each for each in compiles if _stands_alone(trial, each)]
    return min(standalone, key=cost, default=None)


def _stands_alone(trial: Trial, compile: Compile) -> bool:
    """Return whether a compile is of the project's own file, and names nothing yet to be built."""
    if not compile.source.is_file() or files.within(compile.source, trial.tree):
        return False
    return not any(word.endswith((".pch", ".modmap")) for word in compile.arguments)


def of_compiling(trial: Trial, compile: Compile) -> Fault | None:
    """Run one compile, and return its fault.

    It has none if it outlasts the time allowed, or lacks a header that a build would generate.
    """
    result = process.run(compile.arguments, cwd=trial.tree, timeout=_COMPILE_SECONDS)
    if result.code == 0:
        return None
    if result.failure.startswith("timed out"):
        console.say(f"{trial.backend.name}: stopped the compile after {_COMPILE_SECONDS} s")
        return None
    missing = Missing.read(result.output).headers
    generated = graph.files_generated(trial.tree)
    if any(path.endswith(f"/{name}") for name in missing for path in generated):
        return None
    summary = f"{compile.source.name} does not compile"
    if missing:
        summary += f", for lack of {missing[0]}"
    detail = diagnostics.excerpt(result.output) or f"    The compiler {result.describe()}."
    return Fault(Kind.COMPILING, summary, detail, result.output)
