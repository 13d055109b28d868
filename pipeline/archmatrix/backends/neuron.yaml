detect:
  - run: [neuron-ls, --json-output]
    strategy: neuron-ls
    folders: [/opt/aws/neuron/bin]
    path: /sys/devices/virtual/neuron_device
    faults: [{match: '^(\[\s*\]|null) *$'}]

toolchain:
  never_bundle: ["libnrt.*", "libnccom*"]
  compiler: neuronx-cc
  version: {run: ["{compiler}", --version], match: 'Compiler version (?P<version>\d[\w.+]*)'}

command:  # each source is an XLA HLO graph
  suffix: .neff
  run: ["{compiler}", compile, "{source}", --framework, XLA, --target, "{target}", "{flags}", --output, "{output}"]

variants:
  - targets: [inf1]
    toolchain: {compiler: neuron-cc}
    command:  # each source is a frozen TensorFlow graph; its kernel's flags must give --io-config
      run: ["{compiler}", compile, "{source}", --framework, TENSORFLOW, "{flags}", --output, "{output}"]

runtime:
  compilers: [neuron-cc, neuronx-cc]
