language: CXX
target_scheme: spirv
device_code: true
memory_per_job: 2G

detect:
  - run: [sycl-ls, --verbose]
    strategy: sycl-ls
    folders: [/opt/intel/oneapi/compiler/latest/bin]
    fetched: true
    faults:
      - match: '^\[opencl:gpu.*Intel'
        say: an Intel GPU is seen through OpenCL only. Install the Level Zero driver (libze-intel-gpu1).
        broken: true
      - {match: 'SYCL Exception', say: it met an exception. Run `sycl-ls --verbose` and check the GPU driver.}
      - {match: '^\[\w+:(cpu|acc|fpga|gpu)|^Platforms: 0'}
  - run: [xpu-smi, discovery, -j]
    strategy: xpu-smi
    faults: [{match: '"device_list"'}]

toolchain:
  never_bundle: ["libsycl*", "libur_*", "libpi_*", "libze_*", "libmkl_sycl*", "libccl.*"]
  compiler: icpx
  programs: [icpx, icx, dpcpp]
  dialect: sycl
  search: [PATH, $CMPLR_ROOT, /opt/intel/oneapi/compiler/latest]
  version: {run: ["{compiler}", --version], match: 'Compiler (?P<version>\d+(\.\d+)+)'}
  # icpx defaults to fast maths, which may assume that no value is infinite.
  flags: [-fsycl, "-fsycl-targets={targets}", -fp-model=precise]
  torch: {flavour: xpu, link: [c10_xpu, torch_xpu]}
  recipes:
    - version: 2025.3.2
      host: x86_64
      description: Intel oneAPI DPC++ with its OpenCL runtime for CPUs
      lacks: ocloc, which ahead-of-time GPU targets need
      conda: [dpcpp_linux-64==2025.3.2, intel-opencl-rt==2025.3.2]

variants:
  - targets: [spir64]
    emulator:
      needs: ["{toolchain_root}/etc/OpenCL/vendors/intel-ocl-cpu.icd"]
      env:
        OCL_ICD_VENDORS: "{toolchain_root}/etc/OpenCL/vendors"
        ONEAPI_DEVICE_SELECTOR: "opencl:cpu"

runtime:
  library_dirs: [$CMPLR_ROOT/lib, /opt/intel/oneapi/compiler/latest/lib]
  torch_device: xpu
  pip:
    packages: {"libsycl*": intel-sycl-rt, "libimf*": intel-sycl-rt, "libsvml*": intel-sycl-rt, "libirng*": intel-sycl-rt,
               "libintlc*": intel-sycl-rt}
