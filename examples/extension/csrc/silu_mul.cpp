#include "silu_mul.h"

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

namespace gated {

at::Tensor silu_mul_cpu(const at::Tensor& any_gate, const at::Tensor& any_value) {
  check_inputs(any_gate, any_value);
  const at::Tensor gate = any_gate.contiguous(), value = any_value.contiguous();
  at::Tensor out = at::empty_like(gate);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, gate.scalar_type(), "silu_mul", [&] {
    const scalar_t* gates = gate.const_data_ptr<scalar_t>();
    const scalar_t* values = value.const_data_ptr<scalar_t>();
    scalar_t* results = out.mutable_data_ptr<scalar_t>();
    for (int64_t i = 0, count = out.numel(); i < count; ++i) {
      results[i] = silu_mul_one<at::opmath_type<scalar_t>>(gates[i], values[i]);
    }
  });
  return out;
}

TORCH_LIBRARY_IMPL(gated, CPU, library) { library.impl("silu_mul", &silu_mul_cpu); }

}  // namespace gated
