"""Runs PTX through the driver's API, on arrays: `run_ptx.py FOLDER`.

Each NAME.ptx there has a kernel `k(inputs, outputs)` for the rows of NAME.npy, one row to a thread.
Its outputs, 32 words of 64 bits for each thread, replace that file.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np

cuda = ctypes.CDLL("libcuda.so.1")


def managed(rows, columns):
    pointer = ctypes.POINTER(ctypes.c_uint64)()
    assert not cuda.cuMemAllocManaged(ctypes.byref(pointer), ctypes.c_size_t(8 * rows * columns), 1)
    return pointer, np.ctypeslib.as_array(pointer, (rows, columns))


for ptx in Path(sys.argv[1]).glob("*.ptx"):
    given = np.load(ptx.with_suffix(".npy"))
    inputs, copy = managed(*given.shape)
    copy[:] = given
    outputs, results = managed(len(given), 32)
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    assert not cuda.cuModuleLoad(ctypes.byref(module), bytes(ptx))
    assert not cuda.cuModuleGetFunction(ctypes.byref(function), module, b"k")
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(inputs), ctypes.addressof(outputs))
    assert not cuda.cuLaunchKernel(
        function, len(given) // 32, 1, 1, 32, 1, 1, 0, None, arguments, None
    )
    np.save(ptx.with_suffix(".npy"), results)
