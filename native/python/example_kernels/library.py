"""Finds the artifact for a device, and declares the C functions of include/example_kernels.h."""

from __future__ import annotations

import platform
from ctypes import c_float, c_int64, c_void_p
from functools import cache
from typing import Any

from example_kernels._kernels import Artifact, load

_MATRIX = [c_void_p, c_int64]  # its address and its row stride

# Without the stream, which all take last.
_PARAMETERS: dict[str, list[Any]] = {
    "ek_token_bitmask": [
        c_void_p,  # logits
        c_int64,  # their dtype
        c_int64,  # rows
        c_int64,  # vocab
        c_int64,  # their row stride
        *_MATRIX,  # bitmask
        c_void_p,  # indices
        c_int64,  # their count
    ],
    # out, x, weight, rows, columns, epsilon
    "ek_rms_norm": [*_MATRIX, *_MATRIX, c_void_p, c_int64, c_int64, c_float],
    # c, a, b, m, n, k
    "ek_gemm": [*_MATRIX, *_MATRIX, *_MATRIX, c_int64, c_int64, c_int64],
}

# Asked for the highest level, `load` gives the best one that this CPU can execute, on a machine
# with a GPU too.
CPU = "x86-64-v4" if platform.machine() == "x86_64" else platform.machine()


@cache
def artifact(target: str) -> Artifact:
    return load(target)


def declared(loaded: Artifact, name: str) -> Any:
    """Return an artifact's C function, with its parameter types set."""
    function = getattr(loaded.cdll, name)
    function.argtypes = [*_PARAMETERS[name], c_void_p]
    return function


@cache
def function(name: str, target: str) -> Any:
    return declared(artifact(target), name)
