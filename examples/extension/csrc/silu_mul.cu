#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include <algorithm>

#include "silu_mul.h"

namespace gated {

constexpr int64_t kThreads = 256, kMostBlocks = 65535;

template <typename Scalar>
__global__ void silu_mul_kernel(const Scalar* gates, const Scalar* values, Scalar* results,
                                int64_t count) {
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads) {
    results[i] = silu_mul_one<at::opmath_type<Scalar>>(gates[i], values[i]);
  }
}

at::Tensor silu_mul_gpu(const at::Tensor& any_gate, const at::Tensor& any_value) {
  check_inputs(any_gate, any_value);
  const at::cuda::CUDAGuard on_its_device(any_gate.device());
  const at::Tensor gate = any_gate.contiguous(), value = any_value.contiguous();
  at::Tensor out = at::empty_like(gate);
  const int64_t count = out.numel();
  if (count == 0) return out;
  const unsigned blocks = std::min((count + kThreads - 1) / kThreads, kMostBlocks);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, gate.scalar_type(), "silu_mul", [&] {
    silu_mul_kernel<<<blocks, kThreads, 0, at::cuda::getCurrentCUDAStream()>>>(
        gate.const_data_ptr<scalar_t>(), value.const_data_ptr<scalar_t>(),
        out.mutable_data_ptr<scalar_t>(), count);
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return out;
}

TORCH_LIBRARY_IMPL(gated, CUDA, library) { library.impl("silu_mul", &silu_mul_gpu); }

}  // namespace gated
