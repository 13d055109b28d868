"""A real clangd reads a checkout after one build, with nothing set up."""

import json

import pytest

from archmatrix.drivers.cmake.clangd import arguments
from archmatrix.matrix import loader
from archmatrix.toolchain import parts, store
from building import simple

KERNEL = """\
#include <cuda_runtime.h>
#include <demo/twice.h>
static_assert(WIDTH == 4);
__global__ void scale(float* x) { x[threadIdx.x] = twice(x[threadIdx.x]); }
cudaError_t launch(float* x, cudaStream_t stream) {
  scale<<<1, WIDTH, 0, stream>>>(x);
  return cudaGetLastError();
}
"""
HEADER = """\
#pragma once
__device__ inline float twice(float x) { return x * 2 + threadIdx.y * WIDTH; }
#ifdef __HIP__
static_assert(warpSize == 64);
#endif
"""


@pytest.fixture(scope="module")
def errors():
    """Return a function that gives clangd's errors for a file. ROCm 7's toolchain has a clangd."""
    spec = loader.default().backends["rocm"].toolchain
    (recipe,) = [each for each in spec.recipes if each.version == "7.2"]
    clangd = store.fetch(parts.of_compiler(spec, recipe)) / "bin/clangd"

    def check(project, name):
        done = project.run(clangd, f"--check={name}", "--check-locations=0", expect=None)
        found = [line for line in done.text.splitlines() if line.startswith("E[")]
        assert bool(found) == bool(done.returncode), done.text
        return "\n".join(found)

    return check


@pytest.mark.parametrize(("backend", "settings"), [("cuda", ""), ("rocm", "hipify: true")])
def test_a_cuda_source_and_its_header_are_read_where_they_lie(project, errors, backend, settings):
    kernel = "include_dirs: [include], macros: [WIDTH=4]"
    target = simple(project, backend, settings=settings, kernel=kernel)
    project.write("src/k.cu", KERNEL)
    project.write("src/include/demo/twice.h", HEADER)
    project.archmatrix("build", target)
    assert errors(project, "src/k.cu") == ""
    assert errors(project, "src/include/demo/twice.h") == ""

    # The first of the new calls is right, though no build has seen it.
    calls = "  (void)cudaFree(x);\n  scale<<<1, 1>>>(1.5);\n"
    project.edit("src/k.cu", "  return cuda", f"{calls}  return cuda")
    (error,) = errors(project, "src/k.cu").splitlines()
    assert "Line 8: cannot initialize a parameter of type 'float *'" in error


def test_a_source_that_does_not_compile_is_read_without_gccs_own_flags(project, errors):
    target = simple(project, kernel="flags: [-fno-gnu-unique, -std=c++20], macros: [WIDTH=4]")
    project.write("src/k.cpp", "consteval int width() { return WIDTH; }\nint answer = absent;\n")
    project.archmatrix("build", target, expect=1)
    (error,) = errors(project, "src/k.cpp").splitlines()
    assert "undeclared identifier 'absent'" in error


def test_a_torch_source_is_read_with_the_fetched_headers(project, errors):
    target = simple(project, top='torch: {versions: ["2.14"]}')
    text = "#include <torch/version.h>\nstatic_assert(TORCH_VERSION_MINOR == 14);\n"
    project.write("src/k.cpp", text)
    project.archmatrix("build", target, "--configure-only")
    assert errors(project, "src/k.cpp") == ""


def test_the_users_own_database_is_kept_and_ours_is_no_input(project):
    target = simple(project)
    project.archmatrix("build", target)
    database = project.root / "build/compile_commands.json"
    assert [each["file"] for each in json.loads(database.read_text())] == [
        str(project.root / "src/k.cpp")
    ]

    theirs = json.dumps([{"directory": "/", "file": "mine.c", "command": "cc mine.c"}])
    database.write_text(theirs)
    assert "up to date" in project.archmatrix("build", target).text
    project.edit("src/k.cpp", "42", "43")
    project.archmatrix("build", target)
    assert database.read_text() == theirs


def test_nvccs_spellings_become_clangs():
    line = [
        *("nvcc", "-x", "cu", "--generate-code=arch=compute_90,code=[sm_90]", "--std", "c++20"),
        *("-DA=1,B=f(1\\,2)", "-isystem=/sdk", "--pre-include", "first.h", "-Xptxas", "-O1"),
        *("-Xcompiler=-Wall,-fno-gnu-unique,-DHOST", "-Werror", "all-warnings", "-c", "k.cu"),
    ]
    assert arguments.for_parsing(line) == [
        *("-std=c++20", "-D", "A=1", "-D", "B=f(1,2)", "-isystem", "/sdk", "-include", "first.h"),
        *("-Wall", "-D", "HOST"),
    ]
