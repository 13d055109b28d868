"""Reads source files: which backends they are for, and which vendor libraries they use."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from archmatrix.model.spec import Backend
from archmatrix.system import includes as scanner

Sources = dict[str, list[str]]
"""Paths by backend."""

PROGRAM = re.compile(r"\bint\s+main\s*\(")
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(if\w*|endif)\b[ \t]*(.*)", re.M)
_LACKING_IN_HIP = ("mma.h", "cuda/", "cuda_pipeline", "cutlass/", "cute/", "cooperative_groups/")
_ABOUT_THE_VENDOR = re.compile(r"HIP|CUDA|ROCM|AMD|NVIDIA|NVCC")
_INCLUDE_GUARD = re.compile(r"\w+_(H|HH|HPP|CUH)_*\s*")
_NOT_PORTABLE = {
    "inline PTX": r"\basm\b\s*(volatile|__volatile__)?\s*\(|\b__asm__\b",
    "warp masks, which have 64 bits on AMD": (
        r"\b__(shfl\w*|ballot|any|all|match_\w+|reduce_\w+)_sync\b|\b__syncwarp\b"
    ),
}


@dataclass
class BackendPlan:
    """What to write under one backend."""

    targets: list[str] = field(default_factory=list)
    """Where this is empty, they are this machine's, or else common ones."""
    source: str = ""
    libraries: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    target_variables: dict[str, dict[str, str]] = field(default_factory=dict)
    """CMake variables that are for one target only, by target."""
    flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    remove_flags: list[str] = field(default_factory=list)
    suffixes: list[str] = field(default_factory=list)
    hipify: bool = False
    uses_toolkits_cxx: bool = False
    fault: str = ""
    """Why it does not work, in one line. The backend is then written as a comment."""

    @property
    def compiles_cxx_as_hip(self) -> bool:
        return self.uses_toolkits_cxx or "CMAKE_CXX_COMPILER" in self.variables


@dataclass(frozen=True)
class _Condition:
    """An `#if` whose `#endif` is still to come."""

    start: int
    is_optional: bool


def includes(text: str, *, always: bool = False) -> list[str]:
    """Return the headers that a file includes, except those behind an optional feature's `#if`.

    With `always`, those behind an `#if` for the GPU's vendor are left out too.
    """
    optional = _optional_spans(text, vendor_is_optional=always)
    names = []
    for reference in scanner.scan(text):
        if reference.kind != "include" or not reference.name:
            continue
        if not any(reference.position in span for span in optional):
            names.append(reference.name)
    return names


def _optional_spans(text: str, *, vendor_is_optional: bool) -> list[range]:
    """Return the stretches of a file, from `#if` to `#endif`, that a compile may leave out."""
    spans = []
    open_conditions: list[_Condition] = []
    for found in _CONDITION.finditer(text):
        directive, expression = found.groups()
        if directive != "endif":
            if directive == "ifndef" and _INCLUDE_GUARD.fullmatch(expression):
                is_optional = False
            elif _ABOUT_THE_VENDOR.search(expression):
                is_optional = vendor_is_optional
            else:
                is_optional = True
            open_conditions.append(_Condition(start=found.start(), is_optional=is_optional))
        elif open_conditions:
            condition = open_conditions.pop()
            if condition.is_optional:
                spans.append(range(condition.start, found.end()))
    return spans


def with_headers(paths: Iterable[str], texts: Mapping[str, str]) -> list[str]:
    """Return these files, and each of the project's headers that they may include."""
    found = list(dict.fromkeys(paths))
    for current in found:  # grows as it goes
        for name in includes(texts[current]):
            ending = "/" + name.rpartition("../")[2].removeprefix("./")
            matches = [other for other in texts if f"/{other}".endswith(ending)]
            found += [other for other in matches if other not in found]
    return found


def includes_any(text: str, starts: tuple[str, ...]) -> bool:
    return any(name.startswith(starts) for name in scanner.headers(text))


def is_hip_only(text: str) -> bool:
    return "hip/hip_runtime.h" in includes(text, always=True)


def backends_of(path: str, text: str) -> list[str]:
    """Return the backends that a source is written for."""
    if is_hip_only(text):
        return ["rocm"]
    gpus = []
    if path.endswith(".cu") or includes_any(text, ("cuda",)):
        gpus.append("cuda")
    if path.endswith(".hip") or re.search(r"__HIP|hip/hip_runtime", text):
        gpus.append("rocm")
    if gpus:
        return gpus
    return ["xpu" if "sycl/sycl.hpp" in text else "cpu"]


def libraries_for(backend: Backend, names: Iterable[str], texts: Iterable[str]) -> list[str]:
    """Return the backend's libraries that provide one of `names`, or what the sources use."""
    libraries = backend.toolchain.libraries
    if not libraries:
        return []
    # Calls count only for a library that has no header of its own.
    call_patterns = []
    for library in libraries.values():
        if library.symbols and not library.headers:
            call_patterns.append(re.compile(rf"\b(?:{library.symbols})(?=\s*\()"))

    used = set(names)
    for text in texts:
        used.update(includes(text))
        for pattern in call_patterns:
            used.update(call[0] for call in pattern.finditer(text))

    needed = []
    for name, library in libraries.items():
        if any(library.provides(each) for each in used):
            needed.append(name)
    return needed


def obstacle_to_hipify(text: str) -> str | None:
    """Return what CUDA code uses that no translator can give to HIP, if anything."""
    if includes_any(text, _LACKING_IN_HIP):
        return "a header that HIP lacks"
    for obstacle, pattern in _NOT_PORTABLE.items():
        if re.search(pattern, text):
            return obstacle
    return None


def plan_for(backend: Backend, texts: Collection[str], *, hipify: bool) -> BackendPlan:
    """Return the plan for compiling these sources and headers, with the libraries that they use."""
    hip_headers = []
    if hipify:
        for text in texts:
            hip_headers += [_hip_counterpart(header) for header in includes(text)]
    return BackendPlan(hipify=hipify, libraries=libraries_for(backend, hip_headers, texts))


def _hip_counterpart(header: str) -> str:
    """Return AMD's counterpart to a CUDA library's header, such as hipblas.h for cublas_v2.h."""
    library = re.match(r"cu(blasLt|blas|sparse|solver|rand|fft)", header)
    if library:
        return f"hip{library[1].lower()}.h"
    return re.sub(r"^cub/", "hipcub/", header)


def name_from(text: str) -> str:
    """Return a folder's or a file's name as one that a matrix allows."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60] or "kernels"
