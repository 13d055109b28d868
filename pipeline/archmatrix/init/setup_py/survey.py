"""Works out from setup.py's answers which backends a project has, and for which targets."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from archmatrix.init import sources
from archmatrix.init.setup_py import flags
from archmatrix.init.setup_py.trials import Answer, Extension, Failed, Trials
from archmatrix.machine import detected
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.spec import Backend

_USUAL_CHIPS = {"cuda": ["sm_80", "sm_90"], "rocm": ["gfx90a", "gfx942"]}
_OTHER_CHIPS = {"cuda": ["sm_75", "sm_86", "sm_89", "sm_100", "sm_120"], "rocm": []}
"""setup.py is asked about these too, as it may have modules that only they get."""


@dataclass(frozen=True, kw_only=True)
class BackendAnswer:
    """What setup.py builds for one backend."""

    answer: Answer
    extensions: dict[str, Extension]
    targets: list[str]
    archs: dict[str, list[str]] = field(default_factory=dict)
    """By module, for those that are not simply compiled for every target."""


@dataclass
class Survey:
    backends: dict[str, BackendAnswer] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each backend that is not there."""
    notes: list[str] = field(default_factory=list)

    @property
    def extensions(self) -> list[Extension]:
        """Return each backend's version of each extension."""
        return [each for found in self.backends.values() for each in found.extensions.values()]


def take(machine: Matrix, trials: Trials) -> Survey:
    """Question setup.py about each backend."""
    survey = Survey()
    for name in ("cuda", "rocm", "cpu"):
        try:
            if name == "cpu":
                survey.backends[name] = _for_cpu(trials)
            else:
                survey.backends[name] = _for_gpu(machine, machine.backends[name], trials, survey)
        except Failed as reason:
            survey.left_out[name] = str(reason)
    _drop_rocm_unless_it_could_work(survey, trials)
    _leave_host_modules_to_the_cpu(survey)
    return survey


def _for_cpu(trials: Trials) -> BackendAnswer:
    answer = trials.run("cpu", [])
    if any(each.device_sources for each in answer.extensions.values()):
        raise Failed("setup.py has GPU sources even where there is no GPU")
    _require_sources(answer)
    target = "aarch64" if os.uname().machine == "aarch64" else "x86-64"
    return BackendAnswer(answer=answer, extensions=answer.extensions, targets=[target])


def _require_sources(answer: Answer) -> None:
    if not any(each.sources for each in answer.extensions.values()):
        raise Failed("setup.py lists no sources")


def _for_gpu(machine: Matrix, backend: Backend, trials: Trials, survey: Survey) -> BackendAnswer:
    wanted = _usual_and_present_chips(machine, backend)
    by_chip = _ask_by_chip(trials, backend.name, [*wanted, *_OTHER_CHIPS[backend.name]])
    chips = [chip for chip in wanted if chip in by_chip] or list(by_chip)
    chips += _chips_with_other_modules(backend, by_chip, chips)

    answer = trials.run(backend.name, chips)
    on_gpu = [name for name, each in answer.extensions.items() if each.device_sources]
    if not on_gpu:
        raise Failed("setup.py lists no GPU sources")
    asked = {name: _targets_by_chip(name, by_chip) for name in on_gpu}
    fixed = {name: _fixed_targets(asked[name], by_chip) for name in on_gpu}

    targets = [target for each in fixed.values() for target in each]
    if not all(fixed.values()):
        targets += [chip for chip in chips if chip not in map(backend.scheme.chip, targets)]
    toolkit = trials.toolkit(backend.name)
    too_old_or_new = [each for each in targets if not _is_supported(backend, each, toolkit)]
    if too_old_or_new:
        names = ", ".join(_in_order(backend, too_old_or_new))
        survey.notes.append(f"{names} is left out: {backend.name} {toolkit} can't compile for it")
    targets = _in_order(backend, set(targets) - set(too_old_or_new)) or chips

    archs = {}
    for name in on_gpu:
        all_asked = [target for each in asked[name].values() for target in each]
        own = _in_order(backend, set(all_asked) - set(too_old_or_new))
        follows_the_list = asked[name] == {chip: [chip] for chip in by_chip}
        if own and own != targets and not follows_the_list:
            archs[name] = own
    return BackendAnswer(answer=answer, extensions=answer.extensions, targets=targets, archs=archs)


def _usual_and_present_chips(machine: Matrix, backend: Backend) -> list[str]:
    (found,) = detected.devices(machine, [backend])
    present = [backend.scheme.chip(device.target) for device in found.devices if device.target]
    return list(dict.fromkeys([*_USUAL_CHIPS[backend.name], *present]))


def _ask_by_chip(trials: Trials, flavour: str, chips: Sequence[str]) -> dict[str, Answer]:
    """Return setup.py's answer for each chip that it accepts. Raises Failed if it accepts none."""
    answers = {}
    failures = []
    for chip in dict.fromkeys(chips):
        try:
            answers[chip] = trials.run(flavour, [chip])
        except Failed as failure:
            failures.append(failure)
            if len(failures) == 3 and not answers:
                break  # the chip is not what it minds
    if not answers:
        raise failures[0]
    return answers


def _chips_with_other_modules(
    backend: Backend, by_chip: Mapping[str, Answer], chosen: Sequence[str]
) -> list[str]:
    """Return the chips that would run a chosen one's code, and for which setup.py builds more."""
    added = []
    for chip, answer in by_chip.items():
        serving = [other for other in chosen if backend.scheme.rank(other, chip)]
        served = {name for other in serving for name in by_chip[other].extensions}
        if serving and answer.extensions.keys() - served:
            added.append(chip)
    return added


def _targets_by_chip(module: str, by_chip: Mapping[str, Answer]) -> dict[str, list[str]]:
    """Return what a module is compiled for, on each chip that gets it."""
    targets = {}
    for chip, answer in by_chip.items():
        if module in answer.extensions:
            targets[chip] = flags.targets(answer.extensions[module].device_flags) or [chip]
    return targets


def _fixed_targets(asked: Mapping[str, list[str]], by_chip: Mapping[str, Answer]) -> list[str]:
    """Return a module's targets if setup.py spells them out whatever the chip, and else none."""
    lists = list(asked.values())
    is_fixed = len(lists) == len(by_chip) > 1 and all(each == lists[0] for each in lists)
    return lists[0] if is_fixed else []


def _is_supported(backend: Backend, target: str, toolkit: str) -> bool:
    if not backend.scheme.known(target):
        return False
    for pattern, wanted in backend.toolchain.supports.items():
        if backend.scheme.matches(pattern, target) and not versions.meets(toolkit, wanted):
            return False
    return True


def _in_order(backend: Backend, targets: Iterable[str]) -> list[str]:
    return sorted(set(targets), key=lambda target: (backend.scheme.order(target) or (), target))


def _drop_rocm_unless_it_could_work(survey: Survey, trials: Trials) -> None:
    """Leave ROCm out where the code can't be translated, and setup.py has no branch for it."""
    if "rocm" not in survey.backends or "cuda" not in survey.backends:
        return
    on_rocm = _without_targets(survey.backends["rocm"].extensions)
    on_cuda = _without_targets(survey.backends["cuda"].extensions)
    has_own_branch = any(on_cuda.get(name) != each for name, each in on_rocm.items())
    code = trials.code_of(on_rocm.values())
    obstacle = sources.obstacle_to_hipify("\n".join(code.values()))
    if obstacle and not has_own_branch:
        del survey.backends["rocm"]
        survey.left_out["rocm"] = f"the sources use {obstacle}"


def _without_targets(extensions: Mapping[str, Extension]) -> dict[str, Extension]:
    return {
        name: dataclasses.replace(each, device_flags=flags.own(each.device_flags))
        for name, each in extensions.items()
    }


def _leave_host_modules_to_the_cpu(survey: Survey) -> None:
    """Build the CPU's modules once, where setup.py only adds others to them for a GPU."""
    if "cpu" not in survey.backends:
        return
    of_cpu = survey.backends["cpu"].extensions
    for name, found in list(survey.backends.items()):
        shared = of_cpu.keys() & found.extensions.keys()
        if name != "cpu" and all(found.extensions[each] == of_cpu[each] for each in shared):
            rest = {each: value for each, value in found.extensions.items() if each not in shared}
            survey.backends[name] = dataclasses.replace(found, extensions=rest)
