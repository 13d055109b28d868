"""A matrix from `archmatrix init`, built for a GPU."""

import pytest
import yaml

from adopting import cmake_lists
from support import CPU_SOURCE, GPU_SOURCE


@pytest.fixture
def project(project):
    (project.root / "noxfile.py").unlink()
    return project


def written(project):
    return yaml.load((project.root / "matrix.yaml").read_text(), yaml.BaseLoader)


def test_the_starter_builds_for_both_kinds_of_gpu(project):
    project.archmatrix("init")
    project.nox("-s", "build-gfx942", "build-sm_90")
    for build in ("gfx942", "sm_90"):
        manifest = project.manifest(build)
        assert (manifest["kernels"], manifest["audit"]) == (["scale"], "verified")


def test_cuda_only_sources_are_hipified_where_they_can_be(project):
    project.write(
        "scale.cu",
        "#include <cuda_runtime.h>\n__global__ void scale(float* x) { x[threadIdx.x] *= 2; }",
    )
    project.write(
        "lane.cu", '__global__ void lane(int* x) { asm("mov.u32 %0, %%laneid;" : "=r"(*x)); }'
    )
    assert "lane.cu is listed for cuda only: it uses inline PTX" in project.archmatrix("init").text
    project.nox("-s", "build-gfx942")
    assert project.manifest("gfx942")["kernels"] == ["scale"]


def test_options_for_the_backend_its_language_and_each_chip_are_all_found(project):
    project.write("k.cpp", f"#ifdef __CUDACC__\n{GPU_SOURCE}#endif\n{CPU_SOURCE}")
    text = """
        function(demo_option name help)
          set(Demo_${name} OFF CACHE BOOL "${help}")
        endfunction()
        demo_option(ENABLE_CUDA "")
        demo_option(AS_LANGUAGE "")
        demo_option(CHIP_ARMV80 "ARMv8.0")
        demo_option(CHIP_AMPERE80 "CC 8.0")
        demo_option(CHIP_HOPPER90 "CC 9.0")
        add_library(demo SHARED k.cpp)
        if(Demo_ENABLE_CUDA)
          find_package(CUDAToolkit REQUIRED)
          if(NOT Demo_CHIP_AMPERE80 AND NOT Demo_CHIP_HOPPER90)
            message(FATAL_ERROR "No GPU was detected")
          endif()
          if(Demo_AS_LANGUAGE)
            enable_language(CUDA)
            set_source_files_properties(k.cpp PROPERTIES LANGUAGE CUDA)
            set_property(TARGET demo PROPERTY CUDA_ARCHITECTURES 75)
          endif()
        endif()
    """
    cmake_lists(project, text)
    project.archmatrix("init")
    backends = written(project)["backends"]
    assert list(backends) == ["cuda", "cpu"]
    variables = backends["cuda"]["cmake"]["variables"]
    assert variables == {"Demo_ENABLE_CUDA": "ON", "Demo_AS_LANGUAGE": "ON"}
    assert backends["cuda"]["cmake"]["flags"] == ["-arch={target}"]
    assert backends["cuda"]["targets"] == [
        {"name": "sm_80", "cmake": {"variables": {"Demo_CHIP_AMPERE80": "ON"}}},
        {"name": "sm_90", "cmake": {"variables": {"Demo_CHIP_HOPPER90": "ON"}}},
    ]


def test_a_project_for_rocm_6_that_expects_hipcc_and_amds_packages_builds(project):
    header = """
        #include <hip/hip_version.h>
        #if HIP_VERSION_MAJOR > 6
        #include <gone_from_rocm_7.h>
        #endif
        #include <hsa/hsa.h>
    """
    project.write("gpu.h", header)
    project.write("k.cpp", f'#include "gpu.h"\n{GPU_SOURCE}int start() {{ return hsa_init(); }}')
    text = """
        set(SDK /opt/rocm CACHE PATH "")
        link_libraries(hsa-runtime64)
        find_package(ROCM REQUIRED)
        add_library(demo SHARED k.cpp)
        option(WITH_FFT "" OFF)
        if(WITH_FFT)
          find_package(hipfft REQUIRED)
        endif()
    """
    cmake_lists(project, text)
    said = project.archmatrix("init").text
    assert "cpu is left out: the project needs HIP" in said
    assert "CMAKE_CXX_COMPILER={toolchain_root}/bin/hipcc" in said  # tried first
    (rocm,) = written(project)["backends"].values()
    assert rocm["libraries"] == ["rocm-cmake", "hsa"]
    assert rocm["cmake"]["variables"]["SDK"] == "{toolchain_root}"
    project.archmatrix("build", "gfx942")
    assert project.manifest("gfx942")["audit"] == "verified"


def test_a_cmake_project_that_finds_torch_gets_the_key(project):
    project.write("op.cpp", "#include <c10/core/DeviceType.h>")
    text = """
        find_package(Torch REQUIRED)
        add_library(op SHARED op.cpp)
        target_link_libraries(op torch)
    """
    cmake_lists(project, text)
    project.archmatrix("init")
    assert written(project)["torch"] == {"versions": ["2.13"]}
    assert list(written(project)["backends"]) == ["cpu"]


def test_triton_kernels_get_launches_and_those_that_compile_are_listed(project):
    project.write("src/demo/__init__.py", "")
    kernels = """
        import triton
        import triton.language as tl

        @triton.jit
        def doubled(value):
            return value * 2

        @triton.autotune([triton.Config({"BLOCK": 128})], key=["count"])
        @triton.jit
        def gather(source, indices, out, count, scale, MASKED: tl.constexpr, BLOCK: tl.constexpr):
            lanes = tl.arange(0, BLOCK)
            places = source + tl.load(indices + lanes)
            if MASKED:
                tl.store(out + lanes, doubled(tl.load(places)) * scale, mask=lanes < count)

        @triton.jit
        def picky(x, WIDTH: tl.constexpr):
            tl.static_assert(WIDTH == 7)
    """
    project.write("src/demo/ops.py", kernels)
    said = project.archmatrix("init").text
    assert "Wrote triton_launches.py" in said and "picky is commented out" in said
    assert written(project)["kernels"] == {"gather": {"triton": "triton_launches.py:launch_gather"}}
    assert "rocm: compiling gather for gfx90a" in said and "src/demo/ops.py:" in said
    project.archmatrix("validate")
