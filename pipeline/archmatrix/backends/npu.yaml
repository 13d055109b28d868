detect:
  - run: [npu-smi, info]
    strategy: npu-smi
    folders: [/usr/local/sbin, /usr/local/bin]
    faults:
      - match: dcmi module initialize failed
        say: the driver or its device nodes are unavailable. In a container, pass in /dev/davinci_manager and /dev/davinci*.
        broken: true
visibility: [ASCEND_RT_VISIBLE_DEVICES]

toolchain:
  never_bundle: ["libascendcl*", "libascend_hal*", "libhccl*", "libopapi*", "libnnopbase*"]
  compiler: bisheng
  search: [$ASCEND_HOME_PATH, $ASCEND_TOOLKIT_HOME, /usr/local/Ascend/ascend-toolkit/latest, PATH]
  within: [compiler/ccec_compiler/bin/bisheng, tools/ccec_compiler/bin/bisheng, bin/bisheng]
  version:  # CANN's, not the compiler's
    - {file: "{toolchain_root}/{machine}-linux/ascend_toolkit_install.info", match: &cann '^version=(?P<version>\S+)'}
    - {file: "$ASCEND_HOME_PATH/{machine}-linux/ascend_toolkit_install.info", match: *cann}
    - {file: "{toolchain_root}/version.cfg", match: '^toolkit_running_version=\[.*:(?P<version>[\w.]+)\]'}
  variables:
    SOC_VERSION: "{target}"
    ASCEND_CANN_PACKAGE_PATH: "{toolchain_root}"

command:
  suffix: .so
  run:
    - "{compiler}"
    - -xcce
    - -shared
    - -fPIC
    - -std=c++17
    - -O2
    - "--cce-soc-version={target}"
    - --cce-soc-core-type=VecCore
    - "-I{toolchain_root}/include"
    - "-I{toolchain_root}/compiler/tikcpp/tikcfw"
    - "-I{toolchain_root}/compiler/tikcpp/tikcfw/impl"
    - "-I{toolchain_root}/compiler/tikcpp/tikcfw/interface"
    - "{includes}"
    - "{macros}"
    - "{flags}"
    - "{source}"
    - -o
    - "{output}"

runtime:
  library_dirs: [$ASCEND_HOME_PATH/lib64, /usr/local/Ascend/ascend-toolkit/latest/lib64]
  torch_device: npu
