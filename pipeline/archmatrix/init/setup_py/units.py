"""Turns setup.py's extensions into the matrix's modules and kernels.

torch's builder gives `nvcc` flags to GPU files alone and `cxx` flags to the others. So a module's
GPU files become a kernel with `flags`, and its other files are its own, with `host_flags`.
"""

from __future__ import annotations

import dataclasses
import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from archmatrix.init import sources
from archmatrix.init.setup_py import flags
from archmatrix.init.setup_py.survey import Survey
from archmatrix.init.setup_py.trials import Extension, Trials
from archmatrix.model.spec import Backend
from archmatrix.system import files

Entry = dict[str, Any]
ByBackend = Mapping[str, Extension]

_ALWAYS_LINKED = ("c10", "torch", "cudart", "amdhip64")
_OLD_STANDARD = re.compile(r"--?std=c\+\+(11|14|17)")
_TORCHS_LIMITED_API = "3.10"


class Units:
    """The `modules` and `kernels` of a matrix, with paths that are relative to `source`."""

    def __init__(self, survey: Survey, trials: Trials, backends: Mapping[str, Backend]) -> None:
        self.modules: dict[str, Entry] = {}
        self.kernels: dict[str, Entry] = {}
        self.libraries: dict[str, list[str]] = {name: [] for name in survey.backends}
        """The vendor's libraries that setup.py links, by backend."""
        self.notes: list[str] = []
        self._survey = survey
        self._trials = trials
        self._backends = backends

        by_name: dict[str, dict[str, Extension]] = {}
        for backend, found in survey.backends.items():
            for name, extension in found.extensions.items():
                by_name.setdefault(name, {})[backend] = extension
        self.source = self._source_folder(by_name)
        for name in sorted(by_name):
            self._add(name, by_name[name])

    def _source_folder(self, by_name: Mapping[str, ByBackend]) -> Path:
        """Return a folder with no CMakeLists.txt, which would be built in place of the modules."""
        copy = self._trials.copy
        folders: set[Path] = set()
        for by_backend in by_name.values():
            for extension in by_backend.values():
                folders.update((copy / path).resolve().parent for path in extension.sources)
        others = sorted(path for path in copy.iterdir() if path.is_dir())
        candidates = [copy, Path(os.path.commonpath(folders)), *sorted(folders), *others]
        return next((each for each in candidates if not (each / "CMakeLists.txt").exists()), copy)

    def _add(self, name: str, by_backend: ByBackend) -> None:
        has_kernel = any(each.device_sources for each in by_backend.values())
        own = dict(by_backend)
        of_kernel = {}
        if has_kernel:
            for backend, extension in by_backend.items():
                own[backend], of_kernel[backend] = _divided(extension)
        on_host = {backend: each for backend, each in own.items() if each.sources}

        module: Entry = {}
        if by_backend.keys() != self._survey.backends.keys():
            module["backends"] = list(by_backend)
        links = {backend: self._link(backend, each) for backend, each in by_backend.items()}
        if has_kernel:
            module["kernels"] = [self._add_kernel(name, of_kernel, links)]
        module["sources"] = _by_backend(own, lambda each: self._files(each.sources))
        module |= self._shared_keys(on_host)
        module["host_flags"] = _by_backend(
            on_host, lambda each: self._compile_flags(each.host_flags)
        )
        if not has_kernel:
            module["link"] = _joined(links)
        module["limited_api"] = _limited_api(next(iter(by_backend.values())))
        self.modules[name] = module

    def _add_kernel(self, module: str, parts: ByBackend, links: Mapping[str, list[str]]) -> str:
        """Add a module's kernel, and return its name."""
        name = sources.name_from(module.rpartition(".")[2])
        if len(name) < 2 or name in self.kernels:  # such as the C of `_C`
            name = sources.name_from(module)
        paths = {backend: self._files(each.sources) for backend, each in parts.items()}
        is_everywhere = parts.keys() == self._survey.backends.keys()
        archs = {backend: self._survey.backends[backend].archs.get(module) for backend in parts}
        self.kernels[name] = {
            "sources": _joined(paths) if is_everywhere else paths,
            "archs": archs,
            **self._shared_keys(parts),
            "flags": _by_backend(parts, lambda each: self._compile_flags(each.device_flags)),
            "link": _joined(links),
        }
        return name

    def _shared_keys(self, by_backend: ByBackend) -> Entry:
        return {
            "include_dirs": _by_backend(by_backend, self._include_dirs),
            "macros": _by_backend(by_backend, lambda each: self._flags(each.macros)),
        }

    def _relative(self, path: str) -> str | None:
        """Return a path of the project as the matrix gives it. Others are noted and left out."""
        whole = os.path.normpath(self._trials.copy / path)
        if files.within(whole, self._trials.copy):
            return os.path.relpath(whole, self.source)
        if not files.within(whole, self._trials.stand_ins):
            self._note(f"{path} is left out: it is outside the project. See `dependencies`.")
        return None

    def _files(self, paths: Sequence[str]) -> list[str]:
        relative = [self._relative(path) for path in paths]
        return [glob.escape(path) for path in relative if path]

    def _include_dirs(self, extension: Extension) -> list[str]:
        # A compiler passes over a folder that is not there, and a matrix does not.
        present = [path for path in extension.include_dirs if (self._trials.copy / path).is_dir()]
        relative = [self._relative(path) for path in present]
        return list(dict.fromkeys(path for path in relative if path))

    def _compile_flags(self, given: Sequence[str]) -> list[str]:
        """Return the flags without a C++ standard that newer releases of torch refuse."""
        if not any(extension.uses_torch for extension in self._survey.extensions):
            return self._flags(given)
        kept = []
        for flag in self._flags(given):
            if _OLD_STANDARD.fullmatch(flag):
                self._note(f"{flag} is left out: each torch gets the standard that it needs.")
            else:
                kept.append(flag)
        return kept

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _flags(self, given: Sequence[str]) -> list[str]:
        """Return flags with a placeholder for the project's folder."""
        copy = str(self._trials.copy)
        kept = []
        for flag in flags.own(given):
            if flag.startswith(("-I", "-L")) and len(flag) > 2:
                flag = flag[:2] + os.path.normpath(os.path.join(copy, flag[2:]))
            if str(self._trials.stand_ins) not in flag:
                kept.append(flag.replace("{", "{{").replace(copy, "{root}"))
        return kept

    def _link(self, backend: str, extension: Extension) -> list[str]:
        """Return what a module is linked with. A vendor's libraries go to its backend."""
        vendors = self._backends[backend].toolchain.libraries
        items = []
        for item in self._flags(extension.link):
            name = item.removeprefix("-l")
            providers = [key for key, library in vendors.items() if name in library.link]
            if providers:
                self.libraries[backend] += providers
            elif not item.startswith(("-", "/", "{root}")):
                items.append(f"{{root}}/{item}")
            elif not name.startswith(_ALWAYS_LINKED):
                items.append(item)
        return items


def _divided(extension: Extension) -> tuple[Extension, Extension]:
    """Return what stays with a module that has a kernel, and what goes to the kernel."""
    device_sources = extension.device_sources
    if not device_sources:  # a build that lacked the kernel would lack the module
        whole = dataclasses.replace(extension, device_flags=extension.host_flags)
        return dataclasses.replace(extension, sources=[]), whole
    others = [path for path in extension.sources if path not in device_sources]
    own = dataclasses.replace(extension, sources=others)
    return own, dataclasses.replace(extension, sources=device_sources)


def _limited_api(extension: Extension) -> str | None:
    named = flags.limited_api([*extension.macros, *extension.host_flags])
    if not named and extension.is_limited_api and extension.uses_torch:
        return _TORCHS_LIMITED_API
    return named


def _by_backend(by_backend: ByBackend, value_of: Callable[[Extension], list[str]]) -> Any:
    return _joined({backend: value_of(each) for backend, each in by_backend.items()})


def _joined(values: Mapping[str, list[str]]) -> Any:
    """Return one list where all backends have the same, and else a list for each."""
    lists = list(values.values())
    if lists and all(each == lists[0] for each in lists):
        return lists[0]
    return {backend: each for backend, each in values.items() if each}
