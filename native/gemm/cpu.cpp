#include "arguments.h"
#include "simd.h"

namespace ek {
namespace {

// A tile of c is 6 x 2 vectors: with its operands that fills x86's 16 registers.
constexpr int kRows = 6, kColumns = 2 * kLanes;
// A panel of b stays in the first-level cache, and a band of a in the second.
constexpr int64_t kDepth = 256, kBand = 32 * kRows;

using Panel = Floats[kDepth][2];

int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

// Columns past the edge of b become zeros.
void pack(Panel& panel, const float* b, int64_t stride, int64_t depth, int64_t columns) {
  for (int64_t p = 0; p < depth; ++p, b += stride) {
    if (columns == kColumns) {
      panel[p][0] = load(b), panel[p][1] = load(b + kLanes);
    } else {
      panel[p][0] = panel[p][1] = Floats{};
      __builtin_memcpy(panel[p], b, columns * sizeof(float));
    }
  }
}

void add_tile(float* c, int64_t c_stride, const float* a, int64_t a_stride, const Panel& panel,
              int64_t rows, int64_t columns, int64_t depth) {
  // Rows past the edge of a repeat its last one, and are dropped below.
  const float* a_rows[kRows];
  for (int i = 0; i < kRows; ++i) a_rows[i] = a + least(i, rows - 1) * a_stride;
  Floats sums[kRows][2] = {};
  for (int64_t p = 0; p < depth; ++p) {
    for (int i = 0; i < kRows; ++i) {
      sums[i][0] += a_rows[i][p] * panel[p][0];
      sums[i][1] += a_rows[i][p] * panel[p][1];
    }
  }
  // Indexing the sums by a variable would keep them out of registers.
  float tile[kRows][kColumns];
  for (int i = 0; i < kRows; ++i) store(tile[i], sums[i][0]), store(tile[i] + kLanes, sums[i][1]);
  for (int64_t i = 0; i < rows; ++i, c += c_stride) {
    if (columns == kColumns) {
      for (int j = 0; j < kColumns; j += kLanes) store(c + j, load(c + j) + load(tile[i] + j));
    } else {
#pragma GCC unroll 1
      for (int64_t j = 0; j < columns; ++j) c[j] += tile[i][j];
    }
  }
}

}  // namespace
}  // namespace ek

int ek_gemm(float* c, int64_t c_stride, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, int64_t m, int64_t n, int64_t k, void*) {
  using namespace ek;
  if (!valid_gemm(c, c_stride, a, a_stride, b, b_stride, m, n, k)) return EK_INVALID_ARGUMENT;
  if (m == 0 || n == 0) return EK_OK;
  for (int64_t row = 0; row < m; ++row) __builtin_memset(c + row * c_stride, 0, n * sizeof(float));
  Panel panel;
  for (int64_t p = 0; p < k; p += kDepth) {
    const int64_t depth = least(kDepth, k - p);
    for (int64_t band = 0; band < m; band += kBand) {
      for (int64_t left = 0; left < n; left += kColumns) {
        const int64_t columns = least(kColumns, n - left);
        pack(panel, b + p * b_stride + left, b_stride, depth, columns);
        for (int64_t top = band; top < least(m, band + kBand); top += kRows) {
          add_tile(c + top * c_stride + left, c_stride, a + top * a_stride + p, a_stride, panel,
                   least(kRows, m - top), columns, depth);
        }
      }
    }
  }
  return EK_OK;
}
