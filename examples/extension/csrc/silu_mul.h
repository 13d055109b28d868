#pragma once

#include <ATen/core/Tensor.h>

#include <cmath>

namespace gated {

inline void check_inputs(const at::Tensor& gate, const at::Tensor& value) {
  TORCH_CHECK_VALUE(gate.sizes() == value.sizes(), "gate is ", gate.sizes(), ", and value is ",
                    value.sizes());
  TORCH_CHECK_VALUE(gate.scalar_type() == value.scalar_type(),
                    "gate and value must have one dtype");
  TORCH_CHECK_VALUE(gate.device() == value.device(), "gate and value must be on one device");
}

// Half-precision inputs are computed in float, and rounded once.
template <typename Wide>
C10_HOST_DEVICE Wide silu_mul_one(Wide gate, Wide value) {
  return gate / (Wide(1) + std::exp(-gate)) * value;
}

}  // namespace gated
