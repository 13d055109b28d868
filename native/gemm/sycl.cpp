#include "sycl_queue.h"

namespace ek {

constexpr int kTile = 16;
using Tile = sycl::local_accessor<float, 2>;

// A work-group makes a 16 x 16 tile of c, from tiles of a and b in local memory.
struct gemm {
  float* c;
  const float *a, *b;
  int64_t c_stride, a_stride, b_stride, m, n, k;
  Tile a_tile, b_tile;

  void multiply_tile(sycl::nd_item<2> item, int64_t top, int64_t left) const {
    const int y = item.get_local_id(0), x = item.get_local_id(1);
    const int64_t row = top + y, column = left + x;
    float sum = 0.0f;
    for (int64_t depth = 0; depth < k; depth += kTile) {
      a_tile[y][x] = row < m && depth + x < k ? a[row * a_stride + depth + x] : 0.0f;
      b_tile[y][x] = depth + y < k && column < n ? b[(depth + y) * b_stride + column] : 0.0f;
      sycl::group_barrier(item.get_group());
      for (int p = 0; p < kTile; ++p) sum += a_tile[y][p] * b_tile[p][x];
      sycl::group_barrier(item.get_group());
    }
    if (row < m && column < n) c[row * c_stride + column] = sum;
  }

  void operator()(sycl::nd_item<2> item) const {
    for (int64_t top = item.get_group(0) * kTile; top < m; top += item.get_global_range(0)) {
      for (int64_t left = item.get_group(1) * kTile; left < n; left += item.get_global_range(1)) {
        multiply_tile(item, top, left);
      }
    }
  }
};

}  // namespace ek

int ek_gemm(float* c, int64_t c_stride, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, int64_t m, int64_t n, int64_t k, void* stream) {
  using namespace ek;
  if (!valid_gemm(c, c_stride, a, a_stride, b, b_stride, m, n, k)) return EK_INVALID_ARGUMENT;
  if (m == 0 || n == 0) return EK_OK;
  const sycl::range<2> tile(kTile, kTile);
  const sycl::range<2> tiles(groups(ceil_div(m, kTile)), groups(ceil_div(n, kTile)));
  return on_queue(stream, [&](sycl::queue& queue) {
    queue.submit([&](sycl::handler& handler) {
      const gemm kernel{
          c, a, b, c_stride, a_stride, b_stride, m, n, k, Tile(tile, handler), Tile(tile, handler)};
      handler.parallel_for(sycl::nd_range<2>(tiles * tile, tile), kernel);
    });
  });
}
