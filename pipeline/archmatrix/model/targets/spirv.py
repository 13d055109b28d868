"""The targets of SYCL compilers."""

import re

from .base import Rank, Scheme


class Spirv(Scheme):
    """The driver finishes `spir64`, for any device. `intel_gpu_*` is compiled for one."""

    example = "spir64 or intel_gpu_pvc"

    def canonical(self, text: str) -> str:
        word = text.strip().lower()
        if not re.fullmatch(r"spir64(_x86_64)?|intel_gpu_\w{2,40}", word, re.A):
            raise ValueError(f"'{text}' is not a SYCL target")
        return word

    def rank(self, code: str, device: str | None) -> Rank | None:
        return (0,) if code == "spir64" else super().rank(code, device)
