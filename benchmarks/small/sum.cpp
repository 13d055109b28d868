#include <numeric>

extern "C" float sum(const float* values, int count) {
  return std::accumulate(values, values + count, 0.0f);
}
