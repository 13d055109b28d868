"""`hipify: true`, with AMD's real translator."""

import pytest

from adopting import cmake_lists
from building import simple

SOURCE = """\
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <demo/factor.cuh>

__global__ void scale(float* x) { x[threadIdx.x] *= FACTOR; }
extern "C" int launch(float* x) { scale<<<1, 32>>>(x); return check(cudaGetLastError()); }
"""
HEADER = '#pragma once\n#include "../../shared/check.h"\n#define FACTOR 2\n'
CHECK = (
    "#include <cuda_fp16.h>\ninline int check(cudaError_t error) { return error != cudaSuccess; }\n"
)


@pytest.fixture
def project(project):
    simple(project, "rocm", settings="hipify: true", kernel="include_dirs: [include]")
    project.write("src/k.cu", SOURCE)
    project.write("src/include/demo/factor.cuh", HEADER)
    project.write("src/shared/check.h", CHECK)
    return project


def functions(project):
    return [(entry["kernel"], entry["name"]) for entry in project.manifest("gfx942")["functions"]]


def test_sources_and_headers_are_translated_in_the_build_tree(project):
    before = {
        path: path.read_bytes() for path in (project.root / "src").rglob("*") if path.is_file()
    }
    project.archmatrix("build", "gfx942")
    manifest = project.manifest("gfx942")
    assert functions(project) == [("k", "_Z5scalePf")] and manifest["toolchain"]["version"] == "6.2"
    assert manifest["sources"] == ["src/include/demo/factor.cuh", "src/k.cu", "src/shared/check.h"]
    assert {
        path: path.read_bytes() for path in (project.root / "src").rglob("*") if path.is_file()
    } == before
    assert "up to date" in project.archmatrix("build", "gfx942").text


def test_an_edit_to_an_original_or_a_header_that_hides_one_is_seen(project):
    project.write(
        "src/k.cu", '#include "name.h"\n__global__ void NAME(float* x) { x[threadIdx.x] = 1; }\n'
    )
    for header, name in (("include/name.h", "one"), ("include/name.h", "two"), ("name.h", "six")):
        project.write(f"src/{header}", f"#define NAME {name}\n")
        project.archmatrix("build", "gfx942")
        assert functions(project) == [("k", f"_Z3{name}Pf")]


@pytest.mark.parametrize(("name", "line"), [("k.cu", 7), ("shared/check.h", 3)])
def test_an_error_names_the_original_and_its_line(project, name, line):
    path = project.root / "src" / name
    path.write_bytes(
        (path.read_text() + "int broken = nothing;\n").replace("\n", "\r\n").encode("utf-8-sig")
    )
    said = project.archmatrix("build", "gfx942", expect=1).text
    assert f"{path}:{line}:14: error: use of undeclared identifier 'nothing'" in said


def test_a_cuda_library_becomes_amds(project):
    call = 'extern "C" int start() { cublasHandle_t h; return cublasCreate(&h); }\n'
    project.write("src/k.cu", f"#include <cublas_v2.h>\n{SOURCE}{call}")
    assert "libraries: [hipblas]" in project.archmatrix("build", "gfx942", expect=1).text
    project.edit("matrix.yaml", "hipify: true", "hipify: true, libraries: [hipblas]")
    project.archmatrix("build", "gfx942")
    assert "libhipblas.so.3" in project.manifest("gfx942")["needs"]


def test_a_projects_own_cmake_gets_the_translations(project):
    text = "include(Archmatrix)\nadd_library(demo SHARED)\narchmatrix_add_kernels(demo)"
    cmake_lists(project, text, "src", "CXX HIP")
    project.archmatrix("build", "gfx942")
    assert functions(project) == [("k", "_Z5scalePf")]


VOTES = """\
#define VOTE(yes) __ballot(yes)
__global__ void count(int* x, size_t size, unsigned long long hash) {
  unsigned first = VOTE(x[0]);
  auto whole = __ballot(x[1]);
  x[0] = __popc(whole);
  int harmless = size, slot = hash + __popcll(whole), unused;
  unsigned own_half = whole >> (threadIdx.x & 32);
#ifndef __gfx942__
  unsigned of_32_lanes = __ballot(x[2]);
  x[2] = of_32_lanes;
#endif
  x[1] = first + harmless + slot + own_half;
}
"""


def test_a_mask_of_64_lanes_that_is_kept_in_32_bits_is_warned_of(project):
    flags = "flags: [-Werror, -Wunused-variable, -Wno-error=unused-variable]"
    simple(project, "rocm", settings="hipify: true", kernel=flags)
    project.write("src/k.cu", VOTES)
    project.archmatrix("build", "gfx942")
    manifest = project.manifest("gfx942")
    (warning,) = manifest["warnings"]
    assert warning.startswith("src/k.cu:3, src/k.cu:5: a mask of 64 lanes is kept in 32 bits")
    (own_warning,) = manifest["compiler_warnings"]
    assert "unused variable" in own_warning


def test_without_the_key_the_failure_suggests_it(project):
    project.edit("matrix.yaml", "hipify: true", "")
    said = project.archmatrix("build", "gfx942", expect=1).text
    assert "cuda_runtime.h is CUDA's. Put `hipify: true` under backends.rocm" in said


def test_the_key_is_refused_where_it_could_do_nothing(project):
    project.matrix("backends: {cuda: {targets: [sm_90], hipify: true}}")
    assert "cuda does not compile HIP" in project.archmatrix("validate", expect=2).text
    cmake_lists(project, "")
    project.matrix("backends: {rocm: {targets: [gfx942], hipify: true}}")
    assert "the matrix lists none" in project.archmatrix("build", "gfx942", expect=2).text
