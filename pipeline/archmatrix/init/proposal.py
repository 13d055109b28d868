"""A first matrix.yaml and noxfile, from what is in a folder and in the machine."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.engine.inputs import project_files
from archmatrix.init import cmake_project, sections, starter, torch_extension
from archmatrix.init.loose_sources import LooseSources
from archmatrix.init.setup_py import migration
from archmatrix.init.sources import BackendPlan, name_from
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.system import files
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

NOXFILE = "import archmatrix\n\narchmatrix.register()\n"

_NOT_KERNELS = re.compile(r"(^|/)(tests?|examples?|benchmarks?|third_party|extern|vendor)/")
_NOT_OURS = re.compile(r"(^|/)(examples?|third_party|extern|vendor)/")
_FINDS_TORCH = re.compile(r"(?i:find_package)\s*\(\s*Torch\b")
_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)


@dataclass(frozen=True)
class Proposal:
    files: dict[str, str]
    notes: list[str]
    pyproject: str = ""
    """The text of pyproject.toml, with what it has to gain."""


@dataclass(frozen=True)
class _Body:
    """The lines of a matrix that depend on the kind of project, and notes on them."""

    lines: list[str]
    notes: list[str]


def propose(root: Path) -> Proposal:
    """Return the files to write for the project in `root`, and what its owner should know."""
    machine = dataclasses.replace(loader.default(), file=root / "matrix.yaml")
    paths = [os.path.relpath(path, root) for path in project_files.walk(machine, root)]
    own = [path for path in paths if not _NOT_KERNELS.search(path)]
    texts = {path: files.read_text(root / path) for path in own if path.endswith(_CODE)}
    projects = [Path(path).parent for path in own if os.path.basename(path) == "CMakeLists.txt"]
    has_sources = any(_is_source(root / path) for path in paths)
    new_files = {} if has_sources or projects else starter.FILES

    from_setup = migration.propose(machine)
    if from_setup.lines:
        body = _Body(lines=from_setup.lines, notes=[])
    elif new_files:
        body = _Body(lines=starter.lines(machine), notes=[])
    elif projects:
        body = _for_cmake(machine, projects, texts, paths)
    elif torch_extension.is_extension(texts):
        body = _for_torch_extension(machine, texts, paths)
    else:
        body = _for_loose_sources(machine, texts, paths)

    may_be_tests = [path for path in paths if not _NOT_OURS.search(path)]
    lines = [
        "# What to build, and for which hardware. `nox -l` lists the sessions that this gives.",
        "version: 1",
        "project:",
        f"  name: {name_from(root.name)}",
        *body.lines,
        *sections.test([*may_be_tests, *new_files]),
    ]
    if not from_setup.lines:
        lines += sections.wheel(own)
    proposed = {"matrix.yaml": "\n".join(lines) + "\n", "noxfile.py": NOXFILE, **new_files}
    notes = [*body.notes, *from_setup.notes]
    return Proposal(files=proposed, notes=notes, pyproject=from_setup.pyproject)


def _is_source(path: Path) -> bool:
    if path.suffix == ".py":
        return "triton.jit" in files.read_text(path)
    return path.suffix in (*_CODE, ".cl", ".metal")


def _for_cmake(
    machine: Matrix, projects: list[Path], texts: Mapping[str, str], paths: list[str]
) -> _Body:
    reading = _read_cmake_projects(machine, projects, paths)
    lines = []
    folders = {plan.source for plan in reading.plans.values()}
    if len(folders) == 1:  # it is then named once, under `project`
        lines.append(f"  {sections.source(folders.pop())}")
        for plan in reading.plans.values():
            plan.source = ""
    lines.append(
        "\naudit: native  # fail where a binary has only PTX or an older chip's code for a target"
    )
    lines += sections.backends(machine, reading.plans)
    if any(_finds_torch(machine.root / folder) for folder in projects):
        lines += torch_extension.torch_lines(texts, build_script="")
    return _Body(lines=lines, notes=reading.notes)


def _finds_torch(project: Path) -> bool:
    return bool(_FINDS_TORCH.search(files.read_text(project / "CMakeLists.txt")))


def _read_cmake_projects(
    machine: Matrix, projects: list[Path], paths: list[str]
) -> cmake_project.Reading:
    """Read each project that lies in no other. A backend goes to the first project that has it."""
    tops = [folder for folder in projects if set(folder.parents).isdisjoint(projects)]
    code = [machine.root / path for path in paths if path.endswith(_CODE)]
    texts = {path: files.read_text(path) for path in code}
    readings = {}
    for top in tops:
        readings[top] = cmake_project.read(machine.root / top, machine.backends, texts)
    # A project that is for one backend alone is the likelier home of that backend.
    tops.sort(key=lambda top: (len(readings[top].plans), len(top.parts), top))

    plans: dict[str, BackendPlan] = {}
    notes = []
    for top in tops:
        reading = readings[top]
        new = {name: plan for name, plan in reading.plans.items() if name not in plans}
        if not new:
            notes.append(
                f"{top} is left out: each of its backends has another project. "
                "Name it as a 'source'."
            )
            continue
        for plan in new.values():
            plan.source = str(top)
        plans |= new
        notes += reading.notes
    return cmake_project.Reading(plans=plans, notes=notes)


def _for_loose_sources(machine: Matrix, texts: Mapping[str, str], paths: list[str]) -> _Body:
    loose = LooseSources(texts, machine.backends)
    lines = list(sections.backends(machine, loose.plans))
    notes = list(loose.notes)
    if loose.kernels:
        lines += sections.kernels(loose.kernels, loose.support, paths)
    else:
        lines.append("\n# kernels:")
        lines.append("#   my_kernel: {sources: [src/my_kernel.cu], include_dirs: [include]}")
        notes.append("No source could be taken as a kernel. List yours under 'kernels'.")
    return _Body(lines=lines, notes=notes)


def _for_torch_extension(machine: Matrix, texts: Mapping[str, str], paths: list[str]) -> _Body:
    extension = torch_extension.read(texts, machine.backends)
    build_script = files.read_text(machine.root / "setup.py")
    kernels = {name_from(machine.root.name): extension.sources}
    lines = [
        *torch_extension.torch_lines(texts, build_script),
        *sections.backends(machine, extension.plans),
        *sections.kernels(kernels, {}, paths),
    ]
    return _Body(lines=lines, notes=extension.notes)
