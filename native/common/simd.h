// Vectors as wide as the target's registers. The build's -march decides; nothing is dispatched at
// run time.
#pragma once

#include <stdint.h>

namespace ek {

#ifdef __AVX2__
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

typedef float Floats __attribute__((vector_size(kLanes * 4)));
typedef int32_t Ints __attribute__((vector_size(kLanes * 4)));

inline Floats load(const float* from) {
  Floats value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

inline void store(float* to, Floats value) { __builtin_memcpy(to, &value, sizeof value); }

// Asks for the line that lies `ahead` floats on. It may be past the array, so the sum is not made
// on a pointer.
inline void prefetch(const float* from, int64_t ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(from) + ahead * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

}  // namespace ek
