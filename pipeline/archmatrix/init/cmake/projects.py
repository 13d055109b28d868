"""Gives each backend to the first of a folder's CMake projects that builds for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.init import scratch, sections
from archmatrix.init.cmake import options, remedies, signs
from archmatrix.init.cmake.faults import Kind
from archmatrix.init.cmake.search import Result, Search
from archmatrix.init.cmake.signs import GPUS
from archmatrix.init.cmake.trial import Trial
from archmatrix.init.scratch import Scratch
from archmatrix.init.sources import BackendPlan
from archmatrix.matrix.objects import Matrix
from archmatrix.system import console

_MOST_PROJECTS = 6
_ANNOUNCEMENT = (
    "Running the project's CMake files on a temporary copy, to find the settings that work.\n"
    "Where the project uses CUDA or ROCm and no toolkit is installed, one is downloaded "
    "(ROCm's is about 820 MB).\n"
    "With ARCHMATRIX_TOOLCHAIN=system none is, and that backend is written as a comment."
)


@dataclass
class Findings:
    plans: dict[str, BackendPlan] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def has_working(self, backend: str) -> bool:
        return backend in self.plans and not self.plans[backend].fault


def examine(machine: Matrix, folders: Sequence[Path], other_lines: Sequence[str]) -> Findings:
    """Try each project that lies in no other. `other_lines` are the rest of the matrix."""
    tops = [folder for folder in folders if set(folder.parents).isdisjoint(folders)]
    tops.sort(key=lambda top: (len(top.parts), top))
    console.say(_ANNOUNCEMENT)
    findings = Findings()
    with scratch.copy_of(machine) as copy:
        for top in tops[:_MOST_PROJECTS]:
            if len(tops) > 1:
                console.say(f"Trying the project in {top}")
            _Project(machine, copy, top, other_lines, findings).examine()

    used = {plan.source for plan in findings.plans.values()}
    for top in tops:
        if str(top) not in used and len(tops) > 1:
            findings.notes.append(f"{top} is left out. To build it, name it as a 'source'.")
    if not any(findings.has_working(name) for name in findings.plans):
        findings.notes.append(
            "No backend works yet. Mend the fault, then uncomment the backend in matrix.yaml, "
            "or delete that file and run `archmatrix init` again."
        )
    return findings


@dataclass(frozen=True)
class _Project:
    machine: Matrix
    copy: Scratch
    folder: Path
    other_lines: Sequence[str]
    findings: Findings

    def examine(self) -> None:
        # A configure for the CPU downloads no toolkit, and shows which are worth trying.
        on_cpu = self._search("cpu")
        first = on_cpu.configure(self._plain("cpu"))
        results = {}
        if not self.findings.has_working("cpu"):
            results["cpu"] = on_cpu.run([first.plan])
        for name in GPUS:
            if not self.findings.has_working(name):
                results[name] = self._search(name).run(self._starts(first, name))

        found = {name: result for name, result in results.items() if result}
        uses_gpu = any(name in GPUS for name in found)
        for name, result in found.items():
            self._record(name, result, uses_gpu=uses_gpu)

    def _search(self, backend: str) -> Search:
        return Search(self.machine, self.copy, backend, self.other_lines)

    def _plain(self, backend: str) -> BackendPlan:
        targets = sections.default_targets(self.machine, backend)
        return BackendPlan(targets=list(targets), source=str(self.folder))

    def _starts(self, first: Trial, backend: str) -> Iterator[BackendPlan]:
        """Yield the plans from which to search for a GPU backend."""
        gpu = GPUS[backend]
        plain = self._plain(backend)
        is_sought = signs.is_sought(first, gpu)
        if is_sought:
            yield plain
        switches = remedies.turning_on(first, gpu)
        yield from remedies.switched(plain, switches)

        for_extras = options.turning_on(first, gpu)
        if for_extras and not switches and not is_sought:
            name, _ = for_extras[0]
            self.findings.notes.append(
                f"{backend} is left out: only {name} asks for it, which is not for the library."
            )

    def _record(self, name: str, result: Result, *, uses_gpu: bool) -> None:
        plan, fault = result.plan, result.fault
        if not fault:
            self.findings.plans[name] = plan
            return
        # A project for one kind of device has no fault in not building for another.
        if fault.kind is Kind.OTHER_GPU and uses_gpu:
            self.findings.notes.append(f"{name} is left out: {fault.summary}.")
            return
        plan.fault = fault.summary
        self.findings.plans.setdefault(name, plan)
        note = f"{name} is commented out: {fault.summary}.\n{self.copy.for_user(fault.detail)}"
        self.findings.notes.append(note.rstrip())
