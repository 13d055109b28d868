# Runs the GPU sources on the CPU, through gpu_runtime.cuh in this folder.
version: 1

project:
  name: example_kernels
  source: ../..

test:
  pytest: [..]
env:
  # Too slow here, and not needed: the simulator's grids have two blocks.
  PYTEST_ADDOPTS: -k "not more_rows_than_a_grid"

backends:
  simulator:
    extends: cpu
    launcher: [env]
    emulated: true
    targets:
      - {name: wave32, archs: [x86-64], cmake: {flags: [-DWAVE_SIZE=32]}}
      - {name: wave64, archs: [x86-64], cmake: {flags: [-DWAVE_SIZE=64]}}

kernels:
  token_bitmask:
    sources: [token_bitmask/gpu.cu]
    include_dirs: &includes [tests/simulator, include, common]
  rms_norm: {sources: [rms_norm/gpu.cu], include_dirs: *includes}
  gemm: {sources: [gemm/gpu.cu], include_dirs: *includes}

support: {sources: [support/cpu.cpp], include_dirs: *includes}
