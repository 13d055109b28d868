"""The example library's kernels, for NumPy arrays and torch tensors. torch is imported only when given a tensor."""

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
    """Set to -inf each logit whose bit is clear: token v is bit v % 32 of word v // 32 of the same row.

    `logits` is [rows, vocab] or [vocab], and `bitmask` int32 [rows, ceil(vocab / 32)] or one such row.
    `indices`, a list, an array or a tensor on any device, limits it to those rows.
    """
    _front(logits).apply_token_bitmask_inplace(logits, bitmask, indices)


def rms_norm(x: Array, weight: Array, epsilon: float = 1e-6) -> Array:
    """Each row of float32 `x` [rows, columns], over its root mean square, times `weight` [columns]."""
    result: Array = _front(x).rms_norm(x, weight, epsilon)
    return result


def gemm(a: Array, b: Array) -> Array:
    """The product of float32 `a` [m, k] and `b` [k, n]."""
    result: Array = _front(a).gemm(a, b)
    return result


def _front(value: object) -> Any:
    if isinstance(value, np.ndarray):
        return arrays
    if not hasattr(value, "data_ptr"):
        raise TypeError(f"expected a NumPy array or a torch tensor, not {type(value).__name__}")
    import example_kernels.tensors as tensors

    return tensors
