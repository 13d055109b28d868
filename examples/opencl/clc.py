#!/usr/bin/env python3
"""Compiles OpenCL C to a PoCL binary: clc.py SOURCE OUTPUT [FLAG ...].

OpenCL's compiler lives in the driver and has no command line, so this gives it one. The test runs
the binary with `Device` too.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

# From CL/cl.h.
PLATFORM_VERSION = 0x0901
DEVICE_TYPE_ALL = 0xFFFFFFFF
PROGRAM_BINARY_SIZES = 0x1165
PROGRAM_BINARIES = 0x1166
PROGRAM_BUILD_LOG = 0x1183
MEM_COPY_HOST_PTR = 1 << 5

NO_EVENTS = (0, None, None)
"""The last arguments of an enqueued command that waits for no event, and gives none."""


class OpenCLError(Exception):
    pass


class Device:
    """PoCL's first device. Its objects are released when the process ends."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libOpenCL.so.1")
        platform = self._find_pocl()
        self.version = self._text("clGetPlatformInfo", platform, PLATFORM_VERSION)
        self._device = c_void_p()
        any_type = c_uint64(DEVICE_TYPE_ALL)
        self._call("clGetDeviceIDs", platform, any_type, 1, byref(self._device), None)
        self._context = self._create("clCreateContext", None, 1, byref(self._device), None, None)

    def compile(self, source: bytes, flags: Sequence[str]) -> bytes:
        sources = byref(c_char_p(source))
        program = self._create("clCreateProgramWithSource", self._context, 1, sources, None)
        self._build(program, flags)

        word_size = c_size_t(ctypes.sizeof(c_void_p))
        size = c_size_t()
        self._call("clGetProgramInfo", program, PROGRAM_BINARY_SIZES, word_size, byref(size), None)
        binary = ctypes.create_string_buffer(size.value)
        address = c_void_p(ctypes.addressof(binary))
        self._call("clGetProgramInfo", program, PROGRAM_BINARIES, word_size, byref(address), None)
        return binary.raw

    def run(self, binary: bytes, name: str, scalar: float, *arrays: Sequence[float]) -> list[float]:
        """Call a kernel with a scalar and arrays, once per element, and return the last array."""
        kernel = self._load_kernel(binary, name)
        count = len(arrays[-1])
        buffers = [self._upload(array, count) for array in arrays]
        for index, argument in enumerate([c_float(scalar), *buffers]):
            size = c_size_t(ctypes.sizeof(argument))
            self._call("clSetKernelArg", kernel, index, size, byref(argument))

        queue = self._create("clCreateCommandQueue", self._context, self._device, c_uint64(0))
        work_size = byref(c_size_t(count))
        self._call("clEnqueueNDRangeKernel", queue, kernel, 1, None, work_size, None, *NO_EVENTS)
        return self._download(queue, buffers[-1], count)

    def _find_pocl(self) -> c_void_p:
        handles = (c_void_p * 16)()
        count = c_uint()
        self._call("clGetPlatformIDs", len(handles), handles, byref(count))
        for handle in handles[: count.value]:
            platform = c_void_p(handle)
            if "PoCL" in self._text("clGetPlatformInfo", platform, PLATFORM_VERSION):
                return platform
        raise OpenCLError("PoCL is not installed (Debian: pocl-opencl-icd)")

    def _load_kernel(self, binary: bytes, name: str) -> c_void_p:
        devices = byref(self._device)
        sizes = byref(c_size_t(len(binary)))
        binaries = byref(c_char_p(binary))
        program = self._create(
            "clCreateProgramWithBinary", self._context, 1, devices, sizes, binaries, None
        )
        self._build(program, [])
        return self._create("clCreateKernel", program, name.encode())

    def _upload(self, values: Sequence[float], count: int) -> c_void_p:
        """Return a new buffer of `count` floats that starts with these values."""
        floats = (c_float * count)(*values)
        size = c_size_t(ctypes.sizeof(floats))
        flags = c_uint64(MEM_COPY_HOST_PTR)
        return self._create("clCreateBuffer", self._context, flags, size, floats)

    def _download(self, queue: c_void_p, buffer: c_void_p, count: int) -> list[float]:
        floats = (c_float * count)()
        start = c_size_t(0)
        size = c_size_t(ctypes.sizeof(floats))
        blocking = True
        self._call("clEnqueueReadBuffer", queue, buffer, blocking, start, size, floats, *NO_EVENTS)
        return list(floats)

    def _build(self, program: c_void_p, flags: Sequence[str]) -> None:
        options = " ".join(flags).encode()
        status = self._library.clBuildProgram(program, 1, byref(self._device), options, None, None)
        if status:
            log = self._text("clGetProgramBuildInfo", program, self._device, PROGRAM_BUILD_LOG)
            raise OpenCLError(log)

    def _call(self, name: str, *arguments: Any) -> None:
        """Call a function that returns its status."""
        status = getattr(self._library, name)(*arguments)
        if status:
            raise OpenCLError(f"{name} returned {status}")

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        """Call a function that returns a handle, and writes its status to its last argument."""
        function = getattr(self._library, name)
        function.restype = c_void_p
        status = c_int()
        handle = c_void_p(function(*arguments, byref(status)))
        if status.value:
            raise OpenCLError(f"{name} returned {status.value}")
        return handle

    def _text(self, name: str, *arguments: Any) -> str:
        """Ask a function for some text: first its size, then the text itself."""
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
        binary = Device().compile(Path(source).read_bytes(), flags)
        Path(output).write_bytes(binary)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OpenCLError, OSError) as error:
        sys.exit(f"error: {error}")
