"""Test sessions in the simulator, from the matrix to the report."""

import json
import re
import zipfile

import pytest

from support import Project

KERNELS = """\
#include <cuda_runtime.h>
#include <cstdlib>

__global__ void fill(int* x, int count) {
  if (threadIdx.x <= count) x[threadIdx.x] = 7;
}

__global__ void spin(volatile int* x) {
  while (*x != 1) continue;
}

// Returns the last element, having written `beyond` more.
extern "C" int filled(int beyond) {
  int *x, last = 0;
  cudaMalloc(&x, 8 * sizeof(int));
  fill<<<1, 8 + beyond>>>(x, 8);
  cudaMemcpy(&last, x + 7, sizeof last, cudaMemcpyDeviceToHost);
  return cudaGetLastError() ? -1 : last;
}

extern "C" int endless() {
  int* x;
  cudaMallocManaged(&x, sizeof(int));
  spin<<<1, 1>>>(x);
  return cudaDeviceSynchronize();
}

extern "C" int graph(int exits) {
  cudaGraph_t made;
  const int error = cudaGraphCreate(&made, 0);
  if (error && exits) std::exit(1);
  return error;
}
"""
TESTS = """\
import time

import pytest


@pytest.fixture(scope="module")
def with_a_graph(artifact):
    assert artifact.cdll.graph(0) == 0


def test_right(artifact):
    assert artifact.cdll.filled(0) == 7


@pytest.mark.xfail
def test_overrun(artifact):
    assert artifact.cdll.filled(1) == 7


def test_graph_ignored(artifact):
    artifact.cdll.graph(0)


@pytest.mark.parametrize("again", [0, 1])
def test_graph_in_a_fixture(with_a_graph, again):
    pass


def test_endless(artifact):
    assert artifact.cdll.endless() == 0


def test_right_afterwards(artifact):
    assert artifact.simulated and artifact.cdll.filled(0) == 7


def test_exit(artifact):
    artifact.cdll.graph(1)


@pytest.mark.parametrize("seconds", [600, 0])
def test_slow(seconds):
    time.sleep(seconds)
"""
AT_IMPORT = """\
import archmatrix

assert archmatrix.load("artifacts").cdll.graph(0) == 0
"""
MATRIX = """
    project: {name: demo}
    wheel: {package: demo}
    test: {pytest: [tests], simulate_work: 0.01}
    backends: {cuda: {targets: [sm_90], floors: {toolkit: "==13.0"}}}
    kernels: {fill: {sources: [kernels.cu]}}
"""
OVERRUN = (
    "kernels.cu:5: a write of 4 bytes at offset 32 of an allocation of 32 bytes, "
    "in thread (8, 0, 0) of block (0, 0, 0) of fill(int*, int)"
)
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def demo_in(folder):
    project = Project(folder)
    project.env |= NO_GPU
    project.matrix(MATRIX)
    project.write("kernels.cu", KERNELS)
    project.write("tests/test_it.py", TESTS)
    project.write("demo/__init__.py", "")
    metadata = '[project]\nname = "demo"\nversion = "1"\n[tool.setuptools]\npackages = ["demo"]'
    project.write("pyproject.toml", metadata)
    return project


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return demo_in(tmp_path_factory.mktemp("a project"))


def reported(project):
    project.archmatrix("report")
    (entry,) = json.loads((project.root / "build/report/report.json").read_text())["builds"]
    return entry


def outcomes(entry):
    cases = entry["test"]["cases"]
    return {case["case"].split("::")[-1]: (case["outcome"], case["message"]) for case in cases}


def test_each_test_gets_its_own_verdict_and_what_is_shipped_stays(demo):
    demo.archmatrix("build", "sm_90")
    shipped = demo.manifest("sm_90")
    said = demo.archmatrix("test", "sm_90", "-k", "not exit and not slow", expect=1).text
    assert "1 of 7 tests failed" in said
    assert re.search(rf"test_overrun: \S*{re.escape(OVERRUN)}", said.replace("a project", ""))
    assert "sm_90: 3 not simulated: the call cudaGraphCreate" in said
    assert "sm_90: 1 not simulated: it takes more than 0.01 billion instructions" in said
    assert "2 passed" in said
    assert demo.manifest("sm_90") == shipped
    assert demo.json("inspect", "artifacts/sm_90/lib/libdemo.so")["targets"] == ["sm_90"]

    # What is not simulated is neither a pass nor a failure.
    said = demo.nox("-s", "test-sm_90", "--", "-k", "graph").text
    assert "0 passed, 3 not simulated and 0 skipped; not simulated" in said
    assert "skipped: not simulated" in said
    demo.write("more/test_more.py", AT_IMPORT)
    said = demo.archmatrix("test", "sm_90", "more/", "-k", "more").text
    assert "sm_90: 1 not simulated: the call cudaGraphCreate\n" in said
    said = demo.archmatrix("test", "sm_90", "-k", "exit").text
    assert "1 not simulated: the call cudaGraphCreate. That ended pytest" in said
    said = demo.archmatrix("test", "sm_90", "-k", "slow and 0 and not 600").text
    assert "1 passed and 0 skipped; not simulated, as no test both passed and launched" in said


def test_a_suite_ends_on_time_and_the_report_says_what_was_left_out(demo):
    demo.edit("matrix.yaml", "simulate_work: 0.01", "simulate_work: 0.01, simulate_seconds: 15")
    try:
        leaving_out = "-k 'test_right or test_slow'"
        demo.write("pytest.ini", f"[pytest]\naddopts = {leaving_out}")
        said = demo.archmatrix("test", "sm_90").text
        assert "2 passed, 2 not simulated and 0 skipped; simulated, as sm_90" in said
        entry = reported(demo)
    finally:
        demo.matrix(MATRIX)
        (demo.root / "pytest.ini").unlink()
    reason = "not simulated: the session's 15 s were up (test.simulate_seconds)"
    assert entry["test"]["status"] == "simulated"
    assert entry["kernels"]["fill"] == {"state": "simulated", "reason": f"2 of 4 tests {reason}"}
    assert outcomes(entry)["test_slow[600]"] == ("skipped", reason)


def test_it_can_be_refused_or_turned_off(demo):
    said = demo.archmatrix("test", "sm_90", expect=3, ARCHMATRIX_REQUIRE_DEVICE=1).text
    assert "no working cuda device" in said
    demo.edit("matrix.yaml", "simulate_work: 0.01", "simulate: false")
    try:
        assert "built, not run" in demo.archmatrix("test", "sm_90", ARCHMATRIX_NO_BUILD=1).text
    finally:
        demo.matrix(MATRIX)


def test_a_wheel_with_only_cuda_builds_is_tested_and_holds_no_twin(demo):
    said = demo.archmatrix("test-wheel", "-k", "right").text
    assert "2 passed and 0 skipped, on its build sm_90; simulated, as sm_90" in said
    (wheel,) = demo.root.glob("dist/*.whl")
    packed = zipfile.ZipFile(wheel).read("demo/_kernels/artifacts/sm_90/lib/libdemo.so")
    assert packed == (demo.root / "artifacts/sm_90/lib/libdemo.so").read_bytes()
    assert OVERRUN in demo.archmatrix("test-wheel", "-k", "overrun", expect=1).text
    demo.archmatrix("test-wheel", expect=3, ARCHMATRIX_REQUIRE_DEVICE=1)


def test_ctest_and_commands_of_a_cmake_project(project):
    project.env |= NO_GPU
    project.write("kernels.cu", KERNELS)
    project.write(
        "main.cpp",
        """
        #include <cublas_v2.h>
        extern "C" int filled(int);
        int main(int, char** words) {
          cublasHandle_t handle;
          if (*words[1] == 'v') return cublasCreate(&handle);
          return filled(*words[1] - '0') != 7;
        }
        """,
    )
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.24)
        project(demo CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        add_executable(check main.cpp kernels.cu)
        target_link_libraries(check CUDA::cudart_static CUDA::cublas)
        enable_testing()
        add_test(right check 0)
        add_test(overrun check 1)
        add_test(vendor check v)
        """,
    )
    project.matrix(
        """
        test: {run: [["{artifact}/bin/check", "1"], ["{artifact}/bin/check", v]]}
        backends: {cuda: {targets: [sm_80], libraries: [cublas], floors: {toolkit: "==12.9"}}}
        """
    )
    assert "2 of 5 tests failed" in project.archmatrix("test", "sm_80", expect=1).text
    found = outcomes(reported(project))
    assert found["right"][0] == "passed"
    assert found["overrun"] == found["check 1"] == ("failed", f"{project.root}/{OVERRUN}")
    refused = ("skipped", "not simulated: the vendor library cublas")
    assert found["vendor"] == found["check v"] == refused
