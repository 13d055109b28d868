// Argument checks, shared so that every target refuses the same calls.
#pragma once

#include "example_kernels.h"

namespace ek {

constexpr int64_t ceil_div(int64_t value, int64_t step) {
  return value / step + (value % step != 0);
}

// A stride of 0 repeats one row, which is sound for an input.
inline bool readable(const void* data, int64_t element_bytes, int64_t rows, int64_t columns,
                     int64_t stride) {
  if (rows < 0 || columns < 0) return false;
  if (rows == 0 || columns == 0) return true;
  return data && reinterpret_cast<uintptr_t>(data) % element_bytes == 0 && stride >= 0;
}

inline bool writable(const void* data, int64_t element_bytes, int64_t rows, int64_t columns,
                     int64_t stride) {
  return readable(data, element_bytes, rows, columns, stride) && (rows <= 1 || stride >= columns);
}

inline bool valid_token_bitmask(const void* logits, int64_t dtype, int64_t rows, int64_t vocab,
                                int64_t logits_stride, const int32_t* mask, int64_t mask_stride,
                                const int64_t* indices, int64_t count) {
  return dtype >= EK_FLOAT32 && dtype <= EK_BFLOAT16 &&
         writable(logits, dtype == EK_FLOAT32 ? 4 : 2, rows, vocab, logits_stride) &&
         readable(mask, 4, rows, ceil_div(vocab, 32), mask_stride) &&
         (count == EK_ALL_ROWS || readable(indices, 8, 1, count, 0));
}

inline bool valid_rms_norm(const float* out, int64_t out_stride, const float* x, int64_t x_stride,
                           const float* weight, int64_t rows, int64_t columns, float epsilon) {
  return writable(out, 4, rows, columns, out_stride) && readable(x, 4, rows, columns, x_stride) &&
         readable(weight, 4, rows, columns, 0) && epsilon >= 0;
}

inline bool valid_gemm(const float* c, int64_t c_stride, const float* a, int64_t a_stride,
                       const float* b, int64_t b_stride, int64_t m, int64_t n, int64_t k) {
  return writable(c, 4, m, n, c_stride) && readable(a, 4, m, k, a_stride) &&
         readable(b, 4, k, n, b_stride);
}

// As bit patterns, which spares the devices their half-precision headers and hardware.
constexpr uint32_t kMinusInfinity32 = 0xff800000u;
constexpr uint16_t minus_infinity16(int64_t dtype) { return dtype == EK_FLOAT16 ? 0xfc00 : 0xff80; }

}  // namespace ek
