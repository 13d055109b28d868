"""The kernels for NumPy arrays, on the CPU."""

from __future__ import annotations

from ctypes import c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from example_kernels import calls, library
from example_kernels._kernels import Error


def _operand(array: NDArray[Any]) -> calls.Operand:
    # `data_as` holds a reference to the array, which may be a temporary copy.
    address = array.ctypes.data_as(c_void_p)
    strides = tuple(step // array.itemsize for step in array.strides)
    return calls.Operand(data=address, dtype=str(array.dtype), shape=array.shape, strides=strides)


def _input(name: str, array: object) -> calls.Operand:
    """Return an array as an operand to read, copied if the C functions can't address it."""
    if not isinstance(array, np.ndarray):
        raise TypeError(
            f"{name} must be a NumPy array like the first argument, not {type(array).__name__}"
        )
    operand = _operand(array)
    if array.flags.aligned and operand.has_dense_rows:
        return operand
    return _operand(array.copy(order="C"))


def _call(name: str, arguments: list[object]) -> None:
    function = library.function(name, library.CPU)
    stream = None
    status = function(*arguments, stream)
    if status:
        raise Error(f"{name} failed with status {status}")


def apply_token_bitmask_inplace(logits: NDArray[Any], bitmask: object, indices: Any) -> None:
    if not (logits.flags.writeable and logits.flags.aligned):
        raise ValueError("logits must be writable, and aligned to its elements")
    listed = None
    extremes = []
    if indices is not None:
        if hasattr(indices, "cpu"):  # a tensor
            indices = indices.cpu()
        indices = np.asarray(indices)
        calls.check_indices(str(indices.dtype), indices.shape)
        if indices.size:
            extremes = [int(indices.min()), int(indices.max())]
        listed = _operand(indices.astype(np.int64))
    arguments = calls.token_bitmask(
        _operand(logits), _input("bitmask", bitmask), listed, extremes, on_cpu=True
    )
    _call("ek_token_bitmask", arguments)


def rms_norm(x: NDArray[Any], weight: object, epsilon: float) -> NDArray[np.float32]:
    out = np.empty(x.shape, np.float32)
    arguments = calls.rms_norm(_operand(out), _input("x", x), _input("weight", weight), epsilon)
    _call("ek_rms_norm", arguments)
    return out


def gemm(a: NDArray[Any], b: object) -> NDArray[np.float32]:
    left = _input("a", a)
    right = _input("b", b)
    c = np.empty(left.shape[:1] + right.shape[1:], np.float32)
    _call("ek_gemm", calls.gemm(_operand(c), left, right))
    return c
