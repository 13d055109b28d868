"""Torch, with what the hub's own builder adds to a compile."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from archmatrix.audit.faults import fail
from archmatrix.frameworks.base import Libraries
from archmatrix.frameworks.hub import namespace, variants
from archmatrix.frameworks.torch.folder import TorchFolder
from archmatrix.frameworks.torch.framework import TorchFramework
from archmatrix.frameworks.torch.sdk import TorchSdk
from archmatrix.matrix.objects import Matrix
from archmatrix.model.spec import Backend
from archmatrix.runtime.manifest import Manifest
from archmatrix.system import files
from archmatrix.toolchain.chosen import Toolchain

_NAME_MACRO = "TORCH_EXTENSION_NAME"
_SWITCHES_OF_HALF = ("-D__CUDA_NO_", "-D__HIP_NO_HALF")


class HubSdk(TorchSdk):
    allows_host_kernels = True  # a build.toml calls any group of sources a kernel
    include_dirs = ("{builtin_dir}/hub-include",)

    def __init__(
        self, matrix: Matrix, backend: Backend, toolchain: Toolchain, folder: TorchFolder
    ) -> None:
        super().__init__(matrix, backend, toolchain, folder)
        self.namespace = namespace.of(matrix, backend) or ""

    def default_flags(self, language: str) -> list[str]:
        flags = super().default_flags(language)
        if language in ("C", "CXX"):
            return flags
        return [flag for flag in flags if not flag.startswith(_SWITCHES_OF_HALF)] + ["-DENABLE_FP8"]

    def macros(self, module: str | None, sources: Sequence[str]) -> dict[str, str]:
        flavour = self._release.spec.flavour or "cpu"
        macros = {f"{flavour.upper()}_KERNEL": "1", "Py_LIMITED_API": "0x03090000"}
        if flavour == "cuda" and not self._stable_abi:  # which defines it anyway
            macros["USE_CUDA"] = "1"
        # The name changes with every edit, and so would have every source compiled again.
        if any(_NAME_MACRO in files.read_text(source) for source in sources):
            macros[_NAME_MACRO] = self.namespace
        return macros

    def check(self, libraries: Libraries) -> list[str]:
        name = self.namespace.encode()
        if not any(name in path.read_bytes() for path in libraries.values()):
            fail(
                [f"no library registers operators under {_NAME_MACRO}"],
                "Name that macro in a source file, and not only in a header.",
            )
        return super().check(libraries)

    def describe(self, manifest: Manifest, libraries: Libraries) -> None:
        super().describe(manifest, libraries)
        manifest["torch"]["namespace"] = self.namespace


class HubFramework(TorchFramework):
    sdk_class = HubSdk

    @classmethod
    def serves(cls, matrix: Matrix, backend: Backend) -> bool:
        return bool(matrix.hub) and super().serves(matrix, backend)

    def test_variables(
        self, artifact: Path, scratch: Path, env: Mapping[str, str]
    ) -> dict[str, str]:
        """Have both `get_kernel` and a plain import give the artifact."""
        hub = self.matrix.hub
        assert hub
        top = scratch / "hub"
        first, *_ = variants.write(self.matrix, self.build, artifact, top / "build", os.symlink)
        files.link(top / "importable" / hub.python_name, first)
        ours = {"PYTHONPATH": str(top / "importable")}
        if hub.repo_id:
            ours["LOCAL_KERNELS"] = f"{hub.repo_id}={top}"
        return {
            name: f"{env[name]}:{text}" if env.get(name) else text for name, text in ours.items()
        }
