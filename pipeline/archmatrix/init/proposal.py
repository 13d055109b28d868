"""A first matrix.yaml and noxfile, from what is in a folder and in the machine."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from archmatrix.engine.inputs import project_files
from archmatrix.init import cmake_project, torch_extension
from archmatrix.init.sources import BackendPlan, LooseSources, Sources, name_from
from archmatrix.machine.detected import devices
from archmatrix.matrix import loader
from archmatrix.matrix.objects import Matrix
from archmatrix.system import files
from archmatrix.system.suffixes import HEADER_SUFFIXES, SOURCE_SUFFIXES

NOXFILE = "import archmatrix\n\narchmatrix.register()\n"

_USUAL_TARGETS = {
    "cuda": ["sm_80", "sm_90"],
    "rocm": ["gfx90a", "gfx942"],
    "xpu": ["spir64"],
    "cpu": ["x86-64-v2"],
}
_NOT_KERNELS = re.compile(r"(^|/)(tests?|examples?|benchmarks?|third_party|extern|vendor)/")
_NOT_OURS = re.compile(r"(^|/)(examples?|third_party|extern|vendor)/")
_FINDS_TORCH = re.compile(r"(?i:find_package)\s*\(\s*Torch\b")
_CODE = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES)

_STARTER_KERNEL = """\
#include <cstdint>

extern "C" void scale(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}
"""
_STARTER_TEST = """\
import ctypes


def test_scale(artifact):
    values = (ctypes.c_float * 3)(1, 2, 3)
    artifact.cdll.scale(values, ctypes.c_int64(len(values)), ctypes.c_float(2))
    assert list(values) == [2, 4, 6]
"""
_STARTER = {"kernels/scale.cpp": _STARTER_KERNEL, "tests/test_scale.py": _STARTER_TEST}


class Proposal(NamedTuple):
    files: dict[str, str]
    notes: list[str]


def propose(root: Path) -> Proposal:
    """Return the files to write for the project in `root`, and what its owner should know about them."""
    machine = loader.default()._replace(file=root / "matrix.yaml")
    paths = [os.path.relpath(path, root) for path in project_files.walk(machine, root)]
    starter = {} if any(_is_source(root / path) for path in paths) else _STARTER
    own = [path for path in paths if not _NOT_KERNELS.search(path)]
    texts = {path: files.read_text(root / path) for path in own if path.endswith(_CODE)}
    if projects := [
        Path(path).parent for path in own if os.path.basename(path) == "CMakeLists.txt"
    ]:
        starter = {}
        body, notes = _for_cmake(machine, projects, paths)
        if any(
            _FINDS_TORCH.search(files.read_text(root / folder / "CMakeLists.txt"))
            for folder in projects
        ):
            body += torch_extension.torch_lines(texts, build_script="")
    elif torch_extension.is_one(texts):
        body, notes = _for_torch_extension(machine, texts, paths)
    else:
        body, notes = _for_loose_sources(machine, texts | starter, paths)
    lines = [
        "# What to build, and for which hardware. `nox -l` lists the sessions that this gives.",
        "version: 1",
        "project:",
        f"  name: {name_from(root.name)}",
        *body,
        *_test_lines([*(path for path in paths if not _NOT_OURS.search(path)), *starter]),
        *_wheel_lines(own),
    ]
    return Proposal(
        {"matrix.yaml": "\n".join(lines) + "\n", "noxfile.py": NOXFILE, **starter}, notes
    )


def _is_source(path: Path) -> bool:
    return path.suffix in (*_CODE, ".cl", ".metal") or (
        path.suffix == ".py" and "triton.jit" in files.read_text(path)
    )


def _for_cmake(
    machine: Matrix, projects: list[Path], paths: list[str]
) -> tuple[list[str], list[str]]:
    """Return the matrix's lines and notes. Where there are several projects, each backend gets the first for it."""
    tops = [folder for folder in projects if not set(folder.parents) & set(projects)]
    texts = {
        machine.root / path: files.read_text(machine.root / path)
        for path in paths
        if path.endswith(_CODE)
    }
    readings = {
        top: cmake_project.read(machine.root / top, machine.backends, texts) for top in tops
    }
    plans: dict[str, BackendPlan] = {}
    notes = []
    # A project that is for one backend alone is the likelier home of that backend.
    for top in sorted(tops, key=lambda top: (len(readings[top][0]), len(top.parts), top)):
        found, said = readings[top]
        new = {name: plan for name, plan in found.items() if name not in plans}
        for plan in new.values():
            plan.source = str(top)
        plans |= new
        notes += (
            said
            if new
            else [
                f"{top} is left out: each of its backends has another project. Name it as a 'source'."
            ]
        )
    folders = {plan.source for plan in plans.values()}
    audit = (
        "\naudit: native  # fail where a binary has only PTX or an older chip's code for a target"
    )
    if len(folders) > 1:
        return [audit, *_backend_lines(machine, plans)], notes
    for plan in plans.values():
        plan.source = ""
    source = f"  source: {_scalar(folders.pop())}  # its CMakeLists.txt is built unchanged"
    return [source, audit, *_backend_lines(machine, plans)], notes


def _for_loose_sources(
    machine: Matrix, texts: Mapping[str, str], paths: list[str]
) -> tuple[list[str], list[str]]:
    loose = LooseSources(texts, machine.backends)
    lines = list(_backend_lines(machine, loose.plans))
    if not loose.kernels:
        example = (
            "\n# kernels:\n#   my_kernel: {sources: [src/my_kernel.cu], include_dirs: [include]}"
        )
        return [*lines, example], [
            *loose.notes,
            "No source could be taken as a kernel. List yours under 'kernels'.",
        ]
    return [*lines, *_kernel_lines(loose.kernels, loose.support, paths)], loose.notes


def _for_torch_extension(
    machine: Matrix, texts: Mapping[str, str], paths: list[str]
) -> tuple[list[str], list[str]]:
    listed, plans, notes = torch_extension.plan(texts, machine.backends)
    lines = [
        *torch_extension.torch_lines(texts, files.read_text(machine.root / "setup.py")),
        *_backend_lines(machine, plans),
        *_kernel_lines({name_from(machine.root.name): listed}, {}, paths),
    ]
    return lines, notes


def _backend_lines(machine: Matrix, plans: Mapping[str, BackendPlan]) -> Iterator[str]:
    yield "\nbackends:  # any target builds on any machine: a missing compiler is fetched"
    backends = [machine.backends[name] for name in _USUAL_TARGETS if name in plans]
    for backend, found in zip(backends, devices(machine, backends), strict=True):
        # A chip's own SYCL target needs ocloc, which spir64 does without.
        here = [
            device.target for device in found.devices if device.target and backend.name != "xpu"
        ]
        remark = "found on this machine" if here else "common ones; add yours"
        yield f"  {backend.name}:"
        yield f"    targets: {_flow(dict.fromkeys(here or _USUAL_TARGETS[backend.name]))}  # {remark}"
        yield from (f"    {line}" for line in _plan_lines(plans[backend.name]))


def _plan_lines(plan: BackendPlan) -> Iterator[str]:
    if plan.source:
        yield f"source: {_scalar(plan.source)}  # its CMakeLists.txt is built unchanged"
    if plan.hipify:
        yield "hipify: true  # the CUDA sources are translated, in the build tree"
    if plan.libraries:
        yield f"libraries: {_flow(plan.libraries)}"
    if plan.suffixes:
        yield f"suffixes: {_flow(plan.suffixes)}  # files that hold device code"
    if plan.variables or plan.remove_flags:
        yield "cmake:"
    if plan.variables:
        yield f"  variables: {{{', '.join(f'{name}: {_scalar(value)}' for name, value in plan.variables.items())}}}"
    if plan.remove_flags:
        yield f"  remove_flags: {_flow(plan.remove_flags)}  # build for the target, not for this machine"


def _kernel_lines(
    kernels: Mapping[str, Sources], support: Sources, all_files: list[str]
) -> Iterator[str]:
    headers = (path for path in all_files if path.endswith(HEADER_SUFFIXES))
    include_dirs = sorted(
        {found[0] for path in headers if (found := re.match(r"(.*/)?include(?=/)", path))}
    )

    def unit(indent: str, sources: Sources) -> Iterator[str]:
        yield f"{indent}sources:"
        yield from (f"{indent}  {backend}: {_flow(paths)}" for backend, paths in sources.items())
        if include_dirs:
            yield f"{indent}include_dirs: {_flow(include_dirs)}"

    yield "\nkernels:  # they go into one shared library"
    for name, sources in kernels.items():
        yield f"  {name}:"
        yield from unit("    ", sources)
    if support:
        yield "\nsupport:  # sources with no kernel in them"
        yield from unit("  ", support)


def _test_lines(paths: list[str]) -> Iterator[str]:
    tests = sorted(
        {path.partition("/")[0] for path in paths if re.search(r"(^|/)test_\w+\.py$", path)}
    )
    yield "\n# CTest tests are found unaided. pytest gets the built library as the fixture `artifact`."
    yield f"test: {{pytest: {_flow(tests)}}}" if tests else "# test: {pytest: [tests]}"


def _wheel_lines(paths: list[str]) -> Iterator[str]:
    """Offer a wheel of the project's Python package. It is a comment, as the key makes builds bundle libraries."""
    packages = (
        re.fullmatch(r"(?:src/|python/)?(\w+)/__init__\.py", path) for path in sorted(paths)
    )
    if {"pyproject.toml", "setup.py"} & set(paths) and (
        package := next(filter(None, packages), None)
    ):
        yield "\n# With this line, `nox -s wheel` packs the package and every build into one wheel."
        yield f"# wheel: {{package: {package[1]}}}"


def _scalar(word: str) -> str:
    return (
        word
        if re.fullmatch(r"[A-Za-z_][\w./+-]*", word, re.A)
        else json.dumps(word, ensure_ascii=False)
    )


def _flow(words: Iterable[str]) -> str:
    return f"[{', '.join(map(_scalar, words))}]"
