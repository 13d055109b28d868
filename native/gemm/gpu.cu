#include "gpu.cuh"

namespace ek {

// A block makes a 64 x 64 tile of c, and each of its threads 4 x 4 of that, in steps of 16 along k.
constexpr int kTile = 64, kStep = 16, kThreads = 256;
static_assert(kThreads * 4 == kTile * kStep,
              "each thread fetches one pack of a and one of b per step");
static_assert(kThreads * 16 == kTile * kTile, "each thread owns 4 x 4 results");

struct Gemm {
  float* c;
  const float *a, *b;
  int64_t c_stride, a_stride, b_stride, m, n, k;
};

__device__ inline void multiply_tile(const Gemm& job, int64_t top, int64_t left) {
  // a is transposed, so that a thread's four rows are one pack. The spare pack spreads its stores
  // over the banks.
  __shared__ Pack<float> a_tile[kStep][kTile / 4 + 1];
  __shared__ Pack<float> b_tile[kStep][kTile / 4];
  const int y = threadIdx.x / (kTile / 4), x = threadIdx.x % (kTile / 4);
  const int a_row = threadIdx.x / (kStep / 4), a_column = threadIdx.x % (kStep / 4) * 4;

  Pack<float> sums[4] = {};
  for (int64_t depth = 0; depth < job.k; depth += kStep) {
    Pack<float> from_a = {}, from_b = {};
    if (top + a_row < job.m) {
      from_a = load4(job.a + (top + a_row) * job.a_stride, depth + a_column, job.k);
    }
    if (depth + y < job.k) from_b = load4(job.b + (depth + y) * job.b_stride, left + x * 4, job.n);
#pragma unroll
    for (int i = 0; i < 4; ++i) a_tile[a_column + i][a_row / 4].at[a_row % 4] = from_a.at[i];
    b_tile[y][x] = from_b;
    __syncthreads();
#pragma unroll 4
    for (int p = 0; p < kStep; ++p) {
      const Pack<float> a = a_tile[p][y], b = b_tile[p][x];
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[i / 4].at[i % 4] += a.at[i / 4] * b.at[i % 4];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int64_t row = top + y * 4 + i;
    if (row < job.m) store4(job.c + row * job.c_stride, left + x * 4, job.n, sums[i]);
  }
}

__global__ void __launch_bounds__(kThreads) gemm(Gemm job) {
  for (int64_t row = blockIdx.y; row * kTile < job.m; row += gridDim.y) {
    for (int64_t column = blockIdx.x; column * kTile < job.n; column += gridDim.x) {
      multiply_tile(job, row * kTile, column * kTile);
    }
  }
}

}  // namespace ek

int ek_gemm(float* c, int64_t c_stride, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, int64_t m, int64_t n, int64_t k, void* stream) {
  using namespace ek;
  if (!valid_gemm(c, c_stride, a, a_stride, b, b_stride, m, n, k)) return EK_INVALID_ARGUMENT;
  if (m == 0 || n == 0) return EK_OK;
  const dim3 grid(blocks(ceil_div(n, kTile)), blocks(ceil_div(m, kTile)));
  return launch(gemm, grid, kThreads, Gemm{c, a, b, c_stride, a_stride, b_stride, m, n, k}, stream);
}
