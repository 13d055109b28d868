"""PyTorch as a framework."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from archmatrix.frameworks.base import Framework, Sdk
from archmatrix.frameworks.torch import folder, release
from archmatrix.frameworks.torch.release import Release
from archmatrix.frameworks.torch.sdk import TorchSdk
from archmatrix.matrix.objects import Matrix
from archmatrix.model.spec import Backend
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.parts import Part
from archmatrix.toolchain.recipes import Needs
from archmatrix.toolchain.solver import Solver

_HEADER_FOLDERS = ("torch/", "ATen/", "c10/")
_HALF_SWITCH = re.compile(r"-D__(CUDA|HIP)_NO_HALF")
# nvcc gives the operands' types on a line of their own.
_HALF_ERROR = re.compile(
    r"(error\b.*(operator|operand|conver|construct|cast)|operand types are:)"
    r".*\b(__|nv_|__nv_)?(half2?|bfloat162?)\b"
)


class TorchFramework(Framework):
    own_libraries = (
        "libtorch.*",
        "libtorch_cpu.*",
        "libtorch_cuda*",
        "libtorch_hip.*",
        "libtorch_xpu.*",
        "libtorch_python.*",
        "libtorch_global_deps.*",
        "libc10.*",
        "libc10_*",
    )
    python_bindings = ("libtorch_python.so",)
    sdk_class = TorchSdk

    @classmethod
    def serves(cls, matrix: Matrix, backend: Backend) -> bool:
        return matrix.torch_of(backend) is not None

    @classmethod
    def advice(cls, output: str, headers: Sequence[str], packages: Sequence[str]) -> list[str]:
        if "TORCH_TARGET_VERSION is defined" in output:
            return [
                "That header is outside torch's stable ABI. "
                "Use torch/csrc/stable, or build with `versions`."
            ]
        if "or later compatible compiler is required to use" in output:
            return ["This torch needs a newer C++ standard. Take your own -std flag out."]
        if _HALF_SWITCH.search(output) and _HALF_ERROR.search(output):
            return [
                "As under torch's own builder, half and bfloat16 lack operators and conversions. "
                'For those, put `remove_flags: ["-D__*_NO_HALF*", "-D__*_NO_BFLOAT16*"]` '
                "under 'cmake'."
            ]
        if "No module named 'torch." in output:
            return ["Of a fetched torch only headers and symbols are kept. Install that version."]
        if "Torch" in packages or any(header.startswith(_HEADER_FOLDERS) for header in headers):
            return [
                "That comes with PyTorch. "
                "See that the matrix has a `torch:` key, with a version that has it."
            ]
        return []

    @cached_property
    def release(self) -> Release:
        solver = self.solver or Solver.for_matrix(self.matrix)
        return release.for_build(self.matrix, self.build, solver)

    def parts_to_lock(self) -> list[Part]:
        part = release.part_to_fetch(self.matrix, self.build, self.solver or Solver(lock=None))
        return [part] if part else []

    def constrain(self, needs: Needs) -> Needs:
        return self.release.constrain(needs)

    def prepare(self, toolchain: Toolchain) -> Sdk:
        laid_out = folder.prepare(self.release, toolchain.host.cxx or toolchain.compiler)
        return self.sdk_class(self.matrix, self.build.backend, toolchain, laid_out)
