"""Our libcuda and libcudart, and what CUDA's programs need of their environment."""

from __future__ import annotations

import ctypes
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archmatrix.simulator import exports
from archmatrix.simulator.errors import NotSimulated
from archmatrix.simulator.guest import NAME as GUEST
from archmatrix.simulator.libraries import OWN_EXPORTS, Builder, Headers
from archmatrix.simulator.vendor import Vendor
from archmatrix.system import cache, files, usage

DRIVER = "libcuda.so.1"

_MAJOR_VERSIONS = (12, 13)
_HIGHEST_ERROR = 999
_RULES = exports.Rules(
    without_effect=(
        r"cuInit|cuModuleUnload|cuDevicePrimaryCtxRelease|__cudaRegisterFatBinaryEnd|cudaInitDevice"
        r"|cu(da)?(Func|Ctx|Device)Set(Cache|SharedMem)Config|cu(da)?Profiler(Start|Stop)"
        r"|cu(da)?Mem(Advise|PrefetchAsync|PoolSetAttribute|PoolTrimTo)"
        r"|cu(da)?Stream(WaitEvent|AttachMemAsync|SetAttribute)|cu(da)?CtxResetPersistingL2Cache"
        r"|cu(da)?ThreadExchangeStreamCaptureMode|cu(da)?Logs(Unr|R)egisterCallback"
    ),
    same_as={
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
    },
)
_ENTRY_POINTS = f"[torch.backends]\n{GUEST} = {GUEST}.torch_support:install\n"
_METADATA = f"Metadata-Version: 2.1\nName: {GUEST}\nVersion: 0\n"


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """One release of NVIDIA's runtime, for which ours must pass."""

    library: Path
    include_dirs: tuple[Path, ...]
    """The first has its headers. Others may have the compiler's, which those include."""

    @cached_property
    def version(self) -> int:
        """Return it as CUDA writes it, such as 12090."""
        return int(re.findall(r"#define CUDA_VERSION (\d+)", self.driver_header)[0])

    @property
    def soname(self) -> str:
        return f"libcudart.so.{self.version // 1000}"

    @cached_property
    def driver_header(self) -> str:
        return files.read_text(self.include_dirs[0] / "cuda.h")

    def headers(self) -> Headers:
        return Headers(
            release=self.driver_header,
            flags=[f"-I{folder}" for folder in self.include_dirs],
            generated=_error_tables(self.library, self.driver_header),
        )


class Cuda(Vendor):
    front_end = "ptx"

    def __init__(self, runtimes: Sequence[Runtime]) -> None:
        """`runtimes` has one for each major version of CUDA that a test may use."""
        self._runtimes = [each for each in runtimes if each.version // 1000 in _MAJOR_VERSIONS]
        if not self._runtimes:
            raise NotSimulated("the simulator needs CUDA 12 or 13, from a toolkit or with torch")

    def libraries(self, builder: Builder) -> list[Path]:
        driver = _driver(builder, max(self._runtimes, key=lambda runtime: runtime.version))
        return [driver, *(_runtime(builder, runtime, driver) for runtime in self._runtimes)]

    def prepare(self, chip: str, libraries: Path, site: Path) -> dict[str, str]:
        (libraries / "libcuda.so").symlink_to(DRIVER)  # Triton links to it
        # With these, torch imports its part of guest/ by itself.
        files.write(site / f"{GUEST}-0.dist-info" / "METADATA", _METADATA)
        files.write(site / f"{GUEST}-0.dist-info" / "entry_points.txt", _ENTRY_POINTS)
        # What is tuned here must not be taken for a GPU's best. Nor may checkouts share it, as
        # Triton's PTX names the files that it was first compiled from.
        own_cache = cache.root() / "compiled-by-tests" / files.digest(site)[:16]
        usage.hold(own_cache)
        return {
            "CUDA_VISIBLE_DEVICES": "0",
            # Its allocator's large blocks would hide overruns.
            "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
            "TRITON_LIBCUDA_PATH": str(libraries),
            "TRITON_CACHE_DIR": str(own_cache / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(own_cache / "inductor"),
        }


def _driver(builder: Builder, runtime: Runtime) -> Path:
    """Return libcuda as of a runtime's release."""

    def parts() -> tuple[str, list[str | Path]]:
        wanted = _calls_of_driver(runtime.driver_header)
        calls = builder.api("cuda/driver", runtime.headers(), wanted, _RULES)
        script = f"{{ global: cu*; {OWN_EXPORTS} local: *; }};"
        return script, [*builder.simulator(Cuda.front_end), *calls]

    return builder.library(DRIVER, runtime.driver_header, parts)


def _runtime(builder: Builder, runtime: Runtime, driver: Path) -> Path:
    def parts() -> tuple[str, list[str | Path]]:
        exported = exports.symbols(runtime.library, ".dynsym", is_defined=True)
        wanted = {name for name in exported if name.isidentifier()}
        calls = builder.api("cuda/runtime", runtime.headers(), wanted, _RULES)
        return f"{runtime.soname} {{ global: cuda*; __cuda*; local: *; }};", [*calls, driver]

    return builder.library(runtime.soname, runtime.driver_header, parts)


def _calls_of_driver(header: str) -> set[str]:
    """Return the driver's functions under all their names, from cuda.h."""
    names = set(re.findall(r"CUresult CUDAAPI (cu\w+)", header))
    names.update(re.findall(r"\bcu[A-Z]\w+_v\d\b", header), ["cuProfilerStart", "cuProfilerStop"])
    for suffix, name in re.findall(r"__CUDA_API_(PT[SD][SZ])\((cu\w+)\)", header):
        names.add(f"{name}_{suffix.lower()}")
    return names


def _error_tables(library: Path, driver_header: str) -> dict[str, str]:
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
