#include "gpu.cuh"

namespace ek {

constexpr int kThreads = 256;

struct RmsNorm {
  float* out;
  const float *x, *weight;
  int64_t out_stride, x_stride, rows, columns;
  float epsilon;
};

// Every thread of the block must call it, and each gets the sum. warpSize is 32 or 64.
__device__ inline float block_sum(float value) {
  __shared__ float of_wave[kThreads / 32];
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) value += shuffle_xor(value, lanes);
  if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = value;
  __syncthreads();
  float sum = 0.0f;
  for (int wave = 0; wave < kThreads / warpSize; ++wave) sum += of_wave[wave];
  __syncthreads();  // the next row writes of_wave again
  return sum;
}

// One block per row. A thread writes only the columns that it has read, so `out` may be `x`.
__global__ void __launch_bounds__(kThreads) rms_norm(RmsNorm job) {
  for (int64_t row = blockIdx.x; row < job.rows; row += gridDim.x) {
    const float* x = job.x + row * job.x_stride;
    float squares = 0.0f;
    for (int64_t first = threadIdx.x * 4; first < job.columns; first += kThreads * 4) {
      const Pack<float> pack = load4(x, first, job.columns);
#pragma unroll
      for (int i = 0; i < 4; ++i) squares += pack.at[i] * pack.at[i];
    }
    const float scale =
        1.0f / sqrtf(block_sum(squares) / static_cast<float>(job.columns) + job.epsilon);
    for (int64_t first = threadIdx.x * 4; first < job.columns; first += kThreads * 4) {
      Pack<float> pack = load4(x, first, job.columns);
      const Pack<float> weight = load4(job.weight, first, job.columns);
#pragma unroll
      for (int i = 0; i < 4; ++i) pack.at[i] = pack.at[i] * scale * weight.at[i];
      store4(job.out + row * job.out_stride, first, job.columns, pack);
    }
  }
}

}  // namespace ek

int ek_rms_norm(float* out, int64_t out_stride, const float* x, int64_t x_stride,
                const float* weight, int64_t rows, int64_t columns, float epsilon, void* stream) {
  using namespace ek;
  if (!valid_rms_norm(out, out_stride, x, x_stride, weight, rows, columns, epsilon)) {
    return EK_INVALID_ARGUMENT;
  }
  if (rows == 0 || columns == 0) return EK_OK;
  const RmsNorm job{out, x, weight, out_stride, x_stride, rows, columns, epsilon};
  return launch(rms_norm, dim3(blocks(rows)), kThreads, job, stream);
}
