"""The kernel and the test that a folder with no sources starts from."""

from __future__ import annotations

from archmatrix.init import sections
from archmatrix.init.sources import BackendPlan
from archmatrix.matrix.objects import Matrix

_ON_GPU = """\
#include <cstdint>

// CUDA and HIP differ here only in the prefix of their names.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

__global__ void scale_kernel(float* values, int64_t count, float factor) {
  int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= factor;
}

// Multiplies the values, which are in the host's memory. Returns 0, or the runtime's error.
extern "C" int scale(float* values, int64_t count, float factor) {
  if (count == 0) return 0;
  size_t bytes = count * sizeof(float);
  float* on_device = nullptr;
  auto error = GPU(Malloc)(&on_device, bytes);
  if (error) return error;

  error = GPU(Memcpy)(on_device, values, bytes, GPU(MemcpyHostToDevice));
  if (!error) {
    scale_kernel<<<(count + 255) / 256, 256>>>(on_device, count, factor);
    error = GPU(GetLastError)();
  }
  if (!error) error = GPU(Memcpy)(values, on_device, bytes, GPU(MemcpyDeviceToHost));
  (void)GPU(Free)(on_device);
  return error;
}
"""
_ON_CPU = """\
#include <cstdint>

// Multiplies the values. Returns 0.
extern "C" int scale(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
  return 0;
}
"""
_TEST = """\
import ctypes


def test_scale(artifact):
    values = (ctypes.c_float * 3)(1, 2, 3)
    error = artifact.cdll.scale(values, ctypes.c_int64(len(values)), ctypes.c_float(2))
    assert error == 0
    assert list(values) == [2, 4, 6]
"""
FILES = {"kernels/scale.cu": _ON_GPU, "kernels/scale.cpp": _ON_CPU, "tests/test_scale.py": _TEST}
_SOURCES = {
    "cuda": ["kernels/scale.cu"],
    "rocm": ["kernels/scale.cu"],
    "cpu": ["kernels/scale.cpp"],
}


def lines(machine: Matrix) -> list[str]:
    """Return the matrix's backends and kernels.

    The common targets are always there, so that the manual's commands work on any machine.
    """
    plans = {}
    for name in _SOURCES:
        targets = [*sections.detected_targets(machine, name), *sections.USUAL_TARGETS[name]]
        plans[name] = BackendPlan(targets=list(dict.fromkeys(targets)))
    return [*sections.backends(machine, plans), *sections.kernels({"scale": _SOURCES}, {}, [])]
