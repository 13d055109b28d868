# A PyTorch extension. docs/torch.md describes it.
version: 1
project: {name: gated, source: csrc}
torch: {versions: ["2.13", "2.14"]}
wheel: {package: gated}
test: {pytest: [tests]}
backends:
  cuda: {targets: [sm_80, sm_90]}
  rocm: {targets: [gfx942], hipify: true}
  cpu: {targets: [x86-64-v2]}
modules:
  gated._C:
    kernels: [silu_mul]
    sources: {cuda: [module.cpp, silu_mul.cpp], rocm: [module.cpp, silu_mul.cpp], cpu: [module.cpp]}
kernels:
  silu_mul:
    sources: {cuda: [silu_mul.cu], rocm: [silu_mul.cu], cpu: [silu_mul.cpp]}
