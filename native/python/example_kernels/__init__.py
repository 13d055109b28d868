"""The example library's kernels, for NumPy arrays and torch tensors.

torch is imported only when given a tensor.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from example_kernels import arrays

__all__ = ["apply_token_bitmask_inplace", "gemm", "rms_norm"]

Array = TypeVar("Array")


def apply_token_bitmask_inplace(
    logits: Any, bitmask: Any, indices: Sequence[int] | Any | None = None
) -> None:
    """Set to -inf each logit whose bit is clear.

    Token v is bit v % 32 of word v // 32 of the same row. `logits` is [rows, vocab] or [vocab], and
    `bitmask` int32 [rows, ceil(vocab / 32)] or one such row. `indices`, a list, an array or a
    tensor on any device, limits it to those rows.
    """
    _module_for(logits).apply_token_bitmask_inplace(logits, bitmask, indices)


def rms_norm(x: Array, weight: Array, epsilon: float = 1e-6) -> Array:
    """Return each row of `x`, over its root mean square, times `weight`.

    `x` is float32 [rows, columns], and `weight` [columns].
    """
    result: Array = _module_for(x).rms_norm(x, weight, epsilon)
    return result


def gemm(a: Array, b: Array) -> Array:
    """Return the product of float32 `a` [m, k] and `b` [k, n]."""
    result: Array = _module_for(a).gemm(a, b)
    return result


def _module_for(value: object) -> Any:
    """Return the module that has the kernels for this kind of value."""
    if isinstance(value, np.ndarray):
        return arrays
    if not hasattr(value, "data_ptr"):
        raise TypeError(f"expected a NumPy array or a torch tensor, not {type(value).__name__}")
    import example_kernels.tensors as tensors

    return tensors
