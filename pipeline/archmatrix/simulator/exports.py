"""Completes our CUDA libraries, so that each exports all that NVIDIA's does.

A function that native/cuda does not define has no effect here, is another one under a second name,
or makes the test "not simulated".
"""

from __future__ import annotations

import ctypes
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from archmatrix.audit import elf

_WITHOUT_EFFECT = re.compile(
    r"cuInit|cuModuleUnload|cuDevicePrimaryCtxRelease|__cudaRegisterFatBinaryEnd|cudaInitDevice"
    r"|cu(da)?(Func|Ctx|Device)Set(Cache|SharedMem)Config|cu(da)?Profiler(Start|Stop)"
    r"|cu(da)?Mem(Advise|PrefetchAsync|PoolSetAttribute|PoolTrimTo)"
    r"|cu(da)?Stream(WaitEvent|AttachMemAsync|SetAttribute)|cu(da)?CtxResetPersistingL2Cache"
    r"|cu(da)?ThreadExchangeStreamCaptureMode|cu(da)?Logs(Unr|R)egisterCallback"
)

# The first of each pair has the same parameters as the second, or also some that don't matter here.
_SAME_AS = {
    "__cudaLaunchKernel": "cudaLaunchKernel",
    "cudaGetKernel": "__cudaGetKernel",
    "cudaHostAlloc": "cudaMallocHost",
    "cudaMallocFromPoolAsync": "cudaMalloc",
    "cudaDeviceGetMemPool": "cudaDeviceGetDefaultMemPool",
    "cudaThreadSynchronize": "cudaDeviceSynchronize",
    "cudaEventRecordWithFlags": "cudaEventRecord",
    "cudaStreamGetCaptureInfo": "cudaStreamIsCapturing",
    "cudaDestroySurfaceObject": "cudaDestroyTextureObject",
    "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags": (
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
    ),
    "cuMemHostAlloc": "cuMemAllocHost",
    "cuDeviceGetMemPool": "cuDeviceGetDefaultMemPool",
    "cuMemcpy2DUnaligned": "cuMemcpy2D",
    "cuModuleLoadDataEx": "cuModuleLoadData",
    "cuModuleLoadFatBinary": "cuModuleLoadData",
    "cuEventRecordWithFlags": "cuEventRecord",
    "cuStreamGetCaptureInfo": "cuStreamIsCapturing",
    "cuSurfObjectDestroy": "cuTexObjectDestroy",
    "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags": (
        "cuOccupancyMaxActiveBlocksPerMultiprocessor"
    ),
}
_SUFFIXES = re.compile(r"(_v\d)?(_pt[sd][sz])?$")
_HIGHEST_ERROR = 999


@dataclass(frozen=True)
class Completion:
    source: str
    """C++ for the functions that are not served."""
    aliases: dict[str, str]


def complete(wanted: Iterable[str], defined: Collection[str]) -> Completion:
    """Return how to supply the wanted functions, given those that are defined."""
    by_stem = {_stem(name): name for name in sorted(defined, reverse=True)}
    lines = []
    aliases = {}
    unserved = []
    for name in sorted(set(wanted) - set(defined)):
        stem = _stem(name)
        served_as = _SAME_AS.get(stem, stem.removesuffix("Async"))
        if served_as in by_stem:
            aliases[name] = by_stem[served_as]
        elif _WITHOUT_EFFECT.fullmatch(stem):
            lines.append(f'extern "C" int {name}() {{ return 0; }}')
        else:
            unserved.append(name)
    source = giving_up({name: f"the call {_stem(name)}" for name in unserved})
    return Completion(source + "\n".join(lines), aliases)


def giving_up(reasons: dict[str, str]) -> str:
    """Return C++ for functions that each make the test "not simulated", for the reason given."""
    lines = ['extern "C" int simGiveUp(const char*);']
    for name, reason in reasons.items():
        lines.append(f'extern "C" int {name}() {{ return simGiveUp("{reason}"); }}')
    return "\n".join([*lines, ""])


def _stem(name: str) -> str:
    return _SUFFIXES.sub("", name, count=1)


def symbols(path: Path, table: str, *, is_defined: bool) -> list[str]:
    """Return the global symbols that a binary defines, or those that it needs."""
    names = []
    with elf.opened(path) as binary:
        section = binary.section(table) if binary else None
        for symbol in section.iter_symbols() if section else ():
            is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
            if is_global and (symbol["st_shndx"] != "SHN_UNDEF") == is_defined:
                names.append(symbol.name)
    return names


def of_driver(header: str) -> set[str]:
    """Return the driver's functions under all their names, from cuda.h."""
    names = set(re.findall(r"CUresult CUDAAPI (cu\w+)", header))
    names.update(re.findall(r"\bcu[A-Z]\w+_v\d\b", header), ["cuProfilerStart", "cuProfilerStop"])
    for suffix, name in re.findall(r"__CUDA_API_(PT[SD][SZ])\((cu\w+)\)", header):
        names.add(f"{name}_{suffix.lower()}")
    return names


def error_tables(library: Path, driver_header: str) -> dict[str, str]:
    """Return C++ for the errors' names and descriptions, in NVIDIA's words, by file name."""
    runtime = ctypes.CDLL(str(library))
    runtime.cudaGetErrorName.restype = ctypes.c_char_p
    runtime.cudaGetErrorString.restype = ctypes.c_char_p

    def row(number: int, name: str) -> str:
        description = runtime.cudaGetErrorString(number).decode()
        return f'{{{number}, "{name}", {json.dumps(description)}}},\n'

    of_runtime = ""
    for number in range(_HIGHEST_ERROR + 1):
        name = runtime.cudaGetErrorName(number).decode()
        if name.startswith("cuda"):
            of_runtime += row(number, name)
    named = re.findall(r"\b(CUDA_SUCCESS|CUDA_ERROR_\w+) *= (\d+)", driver_header)
    of_the_driver = "".join(row(int(number), name) for name, number in named)
    return {"runtime_errors.inc": of_runtime, "driver_errors.inc": of_the_driver}
