#!/usr/bin/env python3
"""Compiles OpenCL C to a PoCL binary: clc.py SOURCE OUTPUT [FLAG ...]. The test runs the binary with `Device` too.

OpenCL's compiler lives in the driver and has no command line, so this gives it one.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# From CL/cl.h.
PLATFORM_VERSION, DEVICE_TYPE_ALL = 0x0901, 0xFFFFFFFF
PROGRAM_BINARY_SIZES, PROGRAM_BINARIES, PROGRAM_BUILD_LOG = 0x1165, 0x1166, 0x1183
MEM_COPY_HOST_PTR = 1 << 5


class OpenCLError(Exception):
    pass


class Device:
    """PoCL's first device. Its objects are released when the process ends."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libOpenCL.so.1")
        platforms, count = (c_void_p * 16)(), c_uint()
        self._call("clGetPlatformIDs", len(platforms), platforms, byref(count))
        for platform in map(c_void_p, platforms[: count.value]):
            self.version = self._text("clGetPlatformInfo", platform, PLATFORM_VERSION)
            if "PoCL" in self.version:
                break
        else:
            raise OpenCLError("PoCL is not installed (Debian: pocl-opencl-icd)")
        self._device = c_void_p()
        self._call(
            "clGetDeviceIDs", platform, c_uint64(DEVICE_TYPE_ALL), 1, byref(self._device), None
        )
        self._context = self._create("clCreateContext", None, 1, byref(self._device), None, None)

    def compile(self, source: bytes, flags: Sequence[str]) -> bytes:
        program = self._create(
            "clCreateProgramWithSource", self._context, 1, byref(c_char_p(source)), None
        )
        self._build(program, flags)
        size, word = c_size_t(), c_size_t(ctypes.sizeof(c_void_p))
        self._call("clGetProgramInfo", program, PROGRAM_BINARY_SIZES, word, byref(size), None)
        binary = ctypes.create_string_buffer(size.value)
        self._call(
            "clGetProgramInfo",
            program,
            PROGRAM_BINARIES,
            word,
            byref(c_void_p(ctypes.addressof(binary))),
            None,
        )
        return binary.raw

    def run(self, binary: bytes, name: str, scalar: float, *arrays: Sequence[float]) -> list[float]:
        """Calls a kernel with a scalar and arrays, once per element. Returns what it left in the last array."""
        image = byref(c_size_t(len(binary))), byref(c_char_p(binary))
        program = self._create(
            "clCreateProgramWithBinary", self._context, 1, byref(self._device), *image, None
        )
        self._build(program, [])
        kernel = self._create("clCreateKernel", program, name.encode())
        count = len(arrays[-1])
        floats, size = c_float * count, c_size_t(count * ctypes.sizeof(c_float))
        buffers = [
            self._create(
                "clCreateBuffer", self._context, c_uint64(MEM_COPY_HOST_PTR), size, floats(*array)
            )
            for array in arrays
        ]
        for index, argument in enumerate([c_float(scalar), *buffers]):
            self._call(
                "clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(argument)), byref(argument)
            )
        queue, result = (
            self._create("clCreateCommandQueue", self._context, self._device, c_uint64(0)),
            floats(),
        )
        self._call(
            "clEnqueueNDRangeKernel",
            queue,
            kernel,
            1,
            None,
            byref(c_size_t(count)),
            None,
            0,
            None,
            None,
        )
        self._call(
            "clEnqueueReadBuffer",
            queue,
            buffers[-1],
            True,
            c_size_t(0),
            size,
            result,
            0,
            None,
            None,
        )
        return list(result)

    def _build(self, program: c_void_p, flags: Sequence[str]) -> None:
        if self._library.clBuildProgram(
            program, 1, byref(self._device), " ".join(flags).encode(), None, None
        ):
            raise OpenCLError(
                self._text("clGetProgramBuildInfo", program, self._device, PROGRAM_BUILD_LOG)
            )

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise OpenCLError(f"{name} returned {status}")

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        function, status = getattr(self._library, name), c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(status)))
        if status.value:
            raise OpenCLError(f"{name} returned {status.value}")
        return handle

    def _text(self, name: str, *arguments: Any) -> str:
        size = c_size_t()
        self._call(name, *arguments, c_size_t(0), None, byref(size))
        text = ctypes.create_string_buffer(size.value)
        self._call(name, *arguments, size, text, None)
        return text.value.decode()


def main(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(Device().version)
    elif len(arguments) >= 2:
        source, output, *flags = arguments
        Path(output).write_bytes(Device().compile(Path(source).read_bytes(), flags))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OpenCLError, OSError) as error:
        sys.exit(f"error: {error}")
