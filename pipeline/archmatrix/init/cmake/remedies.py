"""The changes to a plan that may mend a trial's fault."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from archmatrix.init.cmake import needs, options, signs
from archmatrix.init.cmake.faults import Fault, Kind
from archmatrix.init.cmake.options import Switch
from archmatrix.init.cmake.signs import GPUS
from archmatrix.init.cmake.trial import Trial
from archmatrix.init.sources import BackendPlan


def for_fault(trial: Trial, fault: Fault, targets: Sequence[str]) -> Iterator[BackendPlan]:
    """Yield the plans to try next, the likeliest first."""
    plan = needs.completed(trial, fault.output)
    if plan != trial.plan:
        yield plan
    gpu = GPUS.get(trial.backend.name)
    if fault.kind is Kind.OTHER_GPU:
        yield from switched(plan, options.turning_off(trial))
    if gpu and fault.kind in (Kind.CONFIGURING, Kind.OTHER_TARGET):
        yield from _with_chip_options(trial, plan, targets)
    if gpu and fault.kind in (Kind.OTHER_GPU, Kind.NO_CODE):
        yield from switched(plan, turning_on(trial, gpu))
    if fault.kind is Kind.NO_CODE and not trial.compiles:
        # Of a library that is all headers, the tests are what there is to build.
        yield from switched(plan, options.adding_extras(trial))
    if fault.kind is Kind.OTHER_TARGET:
        yield from switched(plan, options.listing_chips(trial))
    if fault.kind is Kind.OTHER_TARGET and gpu is GPUS["cuda"] and not plan.flags:
        hard_coded = ["--generate-code*", "-gencode*", "-arch=native", "-arch=all*"]
        remove_flags = [*plan.remove_flags, *hard_coded]
        yield dataclasses.replace(plan, remove_flags=remove_flags, flags=["-arch={target}"])
    if gpu is GPUS["rocm"] and fault.kind in (Kind.CONFIGURING, Kind.NO_CODE):
        yield from _compiling_cxx_as_hip(trial, plan)


def turning_on(trial: Trial, gpu: signs.Gpu) -> list[Switch]:
    """Return the switches that may turn a GPU on for the project's own code.

    A test that uses a GPU makes no GPU build of a library for CPUs.
    """
    switches = options.turning_on(trial, gpu)
    if not trial.compiles and not trial.error:
        return switches
    return [(name, value) for name, value in switches if not options.is_for_extras(name)]


def switched(plan: BackendPlan, switches: Iterable[Switch]) -> Iterator[BackendPlan]:
    for name, value in switches:
        yield dataclasses.replace(plan, variables={**plan.variables, name: value})


def _with_chip_options(
    trial: Trial, plan: BackendPlan, targets: Sequence[str]
) -> Iterator[BackendPlan]:
    if plan.target_variables:
        return
    by_target = {}
    for target in targets:
        option = options.for_chip(trial, trial.backend.scheme.chip(target))
        if option:
            by_target[target] = {option: "ON"}
    if by_target:
        yield dataclasses.replace(plan, targets=list(by_target), target_variables=by_target)


def _compiling_cxx_as_hip(trial: Trial, plan: BackendPlan) -> Iterator[BackendPlan]:
    """Yield the ways to build a project that has no HIP language, and expects CXX=hipcc."""
    has_language = any(signs.turns_on(call, GPUS["rocm"]) for call in trial.calls)
    if has_language or plan.compiles_cxx_as_hip:
        return
    if not trial.error and not signs.mentions_device_code(trial):
        return
    variables = {**plan.variables, "CMAKE_CXX_COMPILER": "{toolchain_root}/bin/hipcc"}
    libraries = list(dict.fromkeys(["hipcc", *plan.libraries]))
    yield dataclasses.replace(plan, variables=variables, libraries=libraries)

    # The fetched hipcc is ROCm 7's, which refuses some code for ROCm 6. These are hipcc's flags.
    # CMake repeats -xhip when it links, where -xnone undoes it.
    variables = {**plan.variables, "CMAKE_CXX_FLAGS": "-xhip --offload-arch={target}"}
    yield dataclasses.replace(
        plan, variables=variables, link_flags=["-xnone", "--hip-link"], uses_toolkits_cxx=True
    )
