"""A first matrix.yaml and noxfile, from what is in a folder and in the machine."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archmatrix.init import build_toml, sections, starter, torch_extension
from archmatrix.init.cmake import projects as cmake_projects
from archmatrix.init.loose_sources import LooseSources
from archmatrix.init.setup_py import migration
from archmatrix.init.sources import name_from
from archmatrix.init.triton import kernels as triton_kernels
from archmatrix.init.triton import launches
from archmatrix.matrix import loader, project_files
from archmatrix.matrix.objects import Matrix
from archmatrix.system import files
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

NOXFILE = "import archmatrix\n\narchmatrix.register()\n"

_NOT_KERNELS = re.compile(r"(^|/)(tests?|examples?|benchmarks?|third_party|extern|vendor)/")
_NOT_OURS = re.compile(r"(^|/)(examples?|third_party|extern|vendor)/")
_FINDS_TORCH = re.compile(r"(?i:find_package)\s*\(\s*Torch\b")
_USES_TRITON = re.compile(r"\btriton\.jit\b|\bfrom triton import .*\bjit\b")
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
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Other files to write, by name and text."""
    serves_python_tests: bool = True
    """False where the project's Python tests likely need bindings that the matrix doesn't build."""


def propose(root: Path) -> Proposal:
    """Return the files to write for the project in `root`, and what its owner should know."""
    machine = dataclasses.replace(loader.default(), file=root / "matrix.yaml")
    paths = [os.path.relpath(path, root) for path in project_files.walk(machine, root)]
    own = [path for path in paths if not _NOT_KERNELS.search(path)]
    texts = {path: files.read_text(root / path) for path in own if path.endswith(_CODE)}
    projects = [Path(path).parent for path in own if os.path.basename(path) == "CMakeLists.txt"]
    has_sources = any(_is_source(root / path) for path in paths)
    triton = triton_kernels.find(_triton_texts(root, own))

    for_hub = build_toml.translate(machine, texts)
    from_setup = migration.Migration() if for_hub else migration.propose(machine)
    if for_hub:
        body = _Body(lines=for_hub.lines, notes=for_hub.notes)
    elif from_setup.lines:
        body = _Body(lines=from_setup.lines, notes=[])
    elif not has_sources and not projects:
        body = _Body(lines=starter.lines(machine), notes=[], files=starter.FILES)
    elif projects:
        body = _for_cmake(machine, projects, texts)
    elif torch_extension.is_extension(texts):
        body = _for_torch_extension(machine, texts, paths)
    elif triton and not LooseSources(texts, machine.backends).kernels:
        offer = launches.offer(machine, triton)
        body = _Body(lines=offer.lines, notes=offer.notes, files=offer.files)
    else:
        body = _for_loose_sources(machine, texts, paths)
    if triton and not for_hub and launches.FILE not in body.files:
        body.notes.append(launches.note_for_mixed_project(triton))

    may_be_tests = [path for path in paths if not _NOT_OURS.search(path)]
    lines = [
        "# What to build, and for which hardware. `nox -l` lists the sessions that this gives.",
        "version: 1",
        "project:",
        f"  name: {name_from(root.name)}",
        *body.lines,
        *sections.test([*may_be_tests, *body.files], as_comment=not body.serves_python_tests),
    ]
    if not from_setup.lines and not for_hub:
        lines += sections.wheel(own)
    proposed = {"matrix.yaml": "\n".join(lines) + "\n", "noxfile.py": NOXFILE, **body.files}
    notes = [*body.notes, *from_setup.notes]
    return Proposal(files=proposed, notes=notes, pyproject=from_setup.pyproject)


def _is_source(path: Path) -> bool:
    if path.suffix == ".py":
        return bool(_USES_TRITON.search(files.read_text(path)))
    return path.suffix in (*_CODE, ".cl", ".metal")


def _triton_texts(root: Path, paths: list[str]) -> dict[str, str]:
    texts = {path: files.read_text(root / path) for path in paths if path.endswith(".py")}
    return {path: text for path, text in texts.items() if _USES_TRITON.search(text)}


def _for_cmake(machine: Matrix, projects: list[Path], texts: Mapping[str, str]) -> _Body:
    torch_lines = []
    if any(_finds_torch(machine.root / folder) for folder in projects):
        torch_lines = torch_extension.torch_lines(texts, build_script="")
    found = cmake_projects.examine(machine, projects, torch_lines)
    lines = []
    folders = {plan.source for plan in found.plans.values()}
    if len(folders) == 1:  # it is then named once, under `project`
        lines.append(f"  {sections.source(folders.pop())}")
        for plan in found.plans.values():
            plan.source = ""
    lines.append(
        "\naudit: native  # fail where a binary has only PTX or an older chip's code for a target"
    )
    lines += sections.backends(machine, found.plans)
    return _Body(lines=[*lines, *torch_lines], notes=found.notes, serves_python_tests=False)


def _finds_torch(project: Path) -> bool:
    return bool(_FINDS_TORCH.search(files.read_text(project / "CMakeLists.txt")))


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
