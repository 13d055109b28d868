#include <torch/extension.h>

TORCH_LIBRARY(gated, library) { library.def("silu_mul(Tensor gate, Tensor value) -> Tensor"); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def(
      "built_for", [] { return TORCH_VERSION; },
      "The version of torch that this was compiled against.");
  module.def(
      "halves", [](const at::Tensor& both) { return both.chunk(2, -1); },
      "The gate and the value of a fused projection.");
}
