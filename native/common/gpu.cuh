// What the GPU kernels share.
#pragma once

#include "gpu_runtime.cuh"
#include "arguments.h"

namespace ek {

// The widest access that one thread can make.
template <class T>
struct alignas(16) Pack {
  static constexpr int kSize = 16 / sizeof(T);
  T at[kSize];
};

// Kernels stride over their work, so a grid may be smaller than the problem.
inline unsigned blocks(int64_t wanted) {
  return wanted < kMaxBlocks ? static_cast<unsigned>(wanted) : kMaxBlocks;
}

template <class T>
__device__ inline Pack<T> load_aligned(const T* from) {
  const Bytes16 raw = load16(from);
  Pack<T> pack;
  memcpy(&pack, &raw, 16);
  return pack;
}

template <class T>
__device__ inline void store_aligned(T* to, const Pack<T>& pack) {
  Bytes16 raw;
  memcpy(&raw, &pack, 16);
  store16(to, raw);
}

__device__ inline bool is_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

// Four floats of a row of `size`, from `first` on, and zeros past its end.
__device__ inline Pack<float> load4(const float* row, int64_t first, int64_t size) {
  if (first + 4 <= size && is_aligned(row + first)) return load_aligned(row + first);
  Pack<float> pack;
#pragma unroll
  for (int i = 0; i < 4; ++i) pack.at[i] = first + i < size ? row[first + i] : 0.0f;
  return pack;
}

__device__ inline void store4(float* row, int64_t first, int64_t size, const Pack<float>& pack) {
  if (first + 4 <= size && is_aligned(row + first)) return store_aligned(row + first, pack);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i < size) row[first + i] = pack.at[i];
  }
}

}  // namespace ek
