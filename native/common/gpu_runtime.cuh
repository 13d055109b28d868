// All that differs between CUDA and HIP.
#pragma once

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

namespace ek {

constexpr unsigned kMaxBlocks = 65535;  // along one axis: the least of any axis's limit

// Given plain structs, clang splits a load into the halves that a kernel then picks from, and nvcc
// merges a wide store with the narrow ones of a neighbouring branch. These forms stay one
// instruction. Every lane of the wave must call shuffle_xor.
#ifdef __HIP__
typedef unsigned Bytes16 __attribute__((ext_vector_type(4), may_alias));
__device__ inline void store16(void* to, Bytes16 value) { *static_cast<Bytes16*>(to) = value; }
__device__ inline float shuffle_xor(float value, int lanes) { return __shfl_xor(value, lanes); }
#else
typedef uint4 Bytes16;
__device__ inline void store16(void* to, Bytes16 value) {
  __stwb(static_cast<Bytes16*>(to), value);
}
__device__ inline float shuffle_xor(float value, int lanes) {
  return __shfl_xor_sync(0xffffffffu, value, lanes);
}
#endif
__device__ inline Bytes16 load16(const void* from) { return *static_cast<const Bytes16*>(from); }

// Unlike <<<>>> and GetLastError, this neither reports nor clears an error that an earlier caller
// left.
template <class Arguments>
int launch(void (*kernel)(Arguments), dim3 grid, unsigned threads, Arguments arguments,
           void* stream) {
  void* pointers[] = {&arguments};
  return GPU(LaunchKernel)(reinterpret_cast<const void*>(kernel), grid, dim3(threads), pointers, 0,
                           static_cast<GPU(Stream_t)>(stream));
}

}  // namespace ek
