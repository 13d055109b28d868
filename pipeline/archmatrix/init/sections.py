"""Writes the sections of a proposed matrix, as lines of commented YAML."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from archmatrix.init.sources import BackendPlan, Sources
from archmatrix.machine.detected import devices
from archmatrix.matrix.objects import Matrix
from archmatrix.system.suffixes import HEADER_SUFFIXES

USUAL_TARGETS = {
    "cuda": ["sm_80", "sm_90"],
    "rocm": ["gfx90a", "gfx942"],
    "xpu": ["spir64"],
    "cpu": ["x86-64-v2"],
}
_INCLUDE_DIR = re.compile(r"(.*/)?include(?=/)")
_TEST_FILE = re.compile(r"(^|/)test_\w+\.py$")
_PACKAGE = re.compile(r"(?:src/|python/)?(\w+)/__init__\.py")


def source(folder: str) -> str:
    return f"source: {_scalar(folder)}  # its CMakeLists.txt is built unchanged"


def detected_targets(machine: Matrix, name: str) -> list[str]:
    """Return the targets of this machine's devices for a backend."""
    if name == "xpu":  # a chip's own SYCL target needs ocloc, which spir64 does without
        return []
    (found,) = devices(machine, [machine.backends[name]])
    targets = [device.target for device in found.devices if device.target]
    return list(dict.fromkeys(targets))


def default_targets(machine: Matrix, name: str) -> list[str]:
    """Return this machine's targets for a backend, or else common ones."""
    return detected_targets(machine, name) or USUAL_TARGETS[name]


def backends(machine: Matrix, plans: Mapping[str, BackendPlan]) -> Iterator[str]:
    yield "\nbackends:  # any target builds on any machine: a missing compiler is fetched"
    for name in USUAL_TARGETS:
        if name not in plans:
            continue
        plan = plans[name]
        lines = list(_backend_lines(machine, name, plan))
        if plan.fault:
            lines = [f"# {line}" for line in (f"Not working: {plan.fault}", *lines)]
        yield from _indented(2, lines)


def _backend_lines(machine: Matrix, name: str, plan: BackendPlan) -> Iterator[str]:
    targets = plan.targets or default_targets(machine, name)
    yield f"{name}:"
    if plan.target_variables:
        yield "  targets:  # the project has an option for each"
        for target in targets:
            variables = _flow_map(plan.target_variables[target])
            yield f"    - {{name: {_scalar(target)}, cmake: {{variables: {variables}}}}}"
    else:
        yield f"  targets: {_flow(targets)}  # add others that you need"
    yield from _indented(2, _plan_lines(plan))


def _plan_lines(plan: BackendPlan) -> Iterator[str]:
    if plan.source:
        yield source(plan.source)
    if plan.hipify:
        yield "hipify: true  # the CUDA sources are translated, in the build tree"
    if plan.libraries:
        yield f"libraries: {_flow(plan.libraries)}"
    if plan.suffixes:
        yield f"suffixes: {_flow(plan.suffixes)}  # files that hold device code"
    if plan.uses_toolkits_cxx:
        yield "toolchain: {host_compiler: toolchain}  # it compiles the C++ sources too"
    if plan.variables or plan.flags or plan.link_flags or plan.remove_flags:
        yield "cmake:"
    if plan.variables:
        yield f"  variables: {_flow_map(plan.variables)}"
    if plan.flags:
        yield f"  flags: {_flow(plan.flags)}"
    if plan.link_flags:
        yield f"  link_flags: {_flow(plan.link_flags)}"
    if plan.remove_flags:
        flags = _flow(plan.remove_flags)
        yield f"  remove_flags: {flags}  # these would displace the target"


def kernels(by_name: Mapping[str, Sources], support: Sources, paths: list[str]) -> Iterator[str]:
    """Yield the keys `kernels` and `support`. `paths` are all the project's files."""
    include_dirs = _include_dirs(paths)
    yield "\nkernels:  # they go into one shared library"
    for name, sources in by_name.items():
        yield f"  {name}:"
        yield from _indented(4, _unit_lines(sources, include_dirs))
    if support:
        yield "\nsupport:  # sources with no kernel in them"
        yield from _indented(2, _unit_lines(support, include_dirs))


def _include_dirs(paths: list[str]) -> list[str]:
    folders = set()
    for path in paths:
        folder = _INCLUDE_DIR.match(path)
        if folder and path.endswith(HEADER_SUFFIXES):
            folders.add(folder[0])
    return sorted(folders)


def _unit_lines(sources: Sources, include_dirs: list[str]) -> Iterator[str]:
    yield "sources:"
    for backend, paths in sources.items():
        yield f"  {backend}: {_flow(paths)}"
    if include_dirs:
        yield f"include_dirs: {_flow(include_dirs)}"


def test(paths: list[str], *, as_comment: bool = False) -> Iterator[str]:
    test_files = [path for path in paths if _TEST_FILE.search(path)]
    tops = sorted({path.partition("/")[0] for path in test_files})
    yield (
        "\n# CTest tests are found unaided. "
        "pytest gets the built library as the fixture `artifact`."
    )
    line = f"test: {{pytest: {_flow(tops or ['tests'])}}}"
    yield line if tops and not as_comment else f"# {line}"


def wheel(paths: list[str]) -> Iterator[str]:
    """Offer a wheel of the project's Python package.

    The offer is a comment, as the key makes builds bundle libraries.
    """
    if "pyproject.toml" not in paths and "setup.py" not in paths:
        return
    package = _first_package(paths)
    if package:
        yield "\n# With this line, `nox -s wheel` packs the package and every build into one wheel."
        yield f"# wheel: {{package: {package}}}"


def _first_package(paths: list[str]) -> str | None:
    for path in sorted(paths):
        package = _PACKAGE.fullmatch(path)
        if package and package[1] not in ("python", "src", "test", "tests"):
            return package[1]
    return None


def _indented(spaces: int, lines: Iterable[str]) -> list[str]:
    return [" " * spaces + line for line in lines]


def _scalar(word: str) -> str:
    """Return a word as YAML, in quotes unless it is plainly text."""
    if re.fullmatch(r"[A-Za-z_][\w./+-]*", word, re.A):
        return word
    return json.dumps(word, ensure_ascii=False)


def _flow(words: Iterable[str]) -> str:
    items = [_scalar(word) for word in words]
    return "[" + ", ".join(items) + "]"


def _flow_map(values: Mapping[str, str]) -> str:
    entries = [f"{name}: {_scalar(value)}" for name, value in values.items()]
    return "{" + ", ".join(entries) + "}"
