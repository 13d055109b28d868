"""Makes a CUDA build of torch work on the simulator. torch calls `install` as it is imported."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import torch_operators


def install() -> None:
    if not torch.version.cuda:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns that its kernels are overridden
        torch_operators.send_to_the_cpu()
    # These would choose a vendor library's kernels over operators that the CPU has.
    torch.backends.cudnn.enabled = False
    for name in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{name}_sdp")(False)
    torch.cuda._lazy_call(_stop_triton_from_timing)


def _stop_triton_from_timing() -> None:
    if importlib.util.find_spec("triton"):
        import triton.testing

        triton.testing.do_bench = _run_once


def _run_once(
    function: Callable[[], object], *_: Any, quantiles: Sequence[float] | None = None, **__: Any
) -> float | list[float]:
    """Stand in for Triton's benchmark: each configuration is checked, and the first one wins."""
    function()
    return [1.0] * len(quantiles) if quantiles and len(quantiles) > 1 else 1.0
