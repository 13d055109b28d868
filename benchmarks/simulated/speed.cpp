// Times two kernels against the same loops on the host, and checks that their results agree.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <vector>

float* shared_floats(int count);
void run_saxpy(const float* x, const float* y, float* out, int count);
void run_matmul(const float* a, const float* b, float* c, int size);

namespace {

constexpr int kCount = 1 << 24;
constexpr int kSize = 496;  // a power of two would slow the host's loop, by cache conflicts
constexpr int kRuns = 7;

using Work = std::function<void(float*)>;

double seconds(const Work& work, float* out) {
  const auto start = std::chrono::steady_clock::now();
  work(out);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median_seconds(const Work& work, float* out) {
  std::vector<double> times(kRuns);
  for (double& time : times) time = seconds(work, out);
  std::sort(times.begin(), times.end());
  return times[kRuns / 2];
}

void compare(const char* name, int count, const Work& kernel, const Work& loop) {
  float *got = shared_floats(count), *expected = shared_floats(count);
  const double first = seconds(kernel, got);
  const double simulated = median_seconds(kernel, got);
  const double plain = median_seconds(loop, expected);
  if (!std::equal(got, got + count, expected)) std::exit(1);
  std::printf("| %s | %.0f ms | %.1f ms | %.1fx | %.2f s |\n", name, 1000 * simulated, 1000 * plain,
              simulated / plain, first - simulated);
}

}  // namespace

int main() {
  float *x = shared_floats(kCount), *y = shared_floats(kCount);
  for (int i = 0; i < kCount; ++i) x[i] = i % 7, y[i] = i % 5;
  compare(
      "saxpy of 2^24 floats", kCount, [=](float* out) { run_saxpy(x, y, out, kCount); },
      [=](float* out) {
        for (int i = 0; i < kCount; ++i) out[i] = 2 * x[i] + y[i];
      });
  compare(
      "matmul of 496 by 496, in tiles of 16", kSize * kSize,
      [=](float* c) { run_matmul(x, y, c, kSize); },
      [=](float* c) {
        for (int row = 0; row < kSize; ++row) {
          for (int column = 0; column < kSize; ++column) {
            float sum = 0;
            for (int k = 0; k < kSize; ++k) sum += x[row * kSize + k] * y[k * kSize + column];
            c[row * kSize + column] = sum;
          }
        }
      });
}
