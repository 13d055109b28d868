"""CUDA for aarch64, built on x86-64."""

import fnmatch
import json
import os
import zipfile

import pytest

from adopting import cmake_lists
from packing import package, wheel_of
from python_modules import BINDING
from support import finished

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an x86-64 CPU")

BACKENDS = """
backends:
  cuda: {targets: [sm_90], libraries: [cublas], floors: {toolkit: "12.9"}}
  cuda-arm: {extends: cuda, machine: aarch64, targets: [{name: gh200, archs: [sm_90]}]}
"""
KERNEL = """
    #include <cublas_v2.h>
    __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
    extern "C" int launch() { twice<<<1, 1>>>(nullptr); return cudaGetLastError(); }
    extern "C" int blas() { cublasHandle_t handle; return cublasCreate(&handle); }
"""
PROGRAM = """
    #include <cstdio>
    __global__ void clear(int* x) { *x = 0; }
    int main() { clear<<<1, 1>>>(nullptr); puts(cudaGetErrorName(cudaGetLastError())); }
"""


def test_a_cmake_project_links_the_runtime_and_libraries_for_arm(project):
    project.matrix(f"{BACKENDS}\ntest: {{run: [[program]]}}")
    project.write("k.cu", KERNEL)
    project.write("program.cu", PROGRAM)
    cmake_lists(
        project,
        """
        find_package(CUDAToolkit REQUIRED)
        add_library(demo SHARED k.cu)
        set_target_properties(demo PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
        target_link_libraries(demo PRIVATE CUDA::cudart CUDA::cublas)
        add_executable(program program.cu)
        set_target_properties(program PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        """,
        languages="CXX CUDA",
    )
    said = project.archmatrix("test", "gh200").text
    assert "built, not run: its host code is for aarch64" in said
    manifest = project.manifest("gh200")
    assert (manifest["machine"], manifest["warnings"]) == ("aarch64", [])
    assert {"libcublas.so.12", "libcudart.so.12"} <= set(manifest["needs"])

    # The host code runs as far as asking for a driver.
    (program,) = project.root.glob("artifacts/gh200/**/program")
    emulated = finished(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", program])
    assert emulated.stdout == "cudaErrorInsufficientDriver\n"


def test_each_machine_gets_its_wheel_from_one_lock(project):
    project.matrix(
        f"{package(project)}\n{BACKENDS}\n"
        "modules: {demo._core: {sources: [bind.cpp], kernels: [k]}}\n"
        "kernels: {k: {sources: {cuda: [k.cu]}}}"
    )
    project.write("python/demo/__init__.py", "")
    project.write("bind.cpp", BINDING % {"name": "_core", "kernel": "launch"})
    project.write("k.cu", KERNEL)
    project.archmatrix("lock")

    said = project.archmatrix("build", TORCH_CUDA_ARCH_LIST="9.0").text
    assert "sm_90: built" in said
    assert "gh200" not in said

    project.archmatrix("wheel")
    for machine, build in (("x86_64", "sm_90"), ("aarch64", "gh200")):
        with zipfile.ZipFile(wheel_of(project, f"*_{machine}.whl")) as wheel:
            (name,) = fnmatch.filter(wheel.namelist(), "*/artifacts/*/manifest.json")
            manifest = json.loads(wheel.read(name))
        assert (manifest["id"], manifest["machine"]) == (build, machine)


@pytest.mark.parametrize(
    ("backend", "code", "message"),
    [
        ("rocm: {machine: aarch64, targets: [gfx942]}", 3, "has no toolchain for that here"),
        ("cpu: {machine: aarch64, targets: [x86-64]}", 2, "say which CPU family they are for"),
    ],
)
def test_a_backend_that_cannot_be_built_for_arm_says_so(project, backend, code, message):
    project.matrix(f"backends: {{{backend}}}\nkernels: {{k: {{sources: [k.cpp]}}}}")
    project.write("k.cpp", "")
    assert message in project.archmatrix("build", "all", expect=code).text
