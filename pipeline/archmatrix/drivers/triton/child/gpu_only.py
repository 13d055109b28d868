"""Gives zeros for each of torch's operators that has no code for the CPU.

A library reaches these once it sees a GPU, as with `torch.mm(a, b, out_dtype=torch.float32)`. Torch
can still check their arguments, and work out the shapes and types of their results.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from archmatrix.drivers.triton.child import aten


def _empty_like(tensor: Any, device: str) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


def _call(operator: Any, /, *arguments: Any, **keywords: Any) -> Any:
    originals = {}

    def to_meta(tensor: Any) -> Any:
        meta = _empty_like(tensor, "meta")
        originals[id(meta)] = tensor
        return meta

    def from_meta(meta: Any) -> Any:
        if id(meta) in originals:  # the operator returns an argument, such as `out`
            return originals[id(meta)]
        return _empty_like(meta, "cpu").zero_()

    with torch._C.DisableTorchFunction():
        meta_arguments, meta_keywords = tree_map_only(torch.Tensor, to_meta, (arguments, keywords))
        result = operator(*meta_arguments, **meta_keywords)
        return tree_map_only(torch.Tensor, from_meta, result)


def install() -> None:
    """Register the kernels for the rest of the process."""
    for name in aten.names_with("Meta"):
        if not torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, "CPU"):
            aten.register(name, "CPU", _call)
