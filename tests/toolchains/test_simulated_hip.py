"""What HIP's code does in the simulator. The programs are in tests/simulated/hip."""

import pytest

from building import use_cache
from simulating import HipSimulator

PRINTED = "".join(f"block {block:3} {block / 2} 10000000000%\n" for block in (0, 99, 198))


@pytest.mark.parametrize(
    ("rocm", "chip", "level", "properties"),
    [
        ("6.2", "gfx942", "-O0", "gfx942:sramecc+:xnack- 64 65536"),
        ("7.2", "gfx1201", "-O3", "gfx1201 32 65536"),
    ],
)
def test_sound_programs_run_as_on_that_chip(tmp_path, rocm, chip, level, properties):
    printed = HipSimulator(tmp_path, rocm, chip).run_all("hip/sound.hip", level)
    assert printed["refused_launches"] == f"{properties}\n"
    assert printed["printing"] == PRINTED


@pytest.mark.parametrize(
    ("rocm", "chip", "generation"),
    [("6.2", "gfx942", 9), ("6.2", "gfx1100", 11), ("7.2", "gfx1201", 12)],
)
def test_a_wave_works_as_one_and_has_that_chips_width(tmp_path, rocm, chip, generation):
    simulator = HipSimulator(tmp_path, rocm, chip)
    assert len(simulator.run_all("hip/waves.hip")) == 7
    assert len(simulator.run_all("hip/matrices.hip", f"-DGENERATION={generation}")) == 1


@pytest.mark.parametrize(
    ("rocm", "chip", "is_standard"), [("6.2", "gfx942", 0), ("7.2", "gfx950", 1)]
)
def test_arithmetic_agrees_with_the_hosts(tmp_path, rocm, chip, is_standard):
    simulator = HipSimulator(tmp_path, rocm, chip)
    assert len(simulator.run_all("hip/numbers.hip", f"-DSTANDARD_FP8={is_standard}")) == 4


def test_amds_libraries_agree_with_the_hosts_algorithms(tmp_path):
    simulator = HipSimulator(tmp_path, "7.2", "gfx942", libraries=["hipcub"])
    assert len(simulator.run_all("hip/libraries.hip", "-DWAVE=64")) == 3


# For CUDA, as hipify then has to keep the lines.
KERNELS = """\
#include <cuda_runtime.h>

#ifndef __HIP_DEVICE_COMPILE__
static_assert(ON_THE_HOST);
#elif defined(ON_THE_HOST)
#error A flag of the host's has reached the device.
#endif

__device__ int one();

__global__ void count(int* total, int fault) {
  __shared__ int ones[128];
  ones[threadIdx.x] = one();
  if (fault != 1) __syncthreads();
  int sum = ones[threadIdx.x / 2];
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down(sum, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(total + (fault == 2), sum);
}

extern "C" int counted(int fault) {
  int *total, result;
  cudaMalloc(&total, sizeof(int));
  cudaMemset(total, 0, sizeof(int));
  count<<<1, 128>>>(total, fault);
  cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
  return result;
}
"""
TESTS = """\
import archmatrix


def test_32_lanes():
    assert archmatrix.load("artifacts").cdll.counted(0) == 128


def test_no_barrier(artifact):
    artifact.cdll.counted(1)


def test_overrun(artifact):
    artifact.cdll.counted(2)
"""
MATRIX = """
    project: {name: demo}
    wheel: {package: demo, builds: [gfx1100]}
    test: {pytest: [tests]}
    backends: {rocm: {targets: [gfx942, gfx1100], hipify: true}}
    kernels:
      count: {sources: [count.cu, one.cu], flags: [-fgpu-rdc], host_flags: [-DON_THE_HOST]}
"""


def test_a_session_finds_what_is_wrong_on_each_chip(project, tmp_path):
    use_cache(project, "ccache", tmp_path)
    project.matrix(MATRIX)
    project.write("count.cu", KERNELS)
    project.write("one.cu", "__device__ int one() { return 1; }")
    project.write("tests/test_it.py", TESTS)

    said = project.archmatrix("test", "gfx942", expect=1).text
    source = project.root / "count.cu"
    assert "3 of 3 tests failed" in said
    assert "assert 64 == 128" in said
    race = f"a read of shared memory races with a write by thread (0, 0, 0) at {source}:13"
    assert f"test_no_barrier: {source}:15: {race}" in said
    assert f"test_overrun: {source}:17: an atomic update of 4 bytes at offset 4 of" in said

    project.write("tests/test_it.py", TESTS.partition("def test_no_barrier")[0])
    said = project.archmatrix("test", "gfx1100").text
    assert "1 passed and 0 skipped; simulated, as gfx1100" in said
    assert b".llvmbc" not in (project.root / "artifacts/gfx1100/lib/libdemo.so").read_bytes()

    metadata = '[project]\nname = "demo"\nversion = "1"\n[tool.setuptools]\npackages = ["demo"]'
    project.write("pyproject.toml", metadata)
    project.write("demo/__init__.py", "from ._kernels import load")
    project.write("tests/test_it.py", "import demo\ndef test(): assert demo.load().cdll.counted(0)")
    assert "simulated, as gfx1100" in project.archmatrix("test-wheel").text


def test_a_static_library_keeps_its_symbols_and_a_vendors_library_is_not_simulated(project):
    project.matrix("project: {name: demo}\naudit: native\nbackends: {rocm: {targets: [gfx942]}}")
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.21)
        project(demo LANGUAGES CXX HIP)
        add_library(kernels STATIC kernels.hip)
        add_executable(main main.hip)
        target_link_libraries(main kernels hiprtc)
        enable_testing()
        add_test(NAME launches COMMAND main)
        add_test(NAME compiles COMMAND main rtc)
        """,
    )
    project.write(
        "kernels.hip",
        """
        #include <hip/hip_runtime.h>
        __global__ void greet() { printf("hello"); }
        int run() { greet<<<1, 1>>>(); return hipGetLastError(); }
        """,
    )
    project.write(
        "main.hip",
        """
        #include <hip/hiprtc.h>
        int run();
        int main(int count, char**) { return count > 1 ? hiprtcVersion(&count, &count) : run(); }
        """,
    )
    said = project.archmatrix("test", "gfx942").text
    assert "1 not simulated: the call hiprtcVersion" in said
    assert "1 passed, 1 not simulated and 0 skipped; simulated, as gfx942" in said

    # Such a torch would start the simulator as if it were a GPU.
    project.write("site/torch/version.py", "__version__ = '2.14.0+rocm7.2'\nhip = '7.2.0'")
    project.write("site/torch/share/cmake/Torch/TorchConfig.cmake", "")
    said = project.archmatrix("test", "gfx942", PYTHONPATH=project.root / "site").text
    assert "built, not run: the tests' Python has torch 2.14.0 (rocm" in said
