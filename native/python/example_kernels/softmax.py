"""Softmax over each row, in Triton, for tensors on an NVIDIA or AMD GPU.

Triton compiles it on first use.
"""

# mypy: ignore-errors
# Triton reads a kernel's annotations as types of its own.

from typing import Any

import triton
import triton.language as tl


@triton.jit
def _block(row, start, columns, BLOCK: tl.constexpr):
    places = start + tl.arange(0, BLOCK)
    values = tl.load(row + places, mask=places < columns, other=-float("inf"))
    return places, values.to(tl.float32)


@triton.autotune(
    [triton.Config({"BLOCK": 1024}, num_warps=4), triton.Config({"BLOCK": 4096}, num_warps=8)],
    ["columns"],
)
@triton.jit
def _softmax_rows(x, out, x_stride, out_stride, columns, BLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64)
    x += index * x_stride
    out += index * out_stride
    # The first pass finds the largest value and the sum together, so a row of any length is read
    # only twice. It starts from a finite value, as a block that is all -inf would otherwise give
    # NaN.
    largest = -3.0e38
    total = 0.0
    for start in range(0, columns, BLOCK):
        _, values = _block(x, start, columns, BLOCK)
        so_far = tl.maximum(largest, tl.max(values, 0))
        total = total * tl.exp(largest - so_far) + tl.sum(tl.exp(values - so_far), 0)
        largest = so_far
    for start in range(0, columns, BLOCK):
        places, values = _block(x, start, columns, BLOCK)
        shares = tl.exp(values - largest) / total
        tl.store(out + places, shares.to(out.dtype.element_ty), mask=places < columns)


def softmax_into(x: Any, out: Any) -> None:
    """Write the softmax of each row of `x` [rows, columns] into `out`.

    In both, a row's values must be adjacent.
    """
    are_like_matrices = len(x.shape) == 2 and tuple(out.shape) == tuple(x.shape)
    if not are_like_matrices or x.stride()[1] != 1 or out.stride()[1] != 1:
        raise ValueError("x and out must be matrices of one shape, whose rows' values are adjacent")
    rows, columns = x.shape
    if rows and columns:
        _softmax_rows[(rows,)](x, out, x.stride()[0], out.stride()[0], columns)
