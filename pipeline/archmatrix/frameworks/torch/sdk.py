"""What torch adds to a compile, and what ties an artifact to it."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Sequence
from pathlib import Path

from archmatrix.audit import elf, symbols
from archmatrix.audit.faults import fail
from archmatrix.frameworks.base import Libraries, Sdk, Translator
from archmatrix.frameworks.torch import builder_flags, cmake_package, python_package
from archmatrix.frameworks.torch.folder import STABLE_SYMBOL, TorchFolder
from archmatrix.frameworks.torch.release import Release
from archmatrix.frameworks.torch.translate import TorchTranslator
from archmatrix.matrix.objects import Matrix
from archmatrix.model import versions
from archmatrix.model.errors import MachineError
from archmatrix.model.spec import Backend
from archmatrix.runtime import openmp
from archmatrix.runtime.manifest import Manifest, ModuleEntry, TorchEntry
from archmatrix.toolchain.chosen import Toolchain

_TORCH_NAME = re.compile(r"\b(?:at|c10|c10d|caffe2|torch)::|^(?:aoti_|torch_)|\bTHP")
_GPU_NAME = re.compile(r"(?i)cuda|hip|rocm|miopen|nccl")


def _stable_modules(matrix: Matrix, backend: Backend, release: Release) -> dict[str, str]:
    """Return the oldest torch of each module for which that is not the whole build's."""
    assert matrix.torch
    found = {}
    for module in matrix.modules.values():
        oldest = module.stable_abi_for(backend) or matrix.torch.stable_abi
        if not oldest or oldest == release.stable_abi or not module.serves(backend):
            continue
        if not versions.meets(release.torch.version, oldest):
            raise MachineError(
                f"the module {module.name} needs torch {oldest}, and {release.torch} is installed",
                "Install a later torch, or name one under torch.versions.",
            )
        found[module.name] = oldest
    return found


class TorchSdk(Sdk):
    includes_python = True
    opens_libraries = True
    keeps_device_asserts = True

    def __init__(
        self, matrix: Matrix, backend: Backend, toolchain: Toolchain, folder: TorchFolder
    ) -> None:
        self._backend = backend
        self._toolchain = toolchain
        self._folder = folder
        self._release = folder.release
        self._named_module = matrix.torch.module if matrix.torch else ""
        self._extension_name = self._named_module or re.sub(r"\W", "_", matrix.name)
        self._stable_abi = self._release.stable_abi
        """The oldest torch of the binaries at hand, if they keep to the stable ABI."""
        self._stable_modules = _stable_modules(matrix, backend, self._release)

    def for_module(self, name: str) -> Sdk:
        if name not in self._stable_modules:
            return self
        narrowed = copy.copy(self)
        narrowed._stable_abi = self._stable_modules[name]
        return narrowed

    @property
    def description(self) -> str:
        return str(self._release)

    @property
    def watched(self) -> Sequence[str]:
        return self._folder.watched

    def cmake_variables(self) -> dict[str, str]:
        language = self._backend.language
        return cmake_package.variables(self._folder, language, self._toolchain)

    def cmake_properties(self) -> dict[str, str]:
        return cmake_package.properties(self._stable_abi)

    def default_flags(self, language: str) -> list[str]:
        return builder_flags.for_language(self._folder, language)

    def respelt(self, flags: list[str]) -> list[str]:
        return builder_flags.respelt(flags, self._backend.language)

    def python_path(self, *, is_running: bool) -> Path | None:
        if is_running and not self._release.part:
            return None
        return python_package.prepare(self._folder, self._toolchain)

    def macros(self, module: str | None, sources: Sequence[str]) -> dict[str, str]:
        # As torch's own builder defines them.
        macros = {
            "TORCH_EXTENSION_NAME": module or self._extension_name,
            "TORCH_API_INCLUDE_EXTENSION_H": "1",
        }
        if self._stable_abi and not self._release.stable_abi:  # else the CMake package has them
            for macro in self._release.spec.stable_abi_macros:
                name, _, value = macro.partition("=")
                macros[name] = value or "1"
        return macros

    def link_items(self, *, is_module: bool) -> list[str]:
        release = self._release
        if is_module and not release.stands_in and not self._stable_abi:
            # As under torch's builder, it needs only the libraries that it calls. That is safe
            # only where these are the very libraries that it will meet.
            names = ",".join(f"-l{name}" for name in self._folder.libraries)
            return [
                "archmatrix::torch_headers",
                f"-Wl,--push-state,--as-needed,{names},--pop-state",
            ]
        items = ["torch"]
        if not self._stable_abi:
            items.append("-Wl,--push-state,--as-needed,-ltorch_python,--pop-state")
        return items

    def translator(self) -> Translator:
        return TorchTranslator(self._folder.translator)

    def brings_library(self, name: str) -> bool:
        return name == openmp.GNU or name.startswith("libtorch")

    def may_supply(self, library: str, symbol: str) -> bool:
        if not self._stable_abi or STABLE_SYMBOL.match(symbol):
            return True
        return os.path.basename(library) not in [f"lib{name}.so" for name in self._folder.libraries]

    def owns_symbol(self, symbol: str) -> bool:
        # The types of a function's arguments don't count.
        qualified_name = re.split(r"[(<]", symbol)[0]
        return bool(_TORCH_NAME.search(qualified_name))

    def may_define(self, symbol: str) -> bool:
        # The real torch has functions for its GPU that a stand-in lacks.
        if not self._release.stands_in:
            return False
        if self._stable_abi and "::" in symbol:
            return False
        return bool(_TORCH_NAME.search(symbol) and _GPU_NAME.search(symbol))

    def advice_for_undefined(self) -> str:
        release = self._release
        if self._stable_abi:
            return (
                f"The stable ABI of torch {self._stable_abi} does not have that. "
                "Use only torch/csrc/stable and torch/headeronly, raise stable_abi, "
                "or build for each release with `versions`."
            )
        return (
            f"{release.torch} does not export that. "
            "Guard the call by TORCH_VERSION_MINOR, or drop this version."
        )

    def check(self, libraries: Libraries) -> list[str]:
        name = self._named_module
        if name and not self._find_module(libraries):
            fail(
                [f"torch.module is {name}, and no library defines PyInit_{name}"],
                "Name the module as its PYBIND11_MODULE or PyInit_ function does, "
                "or remove the key.",
            )
        release = self._release
        if release.borrowed_for and not release.stands_in:
            return [
                f"its calls into torch are unchecked for {release.spec.flavour} {release.toolkit}: "
                f"no such torch could be had, so it was checked against {release.torch}"
            ]
        if not release.stands_in:
            return []
        return [
            f"its calls into torch's {release.spec.flavour} libraries are unchecked: no such torch "
            f"is installed, so it was built against the translated headers of {release.torch}"
        ]

    def describe(self, manifest: Manifest, libraries: Libraries) -> None:
        release = self._release
        has_own_runtime = release.stable_abi and release.spec.static_runtime
        manifest["torch"] = TorchEntry(
            version=release.torch.version,
            flavour=release.spec.flavour or None,
            toolkit=None if has_own_runtime else release.toolkit,
            stable_abi=release.stable_abi or None,
            cxx11_abi=release.torch.cxx11_abi,
            symbols="unchecked" if release.stands_in or release.borrowed_for else "checked",
        )
        if release.torch.commit:
            manifest["torch"]["commit"] = release.torch.commit
        for entry in manifest["modules"]:
            if entry["name"] in self._stable_modules:
                entry["stable_abi"] = self._stable_modules[entry["name"]]
        if module := self._find_module(libraries):
            manifest["module"] = module

    def _find_module(self, libraries: Libraries) -> ModuleEntry | None:
        """Return the library that Python can import as the extension. Of several, the last."""
        for name, path in reversed(list(libraries.items())):
            with elf.opened(path) as library:
                if library and symbols.defined(library, [f"PyInit_{self._extension_name}"]):
                    return ModuleEntry(name=self._extension_name, path=name)
        return None
