"""Sorts the sources of a folder that has no CMake project into kernels."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from pathlib import Path

from archmatrix.init import sources
from archmatrix.init.sources import BackendPlan, Sources
from archmatrix.model.spec import Backend
from archmatrix.system.suffixes import SOURCE_SUFFIXES

_GPU_BACKENDS = ("cuda", "rocm")
_GENERIC_STEMS = ("cpu", "gpu", "cuda", "hip", "sycl", "kernel")
_BINDINGS = ("Python.h", "pybind11/", "nanobind/")


class LooseSources:
    """A folder's kernels, its other sources, and a plan for each backend that they need.

    `texts` holds its sources and headers.
    """

    def __init__(self, texts: Mapping[str, str], backends: Mapping[str, Backend]) -> None:
        self.kernels: dict[str, Sources] = {}
        self.support: Sources = {}
        self.notes: list[str] = []
        self._texts = texts
        self._hipified: set[str] = set()

        code = [path for path in texts if path.endswith(SOURCE_SUFFIXES)]
        written_for = [sources.backends_of(path, texts[path]) for path in code]
        # Where the project has HIP sources of its own, those are its port.
        self._may_hipify = ["rocm"] not in written_for
        for path in code:
            self._add(path)

        with_kernels: set[str] = set().union(*self.kernels.values())
        self.support = {name: paths for name, paths in self.support.items() if name in with_kernels}
        with_sources: set[str] = set().union(*written_for)
        planned = with_kernels or with_sources or {"cpu"}
        self.plans = {name: self._plan(backends[name]) for name in planned}

    def _with_headers(self, path: str) -> list[str]:
        """Return the file's text, and that of each of the project's headers that it may include."""
        return [self._texts[each] for each in sources.with_headers([path], self._texts)]

    def _add(self, path: str) -> None:
        """List a source under a kernel or under `support`, or note why it is left out."""
        text = "\n".join(self._with_headers(path))
        if sources.includes_any(text, _BINDINGS):
            self.notes.append(f"{path} is left out: it needs Python's headers")
            return
        if sources.PROGRAM.search(self._texts[path]):
            self.notes.append(f"{path} is left out: it is a program, not a kernel")
            return

        backends = sources.backends_of(path, text)
        if backends == ["cuda"] and self._may_hipify:
            obstacle = sources.obstacle_to_hipify(text)
            if obstacle:
                self.notes.append(f"{path} is listed for cuda only: it uses {obstacle}")
            else:
                backends.append("rocm")
                self._hipified.add(path)

        for backend in backends:
            if backend in _GPU_BACKENDS and "__global__" not in text:
                unit = self.support
            else:
                unit = self.kernels.setdefault(_kernel_name(Path(path)), {})
            unit.setdefault(backend, []).append(glob.escape(path))

    def _plan(self, backend: Backend) -> BackendPlan:
        of_kernels: set[str] = set()
        for kernel in self.kernels.values():
            of_kernels.update(kernel.get(backend.name, ()))
        listed = of_kernels.union(self.support.get(backend.name, ()))
        paths = [path for path in self._texts if glob.escape(path) in listed]

        texts = []
        for path in paths:
            texts += self._with_headers(path)
        hipify = backend.name == "rocm" and not self._hipified.isdisjoint(paths)
        plan = sources.plan_for(backend, texts, hipify=hipify)

        unusual_suffixes = {Path(path).suffix for path in of_kernels} - set(backend.suffixes)
        if backend.suffixes and unusual_suffixes:
            plan.suffixes = [*backend.suffixes, *sorted(unusual_suffixes)]
        return plan


def _kernel_name(file: Path) -> str:
    """Name a kernel after its file, or after the folder of one such as `scale/gpu.cu`."""
    if file.stem in _GENERIC_STEMS and file.parent.name:
        return sources.name_from(file.parent.name)
    return sources.name_from(file.stem)
