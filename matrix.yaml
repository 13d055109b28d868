# yaml-language-server: $schema=schema/matrix.schema.json
# The matrix of the example library in native/. docs/example.md describes it.
version: 1

project:
  name: example_kernels
  source: native

test:
  pytest: [native/tests]

triton: {version: "3.8"}
env: {PYTHONPATH: "{source_dir}/python"}

wheel: {package: example_kernels, source: native/python}

extras:
  test: [numpy, pytest]

backends:
  cuda:
    targets: [sm_80, sm_90, sm_100, sm_120+PTX]
    floors: {toolkit: "12.4", driver: "550"}
    requirements: ["torch>=2.1.2", "triton>=2.3.1"]
  rocm:
    targets: [gfx90a, gfx942, gfx950, gfx1201]
    floors: {toolkit: "6.2"}
    requirements: ["triton>=3.0.0"]
  xpu:
    targets: [spir64]
    requirements: ["torch>=2.6.0"]
  npu:
    requirements: ["torch==2.9.0", "torch_npu==2.9.0", "triton-ascend==3.2.2"]
  neuron:
    requirements: ["neuronx-cc>=2.6", torch-xla, neuronx-distributed]
  cpu:
    targets:
      - {name: x86-64-v2, runner: ubuntu-latest}
      - {name: x86-64-v3, runner: ubuntu-latest}
      - aarch64
    requirements: ["torch>=2.1.2", "triton>=2.3.1"]

kernels:
  token_bitmask:
    sources:
      cuda: [token_bitmask/gpu.cu]
      rocm: [token_bitmask/gpu.cu]
      xpu: [token_bitmask/sycl.cpp]
      cpu: [token_bitmask/cpu.cpp]
    include_dirs: [include, common]
    budget: {spills: 0}
  rms_norm:
    sources:
      cuda: [rms_norm/gpu.cu]
      rocm: [rms_norm/gpu.cu]
      xpu: [rms_norm/sycl.cpp]
      cpu: [rms_norm/cpu.cpp]
    include_dirs: [include, common]
    budget: {spills: 0}
  gemm:
    sources:
      cuda: [gemm/gpu.cu]
      rocm: [gemm/gpu.cu]
      xpu: [gemm/sycl.cpp]
      cpu: [gemm/cpu.cpp]
    include_dirs: [include, common]
    budget: {spills: 0}
  softmax:
    triton: tests/launches.py:softmax
    budget: {spills: 0}

support:  # device memory, so that tests and NumPy callers need no framework
  sources:
    cuda: [support/gpu.cu]
    rocm: [support/gpu.cu]
    xpu: [support/sycl.cpp]
    cpu: [support/cpu.cpp]
  include_dirs: [include, common]

programs:
  call:  # lets the tests reach a library that their Python cannot load
    sources: {cpu: [tests/call.cpp]}
    include_dirs: [include]

profiles:
  debug: {backends: [cpu]}
  asan: {backends: [cpu]}
  tsan: {backends: [cpu]}
  coverage: {backends: [cpu]}
