#include "sycl_queue.h"

namespace ek {

constexpr size_t kItems = 256;

// One work-group per row. An item writes only the columns that it has read, so `out` may be `x`.
struct rms_norm {
  float* out;
  const float *x, *weight;
  int64_t out_stride, x_stride, rows, columns;
  float epsilon;

  void operator()(sycl::nd_item<1> item) const {
    const int64_t first = item.get_local_id(0);
    for (int64_t row = item.get_group(0); row < rows; row += item.get_group_range(0)) {
      const float* values = x + row * x_stride;
      float squares = 0.0f;
      for (int64_t column = first; column < columns; column += kItems) {
        squares += values[column] * values[column];
      }
      squares = sycl::reduce_over_group(item.get_group(), squares, sycl::plus<float>());
      const float scale = sycl::rsqrt(squares / static_cast<float>(columns) + epsilon);
      for (int64_t column = first; column < columns; column += kItems) {
        out[row * out_stride + column] = values[column] * scale * weight[column];
      }
    }
  }
};

}  // namespace ek

int ek_rms_norm(float* out, int64_t out_stride, const float* x, int64_t x_stride,
                const float* weight, int64_t rows, int64_t columns, float epsilon, void* stream) {
  using namespace ek;
  if (!valid_rms_norm(out, out_stride, x, x_stride, weight, rows, columns, epsilon)) {
    return EK_INVALID_ARGUMENT;
  }
  if (rows == 0 || columns == 0) return EK_OK;
  const rms_norm kernel{out, x, weight, out_stride, x_stride, rows, columns, epsilon};
  const sycl::nd_range<1> range(groups(rows) * kItems, kItems);
  return on_queue(stream, [&](sycl::queue& queue) { queue.parallel_for(range, kernel); });
}
