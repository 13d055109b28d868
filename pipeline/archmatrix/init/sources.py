"""Reads source files: which backends they are for, and which vendor libraries they use."""

from __future__ import annotations

import glob
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from archmatrix.model.spec import Backend
from archmatrix.system import includes as scanner
from archmatrix.system.suffixes import SOURCE_SUFFIXES

Sources = dict[str, list[str]]
"""Paths by backend."""

_GPU_BACKENDS = ("cuda", "rocm")
_GENERIC_STEMS = ("cpu", "gpu", "cuda", "hip", "sycl", "kernel")
PROGRAM = re.compile(r"\bint\s+main\s*\(")
_BINDINGS = ("Python.h", "pybind11/", "nanobind/")
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(if\w*|endif)\b[ \t]*(.*)", re.M)
_LACKING_IN_HIP = ("mma.h", "cuda/", "cuda_pipeline", "cutlass/", "cute/", "cooperative_groups/")
_ABOUT_THE_VENDOR = re.compile(r"HIP|CUDA|ROCM|AMD|NVIDIA|NVCC")
_INCLUDE_GUARD = re.compile(r"\w+_(H|HH|HPP|CUH)_*\s*")
_NOT_PORTABLE = {
    "inline PTX": r"\basm\b\s*(volatile|__volatile__)?\s*\(|\b__asm__\b",
    "warp masks, which have 64 bits on AMD": r"\b__(shfl\w*|ballot|any|all|match_\w+|reduce_\w+)_sync\b|\b__syncwarp\b",
}


@dataclass
class BackendPlan:
    """What to write under one backend."""

    source: str = ""
    libraries: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    remove_flags: list[str] = field(default_factory=list)
    suffixes: list[str] = field(default_factory=list)
    hipify: bool = False


def includes(text: str, *, always: bool = False) -> list[str]:
    """Return the headers that a file includes, except those behind an `#if` for some optional feature.

    With `always`, those behind an `#if` for the GPU's vendor are left out too.
    """
    optional: list[range] = []
    open_conditions: list[tuple[int, bool]] = []
    for condition in _CONDITION.finditer(text):
        directive, rest = condition.groups()
        if directive != "endif":
            is_guard = directive == "ifndef" and _INCLUDE_GUARD.fullmatch(rest)
            counts = is_guard or (not always and _ABOUT_THE_VENDOR.search(rest))
            open_conditions.append((condition.start(), bool(counts)))
        elif open_conditions:
            start, is_counted = open_conditions.pop()
            if not is_counted:
                optional.append(range(start, condition.end()))
    included = [each for each in scanner.scan(text) if each.kind == "include" and each.name]
    return [each.name for each in included if not any(each.position in span for span in optional)]


def _includes_any(text: str, starts: tuple[str, ...]) -> bool:
    return any(name.startswith(starts) for name in scanner.headers(text))


def is_hip_only(text: str) -> bool:
    return "hip/hip_runtime.h" in includes(text, always=True)


def libraries_for(backend: Backend, names: Iterable[str], texts: Iterable[str]) -> list[str]:
    """Return the backend's libraries that provide one of `names`, or something that the sources use."""
    used, known = set(names), backend.toolchain.libraries
    # Calls count only for a library that has no header of its own.
    calls = [
        re.compile(rf"\b(?:{one.symbols})(?=\s*\()")
        for one in known.values()
        if one.symbols and not one.headers
    ]
    for text in texts if known else ():
        used.update(includes(text), (found[0] for call in calls for found in call.finditer(text)))
    return [name for name, library in known.items() if any(map(library.provides, used))]


def obstacle_to_hipify(text: str) -> str | None:
    """Return what CUDA code uses that no translator can give to HIP, if anything."""
    if _includes_any(text, _LACKING_IN_HIP):
        return "a header that HIP lacks"
    return next((why for why, pattern in _NOT_PORTABLE.items() if re.search(pattern, text)), None)


def plan_for(backend: Backend, texts: Collection[str], *, hipify: bool) -> BackendPlan:
    """Return the plan for compiling these sources and headers, with the libraries that they use."""
    translated = [_translated(name) for text in texts for name in includes(text)] if hipify else []
    return BackendPlan(hipify=hipify, libraries=libraries_for(backend, translated, texts))


def name_from(text: str) -> str:
    """Return a folder's or a file's name as one that a matrix allows."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:60] or "kernels"


class LooseSources:
    """The sources of a folder with no CMake project, sorted into kernels. `texts` holds its sources and headers."""

    def __init__(self, texts: Mapping[str, str], backends: Mapping[str, Backend]) -> None:
        self.kernels: dict[str, Sources] = {}
        self.support: Sources = {}
        self.notes: list[str] = []
        self.plans: dict[str, BackendPlan] = {}
        self._texts = texts
        self._hipified: set[str] = set()
        code = [path for path in texts if path.endswith(SOURCE_SUFFIXES)]
        # Where the project has HIP sources of its own, those are its port.
        self._may_hipify = not any(_vendors(path, texts[path]) == ["rocm"] for path in code)
        for path in code:
            self._add(path)
        in_use = {name for sources in self.kernels.values() for name in sources}
        self.support = {name: paths for name, paths in self.support.items() if name in in_use}
        for name in (
            in_use or {name for path in code for name in _vendors(path, texts[path])} or {"cpu"}
        ):
            self.plans[name] = self._plan(backends[name])

    def _with_headers(self, path: str) -> list[str]:
        """Return the file's text, and that of each of the project's headers that it may include."""
        found = [path]
        for current in found:  # grows as it goes
            for name in includes(self._texts[current]):
                ending = f"/{name.rpartition('../')[2]}"
                found += [
                    other
                    for other in self._texts
                    if f"/{other}".endswith(ending) and other not in found
                ]
        return [self._texts[each] for each in found]

    def _add(self, path: str) -> None:
        text = "\n".join(self._with_headers(path))
        if PROGRAM.search(self._texts[path]) or _includes_any(text, _BINDINGS):
            what = (
                "needs Python's headers"
                if _includes_any(text, _BINDINGS)
                else "is a program, not a kernel"
            )
            self.notes.append(f"{path} is left out: it {what}")
            return
        vendors = _vendors(path, text)
        if vendors == ["cuda"] and self._may_hipify:
            if obstacle := obstacle_to_hipify(text):
                self.notes.append(f"{path} is listed for cuda only: it uses {obstacle}")
            else:
                vendors.append("rocm")
                self._hipified.add(path)
        file = Path(path)
        kernel = name_from(
            file.parent.name if file.stem in _GENERIC_STEMS and file.parent.name else file.stem
        )
        for backend in vendors:
            helper = backend in _GPU_BACKENDS and "__global__" not in text
            sources = self.support if helper else self.kernels.setdefault(kernel, {})
            sources.setdefault(backend, []).append(glob.escape(path))

    def _plan(self, backend: Backend) -> BackendPlan:
        listed = {
            path
            for sources in (*self.kernels.values(), self.support)
            for path in sources.get(backend.name, ())
        }
        paths = [path for path in self._texts if glob.escape(path) in listed]
        texts = [text for path in paths for text in self._with_headers(path)]
        plan = plan_for(
            backend, texts, hipify=backend.name == "rocm" and not self._hipified.isdisjoint(paths)
        )
        endings = {
            Path(path).suffix
            for sources in self.kernels.values()
            for path in sources.get(backend.name, ())
        }
        if backend.suffixes and (others := sorted(endings - set(backend.suffixes))):
            plan.suffixes = [*backend.suffixes, *others]
        return plan


def _translated(header: str) -> str:
    """Return the header of AMD's counterpart to a CUDA library, such as hipblas.h for cublas_v2.h."""
    found = re.match(r"cu(blasLt|blas|sparse|solver|rand|fft)", header)
    return f"hip{found[1].lower()}.h" if found else re.sub(r"^cub/", "hipcub/", header)


def _vendors(path: str, text: str) -> list[str]:
    hip = path.endswith(".hip") or re.search(r"__HIP|hip/hip_runtime", text)
    cuda = path.endswith(".cu") or _includes_any(text, ("cuda",))
    if is_hip_only(text):
        return ["rocm"]
    if gpus := [backend for backend, found in (("cuda", cuda), ("rocm", hip)) if found]:
        return gpus
    return ["xpu" if "sycl/sycl.hpp" in text else "cpu"]
