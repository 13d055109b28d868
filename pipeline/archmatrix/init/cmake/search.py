"""Configures a project again and again, mending one fault at a time, until it suits a backend."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from archmatrix.init import sections
from archmatrix.init.cmake import faults, needs, remedies, trial
from archmatrix.init.cmake.faults import Fault, Kind
from archmatrix.init.cmake.trial import Trial
from archmatrix.init.scratch import Scratch
from archmatrix.init.sources import BackendPlan
from archmatrix.matrix.objects import Matrix
from archmatrix.system import console

_MOST_TRIALS = 10


@dataclass(frozen=True)
class Result:
    plan: BackendPlan
    fault: Fault | None
    """Set where no plan worked. This one then came nearest."""


class Search:
    """The search for one backend of one project. `other_lines` go into each matrix."""

    def __init__(
        self, machine: Matrix, scratch: Scratch, backend: str, other_lines: Sequence[str]
    ) -> None:
        self._machine = machine
        self._scratch = scratch
        self._backend = backend
        self._other_lines = other_lines
        self._trials: list[Trial] = []
        self._followed: list[BackendPlan] = []
        self._nearest: Result | None = None

    def configure(self, plan: BackendPlan) -> Trial:
        """Configure the project for the plan's first target, unless that has been done."""
        for earlier in self._trials:
            if earlier.plan == plan:
                return earlier
        console.say(f"{self._backend}: configuring for {_in_words(plan)}")
        lines = [*sections.backends(self._machine, {self._backend: plan}), *self._other_lines]
        done = trial.run(self._scratch.prepare(lines, configure_only=True), plan)
        self._trials.append(done)
        return done

    def run(self, plans: Iterable[BackendPlan]) -> Result | None:
        """Search from these plans. Returns None if the project has no use for the backend."""
        working = self._first_working(plans, previous=None)
        if not working:
            return self._nearest
        if working.target_variables:  # each target then has settings of its own
            for target in working.targets[1:]:
                alone = dataclasses.replace(working, targets=[target])
                fault = faults.of_configuring(self.configure(alone), alone.targets)
                if fault:
                    return Result(working, fault)
        return Result(working, fault=None)

    def _first_working(
        self, plans: Iterable[BackendPlan], previous: Fault | None
    ) -> BackendPlan | None:
        for plan in plans:
            if self._must_stop():
                return None
            working = self._follow(plan, previous)
            if working:
                return working
        return None

    def _must_stop(self) -> bool:
        fault = self._nearest.fault if self._nearest else None
        lacks_toolchain = fault is not None and fault.kind is Kind.MACHINE
        return lacks_toolchain or len(self._trials) >= _MOST_TRIALS

    def _follow(self, plan: BackendPlan, previous: Fault | None) -> BackendPlan | None:
        """Return the plan if it works, or else a working one that it leads to."""
        if plan in self._followed:
            return None
        self._followed.append(plan)
        tried = self.configure(plan)
        fault = faults.of_configuring(tried, plan.targets)
        if not fault:
            completed = needs.completed(tried)
            if completed != plan:
                return self._follow(completed, previous)
            fault = self._compile_sample(tried)
        if not fault:
            return plan
        if fault.kind is Kind.UNUSED or _is_same(fault, previous):
            return None  # the last change did nothing
        self._note(Result(plan, fault))
        return self._first_working(remedies.for_fault(tried, fault, plan.targets), fault)

    def _compile_sample(self, tried: Trial) -> Fault | None:
        sample = faults.sample(tried)
        if not sample:
            console.say(
                f"{self._backend}: no source was compiled, as each needs the project's own steps. "
                "The first build will check them, and their target."
            )
            return None
        console.say(f"{self._backend}: compiling {self._scratch.for_user(str(sample.source))}")
        return faults.of_compiling(tried, sample)

    def _note(self, result: Result) -> None:
        if not self._nearest or _nearness(result) >= _nearness(self._nearest):
            self._nearest = result


def _is_same(fault: Fault, other: Fault | None) -> bool:
    return other is not None and (fault.summary, fault.detail) == (other.summary, other.detail)


def _nearness(result: Result) -> tuple[int, int]:
    assert result.fault
    return result.fault.kind, -len(result.plan.variables)


def _in_words(plan: BackendPlan) -> str:
    target = plan.targets[0]
    variables = plan.variables | plan.target_variables.get(target, {})
    changes = [f"{name}={value}" for name, value in variables.items()]
    changes += [*plan.libraries, *plan.flags]
    changes += [f"no {flag}" for flag in plan.remove_flags]
    return f"{target} with {', '.join(changes)}" if changes else target
