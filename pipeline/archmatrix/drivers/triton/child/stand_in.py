"""Triton's own driver and launcher for a vendor, with a stand-in for the part that is written in C.

That part needs the vendor's library and a device. The rest runs as it does for a user.
"""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from archmatrix.audit import read
from archmatrix.drivers.triton.child import arguments, limits
from archmatrix.drivers.triton.child.arguments import WhyOutOfReach
from archmatrix.drivers.triton.child.protocol import Request
from archmatrix.drivers.triton.child.release import RELEASE

# Each backend's module in Triton, and how the names of its classes start.
_BACKENDS = {"cuda": ("nvidia", "Cuda"), "hip": ("amd", "HIP")}


class _CModule:
    """Stands for each module that Triton would compile from C."""

    def __init__(self, request: Request, folder: Path) -> None:
        self._request = request
        self._folder = folder
        self.registers: list[int] = []
        """Those of each function that has been loaded, by its handle."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Return a function that does nothing, for `launch` and all else that needs a device."""
        return lambda *_, **__: None

    def get_device_properties(self, device: int) -> dict[str, object]:
        facts = self._request["facts"]
        return {
            "max_shared_mem": facts.get("shared_bytes", 1 << 30),
            "multiprocessor_count": facts["processors"],
            "max_num_regs": 65536,
            "max_threads_per_sm": limits.THREADS_PER_PROCESSOR,
            "warpSize": facts["warp_size"],
            "arch": self._request["chip"],
            "cooperativeLaunch": 1,
        }

    def load_binary(self, name: str, binary: bytes, shared: int, device: int) -> tuple[int, ...]:
        """Return a module, a function, its registers and spills, and from 3.4 its most threads."""
        path = self._folder / "loaded"
        path.write_bytes(binary)
        functions = read.functions(read.read(path))
        path.unlink()
        registers = max((each.registers or 1 for each in functions), default=1)
        handle = len(self.registers)
        self.registers.append(registers)
        loaded = (handle, handle, registers, 0)
        if RELEASE < (3, 4):
            return loaded
        return (*loaded, self._request["facts"]["threads"])


class _Launcher:
    """Runs Triton's launcher for one specialisation, and then does the checks of its C part."""

    def __init__(self, driver: _Driver, source: Any, metadata: Any) -> None:
        self._driver = driver
        self._source = source
        self._metadata = metadata
        self._of_triton = driver.triton_launcher(source, metadata)

    def __call__(self, *given: Any) -> None:
        x, y, z, _stream, function, _packed, about, enter_hook, exit_hook, *values = given
        facts = self._driver.request["facts"]
        registers = self._driver.c_module.registers[function]
        grid = arguments.grid_of([x, y, z])
        limits.check_block(facts, self._metadata, registers)
        arguments.check(self._source, values, self._driver.why_out_of_reach)
        if not self._is_skipped(grid):
            limits.check_grid(facts, self._metadata, registers, grid)
        self._of_triton(*given)  # it gets scratch memory, and takes tensor descriptors apart
        for hook in (enter_hook, exit_hook):
            if hook is not None:
                hook(about)

    def _is_skipped(self, grid: list[int]) -> bool:
        """Return whether Triton takes a grid for empty, and so launches nothing."""
        if self._driver.request["backend"] == "hip" and RELEASE >= (3, 6):
            return math.prod(grid) == 0
        return math.prod(grid) <= 0


class _Driver:
    """What differs from Triton's driver, whose class `install` mixes this into."""

    def __init__(
        self, request: Request, c_module: _CModule, why_out_of_reach: WhyOutOfReach
    ) -> None:
        # Triton's own `__init__` imports torch, which a project may do without.
        self.request = request
        self.c_module = c_module
        self.why_out_of_reach = why_out_of_reach
        self.utils = _class_of_triton(request, "Utils")()
        self.triton_launcher = _class_of_triton(request, "Launcher")

    def launcher_cls(self, source: Any, metadata: Any) -> _Launcher:
        return _Launcher(self, source, metadata)

    def get_current_target(self) -> Any:
        backend, chip = self.request["backend"], self.request["chip"]
        arch = int(chip[3:]) if backend == "cuda" else chip
        return GPUTarget(backend, arch, self.request["facts"]["warp_size"])

    def get_current_device(self) -> int:
        return 0  # Triton would compile each kernel again for another

    def set_current_device(self, device: int) -> None:
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.set_device(device)

    def get_current_stream(self, device: int = 0) -> int:
        return 0


def _module_of_triton(request: Request) -> Any:
    vendor, _ = _BACKENDS[request["backend"]]
    return importlib.import_module(f"triton.backends.{vendor}.driver")


def _class_of_triton(request: Request, role: str) -> Any:
    _, prefix = _BACKENDS[request["backend"]]
    return getattr(_module_of_triton(request), f"{prefix}{role}")


def install(request: Request, folder: Path, why_out_of_reach: WhyOutOfReach) -> None:
    """Give Triton a driver for the chip."""
    c_module = _CModule(request, folder)
    module = _module_of_triton(request)
    module.compile_module_from_src = lambda *_, **__: c_module
    module.compile_module_from_file = lambda *_, **__: c_module
    module.library_dirs = list
    module._get_path_to_hip_runtime_dylib = lambda: ""
    of_triton = _class_of_triton(request, "Driver")
    driver_class = type(of_triton.__name__, (_Driver, of_triton), {})
    triton.runtime.driver.set_active(driver_class(request, c_module, why_out_of_reach))
