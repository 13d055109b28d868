language: HIP
suffixes: [.hip, .cu]
target_scheme: amdgpu
device_code: true
memory_per_job: 2G

detect:
  - {strategy: kfd, path: /sys/class/kfd/kfd/topology/nodes}
  - run: [rocminfo]
    strategy: rocminfo
    folders: &tools [$ROCM_PATH/bin, /opt/rocm/bin]
    faults:
      - match: ROCk module is NOT loaded
        say: &no-driver the amdgpu driver is not loaded. If there is a GPU, run `modprobe amdgpu`.
        broken: true
      - match: Unable to open /dev/kfd
        say: /dev/kfd cannot be opened. Join the 'render' group; in a container, pass --device /dev/kfd.
        broken: true
      - {match: 'Device Type:\s+CPU'}
  # It can answer from lspci with no driver, so it comes after the sources that would notice.
  - run: [rocm_agent_enumerator]
    match: '^(?!gfx000)(?P<target>gfx[0-9a-f]+)(:\S+)?\s*$'
    folders: *tools
    faults:
      - match: Invalid HSA_OVERRIDE_GFX_VERSION
        say: HSA_OVERRIDE_GFX_VERSION is invalid. Unset it.
      - {match: ^gfx000}
  - run: [amdgpu-arch]
    match: '^(?P<target>gfx[0-9a-f]+)\s*$'
    folders: [$ROCM_PATH/llvm/bin, /opt/rocm/llvm/bin]
    faults:
      - {match: Failed to}  # it comes with every LLVM, so its failure says nothing about this machine
  - run: [offload-arch]  # amdgpu-arch's successor, which lists other vendors' GPUs too
    match: '^(?P<target>gfx[0-9a-f]+)\s*$'
    folders: [$ROCM_PATH/llvm/bin, /opt/rocm/llvm/bin]
    faults:
      - {match: 'Failed to|^sm_\d+|^Intel'}
  - run: [rocm-smi, --showproductname]
    match: 'GFX Version:\s*(?P<target>gfx[0-9a-f]+)'
    folders: *tools
    faults:
      - {match: Driver not initialized, say: *no-driver, broken: true}
      - {match: No AMD GPUs}
visibility: [ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES]
target_override: HSA_OVERRIDE_GFX_VERSION
target_variables: [PYTORCH_ROCM_ARCH, GPU_TARGETS, AMDGPU_TARGETS]

toolchain:
  never_bundle: ["libamdhip64*", "libamd_comgr*", "libamd_smi*", "libhsa-runtime64*", "libhsakmt*", "libhiprtc*",
                 "libhipblas*", "libhipsparse*", "libhipsolver*", "libhiprand*", "libhipfft*", "libhiptensor*",
                 "librocblas*", "librocsparse*", "librocsolver*", "librocrand*", "librocfft*", "librocm_smi*",
                 "librocm-core*", "librocprofiler*", "libroctracer*", "libroctx*", "librocshmem*", "librccl*",
                 "libMIOpen*", "libmigraphx*"]
  name: hip-clang
  compiler: amdclang++  # CMake refuses hipcc
  programs: [hipcc, hipconfig, "hipify-*", "amdclang*", clang, clang++, "clang-offload-*"]
  dialect: hip
  label: "rocm{major}.{minor}"
  search: [$HIPCXX, $ROCM_PATH, [rocm-sdk, path, --root], /opt/rocm, /opt/rocm-*, PATH,
           [hipconfig, --rocmpath]]
  within: [lib/llvm/bin/clang++, llvm/bin/clang++, bin/amdclang++, bin/clang++]
  version:  # ROCm's own number, where there is one; HIP's can differ from it
    - {file: "{toolchain_root}/.info/version", match: '^(?P<version>\d+(\.\d+)+)'}
    - file: "{toolchain_root}/share/hip/version"
      match: &hip-version '^HIP_VERSION_MAJOR=(?P<major>\d+)\s+HIP_VERSION_MINOR=(?P<minor>\d+)'
  # Unlike a list of processors, this also fails where the target's device library is missing.
  accepts: ["{compiler}", "-###", -x, hip, -c, /dev/null, "--offload-arch={target}", "--rocm-path={toolchain_root}"]
  supports:  # the compiler of ROCm 6.2 accepts the first two, but its runtime does not
    gfx950: "7.0"
    "*-generic": "6.4"
    "gfx125*": "7.0"
  flags: ["--rocm-path={toolchain_root}"]
  include_dirs: ["{toolchain_root}/include"]
  host_flags: [-D__HIP_PLATFORM_AMD__]
  # The compiler picks the bundle's format. ROCm 6.2 crashes on that of LLVM 18, and runtimes before 7.2 may not
  # know that of LLVM 22.
  compression:
    - {toolkit: "7.2", flags: [--offload-compress]}
  variables:
    CMAKE_HIP_PLATFORM: amd
    CMAKE_HIP_COMPILER_ROCM_ROOT: "{toolchain_root}"
    CMAKE_HIP_ARCHITECTURES: "{cmake_archs}"
    GPU_TARGETS: "{cmake_archs}"
    AMDGPU_TARGETS: "{cmake_archs}"
    ROCM_PATH: "{toolchain_root}"
  env:
    ROCM_PATH: "{toolchain_root}"
    HIP_PATH: "{toolchain_root}"
    HIP_PLATFORM: amd
    HCC_AMDGPU_TARGET: "{targets}"  # for hipcc, which would otherwise ask this machine
    PYTORCH_ROCM_ARCH: "{torch_arch}"
  recipes:
    - version: "6.2"  # that of its oldest part
      host: x86_64
      description: upstream LLVM 20 with HIP 6.2 headers and a ROCm 6.3 runtime
      compiler: bin/clang++
      conda:
        - hip-runtime-amd==6.3.3
        - rocm-device-libs==6.4.3
        - clangxx==20.1.8
        - lld==20.1.8
        - compiler-rt==20.1.8
        - clang-tools==20.1.8
      pypi:  # the runtime comes without headers, and this wheel carries AMD's whole set
        - requirement: triton==3.4.0
          python: "3.11"
          sha256: 7b70f5e6a41e52e48cfc087436c8a28c17ff98db369447bcaff3b887a3ab4467
          megabytes: 156
          license: MIT
          take: {triton/backends/amd/include/hip: include/hip}
      files:
        # Without it clang leaves out its device maths.
        share/hip/version: |
          HIP_VERSION_MAJOR=6
          HIP_VERSION_MINOR=2
          HIP_VERSION_PATCH=41134
        # Use the host's C++ library, as AMD's compiler does; conda's is newer than most machines can load.
        # -isystem keeps /usr/include/hip from winning.
        bin/x86_64-conda-linux-gnu-clang++.cfg: &config |
          --gcc-toolchain=/usr
          --sysroot=/
          -isystem <CFGDIR>/../include
          --rocm-device-lib-path=<CFGDIR>/../lib/amdgcn/bitcode
          $-L<CFGDIR>/../lib
          $-Wl,--allow-shlib-undefined
        bin/x86_64-conda-linux-gnu-clang.cfg: *config
        # The runtime's package has the targets for find_package(hip), but not the file that sets them up.
        lib/cmake/hip/hip-config.cmake: |
          get_filename_component(HIP_PACKAGE_PREFIX_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
          foreach(_hip IN ITEMS hip HIP)
            set(${_hip}_INCLUDE_DIR "${HIP_PACKAGE_PREFIX_DIR}/include")
            set(${_hip}_INCLUDE_DIRS "${HIP_PACKAGE_PREFIX_DIR}/include")
            set(${_hip}_LIB_INSTALL_DIR "${HIP_PACKAGE_PREFIX_DIR}/lib")
            set(${_hip}_BIN_INSTALL_DIR "${HIP_PACKAGE_PREFIX_DIR}/bin")
            set(${_hip}_LIBRARIES hip::host hip::device)
            set(${_hip}_LIBRARY hip::host hip::device)
          endforeach()
          # There is no such file. A project that runs it fails with its name, and is told of `libraries: [hipcc]`.
          set(HIP_HIPCC_EXECUTABLE "${HIP_PACKAGE_PREFIX_DIR}/bin/hipcc")
          set(HIP_PLATFORM amd)
          set(HIP_RUNTIME rocclr)
          set(HIP_COMPILER clang)
          if(NOT TARGET hip::host)
            include("${CMAKE_CURRENT_LIST_DIR}/hip-targets.cmake")
            set_property(TARGET hip::host APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__=1)
            list(TRANSFORM GPU_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE _hip)
            set_property(TARGET hip::device PROPERTY INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-x hip;${_hip}>")
            set_property(TARGET hip::device PROPERTY INTERFACE_LINK_OPTIONS "$<$<LINK_LANGUAGE:CXX>:--hip-link;${_hip}>")
          endif()
        lib/cmake/hip/hip-config-version.cmake: |
          set(PACKAGE_VERSION 6.2.41134)
          if(NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
            set(PACKAGE_VERSION_COMPATIBLE TRUE)
          endif()
      links: &amd-names  # projects call the compiler by the names that it has in AMD's own ROCm
        bin/amdclang: bin/clang
        bin/amdclang++: bin/clang++
        llvm/bin/clang: bin/clang
        llvm/bin/clang++: bin/clang++
      # The runtime brings its own, newer C++ library, which the host's linker does not see.
      link_flags: ["-Wl,--allow-shlib-undefined"]
    - version: "7.2"
      host: x86_64
      on_request: true  # what it builds does not load on ROCm 6
      description: upstream LLVM 22 with Debian's build of HIP 7.2
      compiler: bin/clang++
      conda: [clangxx==22.1.0, lld==22.1.0, compiler-rt==22.1.0, llvm-tools==22.1.0, clang-tools==22.1.0]
      debian:
        - file: pool/main/r/rocm-hipamd/libamdhip64-dev_7.2.4-1~exp2_amd64.deb
          sha256: 28ae316c5be2d33b53fae8f2151e76a758f84aa3493abafeaef935e49cc5ba07
          sha1: dee781b26be6f3aa9d4acb5cb016c51c4f8aaa46
          bytes: 262944
        - file: pool/main/r/rocm-hipamd/libamdhip64-7_7.2.4-1~exp2_amd64.deb
          sha256: 265743c8647c0200b014062d3fdcea617c1b7c87a214f666a86dc1da8dd53192
          sha1: 26883b40616a5ca046ad87ace331cd1463a78fb2
          bytes: 9958752
        - file: pool/main/r/rocm-hipamd/libhiprtc7_7.2.4-1~exp2_amd64.deb
          sha256: 85b88195e47ac59c640bc57e3623030363cbedf4f145bc4fcaba88d7087a6038
          sha1: 8b9ddeb60feb9ab9fa853026ecdecfed41fcdbd0
          bytes: 169824
        - file: pool/main/r/rocm-llvm/rocm-device-libs-22_7.2.4+dfsg-1~exp1_amd64.deb
          sha256: 24b439be7c151ff67bc1f4f4f42a7c4047b3e6fd7905b9e6df89c0fa5dea8031
          sha1: 69243bff61b3e3808c11694a062825fe2692d430
          bytes: 479556
        - file: pool/main/r/rocm-core/librocm-core-dev_7.2.4-1~exp1_amd64.deb
          sha256: 68d8959bd562a1f8abfeeb13aa31464f661ae33c5232139e278390ee9a5b79b7
          sha1: 8639934c45ba219d2662337ec0c57ab5e6974d9e
          bytes: 7820
        - file: pool/main/r/rocm-core/librocm-core1_7.2.4-1~exp1_amd64.deb
          sha256: 4904cc69dbaeea9e3b148d1ed4a4835567b41fb67e787393ff2f1991445f9d87
          sha1: 1ba0936669cbde3ce696cddacff9f2db2c580b63
          bytes: 23948
        - file: pool/main/r/rocm-llvm/hipcc_7.2.4+dfsg-1~exp1_amd64.deb
          sha256: e6b040fc66993b1fbb78c38cd0a514af89e71c03f08a27b56013e8d97ab6799b
          sha1: f813b93c21cf387fc370d51f78e6652de1bc282b
          bytes: 109792
          take: {usr/bin: libexec/hipcc}
        - file: pool/main/g/glibc/libc6_2.41-12+deb13u5_amd64.deb
          sha256: b59b0625cd1a791375d40dab23a4d5d3d0641e3d0a773501becdc3725b7f99cf
          sha1: 2814165ecd61dee3d64ca4dedfbe47fc9da5e3d1
          bytes: 2850108
          take: {usr/lib/x86_64-linux-gnu: libexec/hipcc/glibc}
      files:
        bin/x86_64-conda-linux-gnu-clang++.cfg: &config7 |
          --gcc-toolchain=/usr
          --sysroot=/
          -isystem <CFGDIR>/../include
          --rocm-path=<CFGDIR>/..
          --rocm-device-lib-path=<CFGDIR>/../lib/llvm-22/lib/clang/22/amdgcn/bitcode
          $-L<CFGDIR>/../lib/x86_64-linux-gnu
          $-L<CFGDIR>/../lib
          $-Wl,--allow-shlib-undefined
        bin/x86_64-conda-linux-gnu-clang.cfg: *config7
        # Debian's hipcc needs a newer glibc than many machines have, so it is started through that of its own.
        bin/hipcc: &hipcc |
          #!/bin/sh
          root=$(cd "$(dirname "$0")/.." && pwd)
          export ROCM_PATH="$root" HIP_PATH="$root" HIP_CLANG_PATH="$root/bin" HIP_PLATFORM=amd
          own="$root/libexec/hipcc"
          exec "$own/glibc/ld-linux-x86-64.so.2" --library-path "$own/glibc:$root/lib" "$own/${0##*/}" "$@"
        bin/hipconfig: *hipcc
        .info/version: "7.2.4\n"
        # HIP's package asks for these two, and uses nothing of them.
        lib/cmake/amd_comgr/amd_comgr-config.cmake: ""
        lib/cmake/hsa-runtime64/hsa-runtime64-config.cmake: ""
        # Debian leaves these unset. HIP's package reads every file of this pattern.
        lib/x86_64-linux-gnu/cmake/hip/hip-targets-programs.cmake: |
          set(HIP_HIPCC_EXECUTABLE "${hip_BIN_INSTALL_DIR}/hipcc")
          set(HIP_HIPCONFIG_EXECUTABLE "${hip_BIN_INSTALL_DIR}/hipconfig")
      links: *amd-names
      link_flags: ["-Wl,--allow-shlib-undefined"]
  torch:
    flavour: rocm
    link: [c10_hip, torch_hip]
    libraries: [rocthrust, hipblas, hipblaslt, hipsparse, hipsolver]
    macros: [USE_ROCM=1, HIPBLAS_V2, __HIP_PLATFORM_AMD__=1, "ROCM_VERSION={toolkit_number}",
             "TORCH_HIP_VERSION={hip_release}"]
    flags: [-fclang-abi-compat=17]  # later ones name some of torch's templates otherwise than GCC, which built it
    stable_abi_libraries: [rocthrust]
    stable_abi_macros: [USE_CUDA]  # the C interface has CUDA's names on ROCm too
    stand_in: {flavour: cuda, toolkit: "7", link: {c10_hip: c10_cuda, torch_hip: torch_cuda}}
    released:  # before 2.10, those for ROCm 7 are AMD's, and not on PyTorch's index
      "2.4": ["6.1"]
      "2.5": ["6.2"]
      "2.6": ["6.1", "7.0"]
      "2.7": ["6.3", "7.0"]
      "2.8": ["6.4", "7.0"]
      "2.9": ["6.4", "7.1"]
      "2.10": ["7.1"]
      "2.11": ["7.2"]
      "2.12": ["7.2"]
      "2.13": ["7.2"]
      "2.14": ["7.14"]
  libraries:
    hipcc:
      programs: [bin/hipcc]
      cmake: [HIP_HIPCC_EXECUTABLE]
      fetch: {recipes: "7.2"}  # part of that recipe
    hiprtc:
      headers: [hip/hiprtc.h]
      link: [hiprtc]
      symbols: 'hiprtc[A-Z]\w+'
      fetch: [{recipes: "6.2"}, {recipes: "7.2"}]  # part of both
    hipify:
      programs: [bin/hipify-perl]
      fetch:
        - debian:
            - file: pool/main/h/hipify/hipify-perl_7.2.4+dfsg-1~exp1_all.deb
              sha256: 58bebb2776fb4b83953209226225be1af33f6e554ac9ae4ce8b4f836273beb08
              sha1: ef250771cc19e41abc34b4a31a985d21be5a0fe8
              bytes: 88712
    rocm-cmake:  # the CMake functions with which AMD's own projects install and pack themselves
      programs: [share/rocmcmakebuildtools/cmake/ROCmCMakeBuildToolsConfig.cmake]
      cmake: [ROCM, ROCmCMakeBuildTools]
      fetch:
        - debian:
            - file: pool/main/r/rocm-cmake/rocm-cmake_6.3.2-1_all.deb
              sha256: c9a8f8ab58658a01c9ca011c07a10d1db08252512df12a0e5ee403aeaa31ccd8
              sha1: 58355d43e34468fd9b360279e3ba91adef46561f
              bytes: 29512
    hsa:
      headers: [hsa/hsa.h, "hsa/*"]
      cmake: [hsa-runtime64, "hsa-runtime64::*"]
      link: [hsa-runtime64]
      symbols: 'hsa_\w+'
      fetch:
        - recipes: "6.2"  # part of that recipe
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhsa-runtime64.so.1.18.0]
          debian:
            - file: pool/main/r/rocr-runtime/libhsa-runtime-dev_7.2.4+dfsg-1~exp1_amd64.deb
              sha256: 18b204f235cfb402833ecfc4c8a3d80842c038df3925e4e0148173a70e3d4c32
              sha1: 5b54486358fdbe5f6011ff2e1573b6180063759f
              bytes: 90972
    rocprim:
      headers: [rocprim/rocprim.hpp, "rocprim/*"]
      cmake: [rocprim, "roc::rocprim*"]
      fetch:
        - recipes: "7.2"
          debian:
            - file: pool/main/r/rocprim/librocprim-dev_7.2.4-1~exp1_all.deb
              sha256: 648c0803bf8c9813a9d8cb35313b05aa0b4395e447ddffcc1d75c4abb76dcdf3
              sha1: 327b06453efc56de7a7d8fbadf7757a83395b132
              bytes: 325812
    hipcub:
      headers: [hipcub/hipcub.hpp, "hipcub/*"]
      cmake: [hipcub, hip::hipcub]
      needs: [rocprim]
      fetch:
        - recipes: "7.2"
          debian:
            - file: pool/main/h/hipcub/libhipcub-dev_7.2.4-1~exp1_all.deb
              sha256: a32723c857d3e7d1ac7efcb20cd9405f3f6bb52ed9e63b2515eb3a17d868c341
              sha1: 42b362c70bab5c089da3a8d4b79a794c11aed6e4
              bytes: 101140
    rocthrust:
      headers: [thrust/version.h, "thrust/*"]
      cmake: [rocthrust, roc::rocthrust]
      needs: [rocprim]
      fetch:
        - recipes: "7.2"
          debian:
            - file: pool/main/r/rocthrust/librocthrust-dev_7.2.4-1~exp1_all.deb
              sha256: 400afb0f869891dd527e5b16f59fc6aeb68182a3aa3da603f4f78f0e7c9d8c70
              sha1: 5697d0f9b34eec66299efe57118efdbc46edc64f
              bytes: 417836
    rocwmma:  # Debian's package lacks the internal/ headers, so this one has to be installed
      headers: [rocwmma/internal/types.hpp, "rocwmma/*"]
      cmake: [rocwmma, roc::rocwmma]
    rocblas:
      headers: [rocblas/rocblas.h, "rocblas/*"]
      cmake: [rocblas, roc::rocblas]
      link: [rocblas]
      symbols: 'rocblas_\w+'
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/librocblas.so.5.2]
          debian:
            - file: pool/main/r/rocblas/librocblas-dev_7.2.4-1~exp1_amd64.deb
              sha256: 615ad67764a3dcfef8db7ac5b24458222bc0b1bb69b2fbf5a50c04bc74fc75b0
              sha1: 1b217d6df1aa3099ef9f30923e5dde103063bd3c
              bytes: 90564
    hipblas:
      headers: [hipblas/hipblas.h, "hipblas/*"]
      cmake: [hipblas, roc::hipblas]
      link: [hipblas]
      symbols: 'hipblas(?!Lt)[A-Z]\w+'
      needs: [rocblas]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhipblas.so.3.2]
          debian:
            - file: pool/main/h/hipblas-common/libhipblas-common-dev_7.2.4-1~exp1_amd64.deb
              sha256: a7f9107281594a3d182c86b9fb151fb809899ce1038b36bba57ae33cd01cc69f
              sha1: 3f7f476583478eeec74452985062852262f76791
              bytes: 7340
            - file: pool/main/h/hipblas/libhipblas-dev_7.2.4-1~exp1_amd64.deb
              sha256: 3c2f5318a725bcd851856ce1e9a4dacc586a0b342aa0e11d6ff8901882f7706e
              sha1: a94c2713baf8e00e77ea1199851cd2dbfaaa61db
              bytes: 65836
    hipblaslt:
      headers: [hipblaslt/hipblaslt.h, "hipblaslt/*"]
      cmake: [hipblaslt, roc::hipblaslt]
      link: [hipblaslt]
      symbols: 'hipblas(?:Lt|ltExt)\w+'
      needs: [hipblas]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhipblaslt.so.1.2]
          debian:
            - file: pool/main/h/hipblaslt/libhipblaslt-dev_7.2.4+dfsg-1~exp1_amd64.deb
              sha256: cbf7ce9b6b9c1357a37b8d6b5bfc23247007f1890595788d3f0b9876fe5ef2cb
              sha1: a7707adaf8b6027e19d01f0d660e546ff47fd748
              bytes: 50268
    rocsparse:
      headers: [rocsparse/rocsparse.h, "rocsparse/*"]
      cmake: [rocsparse, roc::rocsparse]
      link: [rocsparse]
      symbols: 'rocsparse_\w+'
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/librocsparse.so.1.0]
          debian:
            - file: pool/main/r/rocsparse/librocsparse-dev_7.2.4-1~exp1_amd64.deb
              sha256: 90374f58fd021b02bb906b3d5b3e96338e9847e32f23fcbd1398c92bf43b6a70
              sha1: 28aeed048d4f2cd4acadaf1b9f2c6663d889333f
              bytes: 112412
    hipsparse:
      headers: [hipsparse/hipsparse.h, "hipsparse/*"]
      cmake: [hipsparse, roc::hipsparse]
      link: [hipsparse]
      symbols: 'hipsparse[A-Z]\w+'
      needs: [rocsparse]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhipsparse.so.4.2.0]
          debian:
            - file: pool/main/h/hipsparse/libhipsparse-dev_7.2.4-1~exp1_amd64.deb
              sha256: 234d41c0f32a6a2d875264396502061ef0639e8842ade4003895bf891a5797cb
              sha1: 0e239b482b95fb674b4666b7fcc38ff10b63da8a
              bytes: 94396
    rocsolver:
      headers: [rocsolver/rocsolver.h, "rocsolver/*"]
      cmake: [rocsolver, roc::rocsolver]
      link: [rocsolver]
      symbols: 'rocsolver_\w+'
      needs: [rocblas]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/librocsolver.so.0.7]
          debian:
            - file: pool/main/r/rocsolver/librocsolver-dev_7.2.4-1~exp1+b1_amd64.deb
              sha256: 74df6a508e9c251b597627d965418dc5c5499f6158b9f7a5202d0e783a510890
              sha1: 0ebb447a16876e4ed2982be2eef49de76175bed9
              bytes: 65652
    hipsolver:
      headers: [hipsolver/hipsolver.h, "hipsolver/*"]
      cmake: [hipsolver, roc::hipsolver]
      link: [hipsolver]
      symbols: 'hipsolver[A-Z]\w+'
      needs: [rocsolver, hipblas, hipsparse]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhipsolver.so.1.0, lib/x86_64-linux-gnu/libhipsolver_fortran.so.1.0]
          debian:
            - file: pool/main/h/hipsolver/libhipsolver-dev_7.2.4-1~exp1_amd64.deb
              sha256: f964429eabebf17fe7e1f04039c7c4217e6a5e92e0d02f957b74f2adf2e254bc
              sha1: a7520aef6ae98308e14d2572b17b6f326e9b2a27
              bytes: 27084
    rocrand:
      headers: [rocrand/rocrand.h, "rocrand/*"]
      cmake: [rocrand, roc::rocrand]
      link: [rocrand]
      symbols: 'rocrand_\w+'
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/librocrand.so.1.1]
          debian:
            - file: pool/main/r/rocrand/librocrand-dev_7.2.4-1~exp1_amd64.deb
              sha256: e2aa1779d48a0e1c575f0108f86b173333c7318668506c9ea6eef09f55783066
              sha1: 1123a597bf4931193f322f8da26c375d902adfec
              bytes: 555028
    hiprand:
      headers: [hiprand/hiprand.h, "hiprand/*"]
      cmake: [hiprand, hip::hiprand]
      link: [hiprand]
      symbols: 'hiprand[A-Z]\w+'
      needs: [rocrand]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhiprand.so.1.1]
          debian:
            - file: pool/main/h/hiprand/libhiprand-dev_7.2.4-1~exp1_amd64.deb
              sha256: 87a39db5642fbe40508e4837b9ff63b16f3f4882a0b3eac4b8d10f914f4d19a7
              sha1: 9a0cad6e0037aeca76fe6a79fc45416de7f969a6
              bytes: 26212
    rocfft:
      headers: [rocfft/rocfft.h, "rocfft/*"]
      cmake: [rocfft, roc::rocfft]
      link: [rocfft]
      symbols: 'rocfft_\w+'
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/librocfft.so.0.1]
          debian:
            - file: pool/main/r/rocfft/librocfft-dev_7.2.4-1~exp1_amd64.deb
              sha256: 91ecb5443387eb2e072c234c9033f2953be5e452d7520d15b4bbb050338f04c2
              sha1: e13e75bee5507939b1345a35cca764c7531cac34
              bytes: 23288
    hipfft:
      headers: [hipfft/hipfft.h, "hipfft/*"]
      cmake: [hipfft, hip::hipfft]
      link: [hipfft]
      symbols: 'hipfft[A-Z]\w+'
      needs: [rocfft]
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libhipfft.so.0.1, lib/x86_64-linux-gnu/libhipfftw.so.0.1]
          debian:
            - file: pool/main/h/hipfft/libhipfft-dev_7.2.4-1~exp1_amd64.deb
              sha256: 6b9eb053c1cf6d66a4e582b7911c7d9085e0caa9219ad98bb2931c798f465059
              sha1: 0a3f6f3b3f79cf02b95cc95f12b6c1c506cd64d8
              bytes: 21544
    rccl:
      headers: [rccl/rccl.h, "rccl/*"]
      cmake: [rccl, roc::rccl]
      link: [rccl]
      symbols: 'nccl[A-Z]\w+'
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/librccl.so.1.0]
          debian:
            - file: pool/main/r/rccl/librccl-dev_7.2.4-1~exp3_amd64.deb
              sha256: c224353521f931fc9e9eb0800e401d5dde27d428a144f86d3766e52b9f40fdd5
              sha1: 0bfb2bf819fd36467998c9d64ff90bd0e20a23cc
              bytes: 26372
    miopen:
      headers: [miopen/miopen.h, "miopen/*"]
      cmake: [miopen, MIOpen]
      link: [MIOpen]
      symbols: 'miopen[A-Z]\w+'
      fetch:
        - recipes: "7.2"
          stubs: [lib/x86_64-linux-gnu/libMIOpen.so.1.0]
          debian:
            - file: pool/main/m/miopen/libmiopen-dev_7.2.4+dfsg-1_amd64.deb
              sha256: 016990485d0e9f9390888c35fe757f046fb942cff741bb3fc315b15cb895012c
              sha1: a154b5a5edc0681c7419dd51b71923390643a7f9
              bytes: 63516

variants:
  - targets: ["*-generic"]
    toolchain:
      flags: [-mcode-object-version=6]
      accepts: ["{compiler}", "-###", -x, hip, -c, /dev/null, "--offload-arch={target}",
                "--rocm-path={toolchain_root}", -mcode-object-version=6]

triton:
  backend: hip
  not_for: ["*-generic"]
  chips:  # shared_bytes is the LDS that one workgroup may have; processors are those of the chip's best-known card
    "*": {warp_size: 32, threads: 1024, grid_yz: 65536, grid_threads: 4294967295, processors: 64}
    "gfx9*": {warp_size: 64}
    "gfx90?": {shared_bytes: 65536, processors: 104}
    gfx942: {shared_bytes: 65536, processors: 304}
    gfx950: {shared_bytes: 163840, processors: 256}
    "gfx1[01]??": {shared_bytes: 65536}
    "gfx120?": {shared_bytes: 65536}
    gfx1250: {shared_bytes: 327680}
simulator:
  chips:  # on top of those above; the memory is again that of the best-known card
    "gfx90[68]": {processor_threads: 2048, processor_blocks: 32, processor_registers: 65536, memory_gb: 32}
    gfx90a: {processor_threads: 2048, processor_blocks: 32, processor_registers: 131072, memory_gb: 64}
    gfx942: {processor_threads: 2048, processor_blocks: 32, processor_registers: 131072, memory_gb: 192}
    gfx950: {processor_threads: 2048, processor_blocks: 32, processor_registers: 131072, memory_gb: 288}
    "gfx1[01]??": {processor_threads: 2048, processor_blocks: 32, processor_registers: 131072, memory_gb: 16}
    "gfx110[01]": {processor_registers: 196608, memory_gb: 24}
    "gfx120?": {processor_threads: 2048, processor_blocks: 32, processor_registers: 196608, memory_gb: 16}
runtime:
  name: ROCm
  library_dirs: [$ROCM_PATH/lib, /opt/rocm/lib]
  version:
    - {file: $ROCM_PATH/.info/version, match: '^(?P<version>\d+(\.\d+)+)'}
    - {file: $ROCM_PATH/share/hip/version, match: *hip-version}
    - {file: /opt/rocm/.info/version, match: '^(?P<version>\d+(\.\d+)+)'}
  torch_device: cuda
  pip:
    program: rocm-sdk
    toolkits: "7"
    note: with AMD's index for your GPU as --index-url
    packages: {"libamdhip64*": rocm, "libhiprtc*": rocm, "libhsa-runtime64*": rocm, "libhip*": "rocm[libraries]",
               "libroc[!k]*": "rocm[libraries]", "librccl*": "rocm[libraries]", "libMIOpen*": "rocm[libraries]"}
