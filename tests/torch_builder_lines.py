"""Writes the compile lines of torch's own builder to a JSON file, and compiles nothing.

The arguments are that file, and the builder's `nvcc` flags. It needs a CUDA torch. ROCm's lines
come from the same code, which is told that it has ROCm.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ninja
import setuptools
from torch.utils import cpp_extension


class Written(Exception):
    """Ends a build once it has its build.ninja."""


def stop(folder, *_, **__):
    raise Written(folder)


def lines(device_flags):
    """Return the line for a C++ file and for a device file, by `host` and `device`."""
    extension = cpp_extension.CUDAExtension(
        "demo", ["host.cpp", "device.cu"], extra_compile_args={"nvcc": list(device_flags)}
    )
    try:
        setuptools.setup(
            name="demo",
            ext_modules=[extension],
            cmdclass={"build_ext": cpp_extension.BuildExtension},
            script_args=["--quiet", "build_ext"],
        )
    except Written as written:
        listed = subprocess.check_output(["ninja", "-t", "compdb"], cwd=str(written))
    return {Path(entry["file"]).stem: entry["command"] for entry in json.loads(listed)}


def main(output, device_flags):
    os.environ |= {
        "PATH": f"{ninja.BIN_DIR}{os.pathsep}{os.environ['PATH']}",
        "TORCH_CUDA_ARCH_LIST": "9.0",
        "PYTORCH_ROCM_ARCH": "gfx942",
        "TORCH_NO_COMPILER_WRAPPER": "1",
    }
    cpp_extension._run_ninja_build = stop
    cpp_extension._check_cuda_version = lambda *_: None
    cpp_extension.CUDA_HOME = "/toolkit"
    cpp_extension.ROCM_HOME = "/toolkit"
    found = {}
    for backend in ("cuda", "rocm"):
        cpp_extension.IS_HIP_EXTENSION = backend == "rocm"
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("host.cpp").touch()
            Path("device.cu").touch()
            found[backend] = lines(device_flags)
            os.chdir("/")
    output.write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
