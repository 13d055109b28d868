"""Device functions that are called from another source file."""

import pytest

from adopting import cmake_lists

HEADER = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"


@pytest.fixture
def project(project):
    project.write("callee.cu", HEADER + "__device__ float twice(float x) { return 2 * x; }")
    project.write(
        "caller.cu",
        HEADER + "__device__ float twice(float);\n"
        "__global__ void apply(float* x) { x[threadIdx.x] = twice(x[threadIdx.x]); }",
    )
    return project


@pytest.mark.parametrize(
    ("backend", "target", "flag"), [("cuda", "sm_80", "-rdc=true"), ("rocm", "gfx942", "-fgpu-rdc")]
)
def test_a_kernel_with_relocatable_code_is_linked_and_audited(project, backend, target, flag):
    project.matrix(f"""
        backends: {{{backend}: {{targets: [{target}]}}}}
        kernels: {{apply: {{sources: [caller.cu, callee.cu], flags: [{flag}]}}}}
    """)
    project.archmatrix("build", target)
    manifest = project.manifest(target)
    assert manifest["audit"] == "verified"
    functions = [(each["kernel"], each["name"], each["target"]) for each in manifest["functions"]]
    assert functions == [("apply", "_Z5applyPf", target)]


def test_a_project_that_leaves_out_the_device_link_is_told_so(project):
    project.matrix("backends: {cuda: {targets: [sm_80]}}")
    library = "add_library(demo SHARED caller.cu callee.cu)"
    cmake_lists(project, f"add_compile_options(-rdc=true)\n{library}", languages="CUDA")
    assert "CUDA_RESOLVE_DEVICE_SYMBOLS" in project.archmatrix("build", "sm_80", expect=1).text
