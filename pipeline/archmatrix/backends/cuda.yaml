language: CUDA
suffixes: [.cu]
target_scheme: nvidia
device_code: true
memory_per_job: 2G

detect:
  - run: [nvidia-smi, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    strategy: nvidia-smi
    folders: [/usr/lib/wsl/lib]
    faults:
      - match: Driver/library version mismatch
        say: the loaded driver and its libraries have a version mismatch. Reboot, or reinstall the driver.
        broken: true
      - match: couldn't communicate with the NVIDIA driver|Driver Not Loaded
        say: the NVIDIA driver is not loaded. Install it, or run `modprobe nvidia`.
        broken: true
      - match: No devices were found|No supported GPUs
        say: no devices were found. In a container, pass the GPUs in (docker run --gpus all).
      - match: Unable to determine the device handle|Failed to initialize NVML
        say: the driver cannot reach a GPU. Look in dmesg; in a container, start the container again.
        broken: true
visibility: [CUDA_VISIBLE_DEVICES]
target_variables: [TORCH_CUDA_ARCH_LIST, CUDAARCHS]

toolchain:
  never_bundle: ["libcuda.*", "libcudart*", "libcublas*", "libcusparse*", "libcusolver*", "libcurand*", "libcufft*",
                 "libcufile*", "libcupti*", "libcudnn*", "libcudss*", "libcutensor*", "libnccl*", "libnpp*", "libnvrtc*",
                 "libnvJitLink*", "libnvfatbin*", "libnvjpeg*", "libnvblas*", "libnvToolsExt*", "libnvshmem*",
                 "libnvinfer*", "libnvcomp*", "libnvidia-*", "libnvcuvid*"]
  compiler: nvcc
  programs: [nvcc, ptxas, nvlink, fatbinary, cudafe++, bin2c, cuobjdump, nvdisasm, nvprune]
  dialect: nvcc
  label: "cu{major}{minor}"
  search: [$CUDACXX, PATH, $CUDA_HOME, $CUDA_PATH, /usr/local/cuda, /usr/local/cuda-*]
  # The nvcc on PATH is often a script, so its own path says nothing about the toolkit's.
  root: {run: ["{compiler}", --dryrun, -E, -x, cu, /dev/null], match: '^#\$ _HERE_=(?P<root>.+)/bin$'}
  version: {run: ["{compiler}", --version], match: 'release (?:[\d.]+, V)?(?P<version>\d+(\.\d+)+)'}
  lists: {run: ["{compiler}", --list-gpu-code], match: 'sm_\d+'}
  supports:
    "<sm_50": "<12"
    "<sm_75": "<13"
    ">=sm_80": "11.0"
    ">=sm_86": "11.1"
    ">=sm_89": "11.8"
    sm_88: "13.0"
    sm_90a: "12.0"
    ">=sm_100": "12.8"
    sm_101: "<13"
    sm_103: "12.9"
    sm_110: "13.0"
    sm_121: "12.9"
    "*f": "12.9"
  host_gcc: {"<11.1": 9, "<11.4": 10, "<12": 11, "<12.4": 12, "<12.8": 13, "<13": 14, "<=13.3": 15}
  # nvcc builds shell commands from its arguments, and splits some of them at commas.
  forbidden_in_paths: "`$,"
  flags: ["-I{builtin_dir}/nvcc-include"]  # without it nvcc fails on glibc 2.41 and later; the header says why
  compression:
    - {toolkit: "12.8", driver: 550.54.14, flags: [--compress-mode=size]}  # zstd
    - {flags: [-Xfatbin=-compress-all]}
  variables:
    CMAKE_CUDA_ARCHITECTURES: "{cmake_archs}"
    CUDAToolkit_ROOT: "{toolchain_root}"
  env:
    TORCH_CUDA_ARCH_LIST: "{torch_arch}"
    CUDA_HOME: "{toolchain_root}"
  recipes:  # 12.9 comes first: it knows the most targets, and needs only a 525 driver
    - {version: 12.9.86, conda: [cuda-nvcc-impl==12.9.86]}
    - {version: 13.0.88, conda: [cuda-nvcc-impl==13.0.88]}
    - {version: 13.1.115, conda: [cuda-nvcc-impl==13.1.115]}
    - {version: 13.2.51, conda: [cuda-nvcc-impl==13.2.51]}
    - {version: 12.8.93, conda: [cuda-nvcc-impl==12.8.93]}
    - {version: 12.6.85, conda: [cuda-nvcc-impl==12.6.85]}
    - {version: 12.4.131, conda: [cuda-nvcc-impl==12.4.131]}
    - {version: 12.2.140, conda: [cuda-nvcc-impl==12.2.140]}
    - {version: 12.1.105, conda: [cuda-nvcc-impl==12.1.105]}
    - {version: 12.0.76, conda: [cuda-nvcc-impl==12.0.76]}
  torch:
    flavour: cuda
    link: [c10_cuda, torch_cuda]
    libraries: [cublas, cusparse, cusolver]  # ATen/cuda/CUDAContext.h includes them
    pip_include_dirs: ["nvidia/cu*/include"]
    flags: [--expt-relaxed-constexpr]
    variables: {CMAKE_CUDA_RUNTIME_LIBRARY: Shared}
    stable_abi_macros: [USE_CUDA]
    static_runtime: {CMAKE_CUDA_RUNTIME_LIBRARY: Static}
    released:  # one of each major version, and PyPI's first
      "2.4": ["12.1", "11.8"]
      "2.5": ["12.4", "11.8"]
      "2.6": ["12.4", "11.8"]
      "2.7": ["12.6", "11.8"]
      "2.8": ["12.8"]
      "2.9": ["12.8", "13.0"]
      "2.10": ["12.8", "13.0"]
      "2.11": ["13.0", "12.8"]
      "2.12": ["13.0", "12.6"]
      "2.13": ["13.0", "12.6"]
      "2.14": ["13.0", "12.6"]
  libraries:  # the -dev packages hold only headers and link stubs
    cublas:
      headers: [cublas_v2.h, "cublas*.h"]
      cmake: ["CUDA::cublas*", "CUDA_cublas_LIBRAR*", CUDA_ADD_CUBLAS_TO_TARGET]
      link: [cublas, cublasLt]
      symbols: 'cublas[A-Z]\w+'
      fetch: {conda: [libcublas-dev], runtime: [libcublas, cuda-nvrtc]}
    cusparse:
      headers: [cusparse.h, cusparse_v2.h]
      cmake: ["CUDA::cusparse*", "CUDA_cusparse_LIBRAR*"]
      link: [cusparse]
      symbols: 'cusparse[A-Z]\w+'
      fetch: {conda: [libcusparse-dev], runtime: [libcusparse, libnvjitlink]}
    cusolver:
      headers: [cusolverDn.h, "cusolver*.h"]
      cmake: ["CUDA::cusolver*", "CUDA_cusolver_LIBRAR*"]
      link: [cusolver]
      symbols: 'cusolver[A-Z]\w+'
      needs: [cublas, cusparse]
      fetch: {conda: [libcusolver-dev], runtime: [libcusolver, libcublas, libcusparse, libnvjitlink]}
    curand:
      headers: [curand.h, "curand_*.h"]
      cmake: ["CUDA::curand*", "CUDA_curand_LIBRAR*"]
      link: [curand]
      symbols: 'curand[A-Z]\w+'
      fetch: {conda: [libcurand-dev], runtime: [libcurand]}
    cufft:
      headers: [cufft.h, "cufft*.h"]
      cmake: ["CUDA::cufft*", "CUDA_cufft_LIBRAR*", CUDA_ADD_CUFFT_TO_TARGET]
      link: [cufft]
      symbols: 'cufft[A-Z]\w+'
      fetch: {conda: [libcufft-dev], runtime: [libcufft]}
    nvrtc:
      headers: [nvrtc.h]
      cmake: ["CUDA::nvrtc*"]
      link: [nvrtc]
      symbols: 'nvrtc[A-Z]\w+'
      fetch: {conda: [cuda-nvrtc-dev], runtime: [cuda-nvrtc]}
    nvtx:
      headers: [nvtx3/nvToolsExt.h, "nvtx3/*", "nvToolsExt*.h"]
      cmake: [CUDA::nvtx3, CUDA::nvToolsExt]
      fetch: {conda: [cuda-nvtx-dev]}
    nvml:
      headers: [nvml.h]
      cmake: [CUDA::nvml]
      link: [nvidia-ml]
      symbols: 'nvml[A-Z]\w+'
      fetch:  # the real one comes with the driver; conda-forge has no headers of 13.0
        - {recipes: "13.0", conda: [cuda-nvml-dev==12.9.79], of_another_release: true}
        - {conda: [cuda-nvml-dev]}
    driver:
      cmake: [CUDA::cuda_driver]
      link: [cuda]
      error_if_absent: 34  # CUDA_ERROR_STUB_LIBRARY
      symbols: 'cu(?:Init|Ctx|Device|Module|Library|Launch|Mem|Stream|Event|Func|Link|TensorMap|GetError|GetProc|Driver)\w*'
      fetch:
        - {host: x86_64, conda: [cuda-driver-dev_linux-64]}
        - {host: aarch64, conda: [cuda-driver-dev_linux-aarch64]}
    profiler:
      headers: [cuda_profiler_api.h]
      fetch: {conda: [cuda-profiler-api]}
    cutlass:
      headers: [cutlass/cutlass.h, "cutlass/*", "cute/*"]
      cmake: [NvidiaCutlass, "nvidia::cutlass::*"]
      fetch: {conda: [cutlass==4.3.5]}

variants:
  - targets: ["*"]
    machine: aarch64
    host: x86_64
    toolchain:
      # An installed toolkit has this from NVIDIA's cuda-cross-sbsa package.
      accepts: [ls, "{toolchain_root}/targets/sbsa-linux/lib/libcudart_static.a"]
      variables: {CMAKE_SYSTEM_NAME: Linux, CMAKE_SYSTEM_PROCESSOR: aarch64}
      recipes:  # this machine's compiler and headers, with the runtime from NVIDIA's wheel for Arm
        - version: 12.9.86
          conda: [cuda-nvcc-tools==12.9.86, cuda-nvvm-impl==12.9.86, cuda-nvcc-dev_linux-64==12.9.86,
                  cuda-cudart-dev_linux-64]
          pypi:
            - requirement: nvidia-cuda-runtime-cu12==12.9.79
              machine: aarch64
              sha256: 83469a846206f2a733db0c42e223589ab62fd2fabac4432d2f8802de4bded0a4
              megabytes: 4
              license: LicenseRef-NVIDIA-Proprietary
              take: {nvidia/cuda_runtime/lib: targets/sbsa-linux/lib}
          links:
            <<: &shared_with_x86
              targets/sbsa-linux/include: targets/x86_64-linux/include
              targets/sbsa-linux/nvvm: nvvm
            targets/sbsa-linux/lib/libcudart.so: targets/sbsa-linux/lib/libcudart.so.12
        - version: 13.0.88
          conda: [cuda-nvcc-tools==13.0.88, cuda-nvvm-impl==13.0.88, cuda-nvcc-dev_linux-64==13.0.88,
                  cuda-cudart-dev_linux-64]
          pypi:
            - requirement: nvidia-cuda-runtime==13.0.96
              machine: aarch64
              sha256: ef9bcbe90493a2b9d810e43d249adb3d02e98dd30200d86607d8d02687c43f55
              megabytes: 3
              license: LicenseRef-NVIDIA-Proprietary
              take: {nvidia/cu13/lib: targets/sbsa-linux/lib}
          links:
            <<: *shared_with_x86
            targets/sbsa-linux/lib/libcudart.so: targets/sbsa-linux/lib/libcudart.so.13

triton:
  backend: cuda
  chips:  # shared_bytes is the most that one block may ask for; processors are those of the chip's best-known card
    "*": {warp_size: 32, threads: 1024, registers: 65536, grid_yz: 65535, processors: 128}
    sm_70: {shared_bytes: 98304, processors: 80}
    sm_75: {shared_bytes: 65536, processors: 40}
    sm_80: {shared_bytes: 166912, processors: 108}
    sm_86: {shared_bytes: 101376, processors: 82}
    sm_87: {shared_bytes: 166912, processors: 16}
    "sm_8[89]": {shared_bytes: 101376}
    sm_90: {shared_bytes: 232448, processors: 132}
    "sm_10[03]": {shared_bytes: 232448, tensor_memory: 512, processors: 148}
    sm_107: {tensor_memory: 576}
    sm_110: {shared_bytes: 232448, tensor_memory: 512, processors: 20}
    sm_120: {shared_bytes: 101376, processors: 170}
    sm_121: {shared_bytes: 101376, processors: 48}
simulator:
  runs_torch: true
  chips:  # on top of those above; the memory is again that of the best-known card
    sm_70: {processor_threads: 2048, processor_blocks: 32, memory_gb: 16}
    sm_75: {processor_threads: 1024, processor_blocks: 16, memory_gb: 16}
    "sm_[89]0": {processor_threads: 2048, processor_blocks: 32, memory_gb: 80}
    "sm_8[678]": {processor_threads: 1536, processor_blocks: 16, memory_gb: 24}
    sm_89: {processor_threads: 1536, processor_blocks: 24, memory_gb: 24}
    "sm_10[03]": {processor_threads: 2048, processor_blocks: 32, memory_gb: 180}
    sm_110: {processor_threads: 1536, processor_blocks: 24, memory_gb: 128}
    sm_120: {processor_threads: 1536, processor_blocks: 24, memory_gb: 32}
    sm_121: {processor_threads: 1536, processor_blocks: 24, memory_gb: 128}
runtime:
  detect: {strategy: cuda-driver}
  library_dirs: [$CUDA_HOME/lib64, $CUDA_PATH/lib64, /usr/local/cuda/lib64]
  least_driver: {"==11": 450.80.02, "==12": 525.60.13, "==13": 580.65.06}
  minor_compatible: true
  torch_device: cuda
  pip:
    toolkits: "12"
    packages:
      "libcudart.so*": cuda-toolkit[cudart]
      "libcublas*": cuda-toolkit[cublas]
      "libcusparse.so*": cuda-toolkit[cusparse]
      "libcusolver*": cuda-toolkit[cusolver]
      "libcurand*": cuda-toolkit[curand]
      "libcufft*": cuda-toolkit[cufft]
      "libnvrtc*": cuda-toolkit[nvrtc]
      "libnvJitLink*": cuda-toolkit[nvjitlink]
