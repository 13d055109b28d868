"""Finds the artifact for a device, and declares the C functions of include/example_kernels.h."""

from __future__ import annotations

import platform
from ctypes import c_float, c_int64, c_void_p
from functools import cache
from typing import Any

from example_kernels._kernels import Artifact, load

# Without the stream, which all take last.
_PARAMETERS: dict[str, list[Any]] = {
    "ek_token_bitmask": [
        c_void_p,
        c_int64,
        c_int64,
        c_int64,
        c_int64,
        c_void_p,
        c_int64,
        c_void_p,
        c_int64,
    ],
    "ek_rms_norm": [c_void_p, c_int64, c_void_p, c_int64, c_void_p, c_int64, c_int64, c_float],
    "ek_gemm": [c_void_p, c_int64, c_void_p, c_int64, c_void_p, c_int64, c_int64, c_int64, c_int64],
}

# Asked for the highest level, `load` gives the best one that this CPU can execute, on a machine with a GPU too.
CPU = "x86-64-v4" if platform.machine() == "x86_64" else platform.machine()


@cache
def artifact(target: str) -> Artifact:
    return load(target)


def declared(loaded: Artifact, name: str) -> Any:
    function = getattr(loaded.cdll, name)
    function.argtypes = [*_PARAMETERS[name], c_void_p]
    return function


@cache
def function(name: str, target: str) -> Any:
    return declared(artifact(target), name)
