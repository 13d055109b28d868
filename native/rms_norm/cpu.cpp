#include "arguments.h"
#include "simd.h"

namespace ek {
namespace {

constexpr int kChains = 4;  // independent sums, to hide the latency of an addition
constexpr int kStep = kChains * kLanes;
// Summed in float; runs are added in double, so a long row loses no precision.
constexpr int64_t kRun = 4096;

double sum_of_squares(const float* x, int64_t size) {
  double total = 0;
  int64_t column = 0;
  while (column + kStep <= size) {
    const int64_t end = size - column < kRun ? size : column + kRun;
    Floats sums[kChains] = {};
    for (; column + kStep <= end; column += kStep) {
      for (int chain = 0; chain < kChains; ++chain) {
        const Floats value = load(x + column + chain * kLanes);
        sums[chain] += value * value;
      }
    }
    for (int chain = 1; chain < kChains; ++chain) sums[0] += sums[chain];
    for (int lane = 0; lane < kLanes; ++lane) total += sums[0][lane];
  }
  for (; column < size; ++column) total += x[column] * x[column];
  return total;
}

// The next row is fetched while this one is written, or reading and writing would take turns on the
// memory bus.
void normalise(float* out, const float* x, int64_t x_stride, const float* weight, int64_t size,
               float epsilon) {
  const float scale =
      static_cast<float>(1 / __builtin_sqrt(sum_of_squares(x, size) / size + epsilon));
  int64_t column = 0;
  for (; column + kLanes <= size; column += kLanes) {
    prefetch(x + column, x_stride);
    prefetch(out + column, 256);
    store(out + column, load(x + column) * scale * load(weight + column));
  }
  for (; column < size; ++column) out[column] = x[column] * scale * weight[column];
}

}  // namespace
}  // namespace ek

int ek_rms_norm(float* out, int64_t out_stride, const float* x, int64_t x_stride,
                const float* weight, int64_t rows, int64_t columns, float epsilon, void*) {
  using namespace ek;
  if (!valid_rms_norm(out, out_stride, x, x_stride, weight, rows, columns, epsilon)) {
    return EK_INVALID_ARGUMENT;
  }
  if (columns == 0) return EK_OK;
  for (int64_t row = 0; row < rows; ++row) {
    normalise(out + row * out_stride, x + row * x_stride, x_stride, weight, columns, epsilon);
  }
  return EK_OK;
}
