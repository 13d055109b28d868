"""Vendor libraries under `libraries`, with the vendors' real headers."""

import os
import re

import pytest

import stand_in_gpus
from adopting import cmake_lists, roles
from archmatrix.matrix import loader
from building import installed_cuda, simple
from python_modules import BINDING
from support import GPU_SOURCE

BLAS = (
    "#include <cublas_v2.h>\n"
    'extern "C" int start() { cublasHandle_t h; return cublasCreate(&h); }\n'
)
DRIVER = '#include <cuda.h>\nextern "C" int wake() { return cuInit(0); }\n'
MAIN = 'extern "C" int start();\nint main() { return start(); }\n'
CALLS = {
    "cuda": {
        "cublas": "cublasCreate",
        "cusparse": "cusparseCreate",
        "cusolver": "cusolverDnCreate",
        "curand": "curandGetVersion",
        "cufft": "cufftCreate",
        "nvrtc": "nvrtcDestroyProgram",
        "nvml": "nvmlDeviceGetCount",
    },
    "rocm": {
        "hsa": "hsa_queue_destroy",
        "rocblas": "rocblas_create_handle",
        "hipblas": "hipblasCreate",
        "hipblaslt": "hipblasLtCreate",
        "rocsparse": "rocsparse_create_handle",
        "hipsparse": "hipsparseCreate",
        "hipsolver": "hipsolverCreate",
        "rocrand": "rocrand_get_version",
        "hiprand": "hiprandGetVersion",
        "rocfft": "rocfft_plan_destroy",
        "hipfft": "hipfftCreate",
        "rccl": "ncclGetVersion",
        "miopen": "miopenCreate",
    },
}


def needs_its_own_cublas(manifest):
    """Which toolkit is taken depends on those that the cache already has."""
    major = manifest["toolchain"]["version"].partition(".")[0]
    return f"libcublas.so.{major}" in manifest["needs"]


def cuda_project(project, text, libraries="cublas"):
    project.write("k.cu", GPU_SOURCE + BLAS)
    project.write("main.cpp", MAIN)
    cmake_lists(project, text, languages="CXX CUDA")
    project.matrix(f"backends: {{cuda: {{targets: [sm_90], libraries: [{libraries}]}}}}")


@pytest.mark.parametrize(
    ("backend", "header_only"),
    [("cuda", ["nvtx", "profiler", "cutlass"]), ("rocm", ["rocprim", "hipcub", "rocthrust"])],
)
def test_kernels_and_programs_link_every_library_with_no_path(project, backend, header_only):
    known, calls = loader.default().backends[backend].toolchain.libraries, CALLS[backend]
    names = [*calls, *header_only]
    programs = "programs: {tool: {sources: [main.cpp]}}"
    target = simple(project, backend, settings=f"libraries: [{', '.join(names)}]", top=programs)
    includes = "#include <cstring>\n" + "".join(
        f"#include <{known[name].headers[0]}>\n" for name in names
    )
    body = " + ".join(f"(int){function}(nullptr)" for function in calls.values())
    project.write(
        "src/k.cu", f'{GPU_SOURCE}{includes}extern "C" int start() {{ return {body}; }}\n'
    )
    project.write("src/main.cpp", MAIN)
    project.archmatrix("build", target)

    manifest = project.manifest(target)
    needed = {name.partition(".so")[0] for name in manifest["needs"]}
    assert {f"lib{known[name].link[0]}" for name in calls} <= needed
    assert manifest["libraries"] == names and manifest["audit"] == "verified"
    assert sorted(roles(project, target)) == ["bin/tool", "lib/libdemo.so"]


def test_nvml_can_be_had_for_a_toolkit_whose_own_headers_are_not_packaged(project):
    simple(project, "cuda", settings='libraries: [nvml], floors: {toolkit: "==13.0"}')
    project.write(
        "src/k.cu", f"{GPU_SOURCE}#include <nvml.h>\nint start() {{ return nvmlInit(); }}"
    )
    project.archmatrix("build", "sm_90")
    assert "libnvidia-ml.so.1" in project.manifest("sm_90")["needs"]


def test_a_kernel_may_name_a_library_and_needs_only_those_that_it_calls(project):
    simple(project, "cuda", settings="libraries: [cublas, driver]", kernel="link: [driver]")
    project.write("src/k.cu", GPU_SOURCE + DRIVER)
    project.archmatrix("build", "sm_90")
    assert [name for name in project.manifest("sm_90")["needs"] if name.startswith("libcu")] == [
        "libcuda.so.1"
    ]


@pytest.mark.parametrize(
    "linking",
    [
        "find_package(CUDAToolkit REQUIRED)\ntarget_link_libraries(demo PRIVATE CUDA::cublas)",
        "find_package(CUDA REQUIRED)\ntarget_link_libraries(demo PRIVATE ${CUDA_CUBLAS_LIBRARIES})",
        "target_link_libraries(demo PRIVATE cublas)",
    ],
    ids=["CUDAToolkit", "FindCUDA", "by name"],
)
def test_a_cmake_project_finds_cublas_in_each_usual_way(project, linking):
    program = "add_executable(tool main.cpp)\ntarget_link_libraries(tool demo)"
    cuda_project(project, f"add_library(demo SHARED k.cu)\n{linking}\n{program}")
    project.archmatrix("build", "sm_90")
    assert needs_its_own_cublas(project.manifest("sm_90"))


def test_an_installed_toolkit_without_the_library_is_passed_over(project):
    nvcc = installed_cuda(project, "13.0")
    simple(project, "cuda", settings="libraries: [cublas]")
    reason = f"{nvcc}: it lacks the library cublas (there is no cublas_v2.h)"
    said = project.archmatrix("build", "sm_90", expect=3, ARCHMATRIX_TOOLCHAIN="system").text
    assert reason in said
    assert f"passing over {reason}" in project.archmatrix("build", "sm_90").text
    assert project.manifest("sm_90")["toolchain"]["origin"] == "managed"


def test_an_installed_toolkit_with_the_library_is_used(project):
    simple(project, "cuda", settings="libraries: [cublas]")
    project.write("src/k.cu", GPU_SOURCE + BLAS)
    root = (
        project.archmatrix("toolchain", "install", "sm_90").stdout.strip().rpartition(" is in ")[2]
    )
    project.archmatrix("build", "sm_90", ARCHMATRIX_TOOLCHAIN="system", CUDACXX=f"{root}/bin/nvcc")
    manifest = project.manifest("sm_90")
    assert manifest["toolchain"]["origin"] == "system" and needs_its_own_cublas(manifest)


def test_a_stub_that_the_project_installs_is_left_out(project):
    cuda_project(
        project,
        """
        find_package(CUDAToolkit REQUIRED)
        add_library(demo SHARED k.cu)
        target_link_libraries(demo PRIVATE CUDA::cublas)
        file(REAL_PATH ${CUDA_cublas_LIBRARY} bundled)
        install(TARGETS demo)
        install(FILES ${bundled} DESTINATION lib RENAME libcublas.so.12)
        """,
    )
    assert "lib/libcublas.so.12 is a link stub" in project.archmatrix("build", "sm_90").text
    assert list(roles(project, "sm_90")) == ["lib/libdemo.so"]


def test_a_test_on_a_device_gets_the_real_library(project):
    simple(project, "cuda", settings="libraries: [nvrtc]", top="test: {pytest: [test_k.py]}")
    version = (
        "#include <nvrtc.h>\n"
        'extern "C" int major() { int a = 0, b = 0; nvrtcVersion(&a, &b); return a; }\n'
    )
    project.write("src/k.cu", GPU_SOURCE + version)
    project.write("test_k.py", "def test_real(artifact):\n    assert artifact.cdll.major() == 12\n")
    project.program("nvidia-smi", "echo 'H100, 9.0, 580.65.06'")
    assert "1 passed" in project.archmatrix("test", "sm_90").text


def test_a_test_never_sees_a_stub_and_is_told_how_to_get_the_library(project):
    simple(
        project,
        "rocm",
        settings="libraries: [rocblas]",
        top='test: {run: [["{python}", check.py]]}',
    )
    call = (
        "#include <rocblas/rocblas.h>\n"
        'extern "C" int start() { return rocblas_create_handle(nullptr); }\n'
    )
    project.write("src/k.cu", GPU_SOURCE + call)
    project.write(
        "check.py",
        "import ctypes\ntry: ctypes.CDLL('librocblas.so.5')\nexcept OSError as e: exit(str(e))",
    )
    project.program("amdgpu-arch", "echo gfx942")
    said = project.archmatrix("test", "gfx942", expect=1).text
    assert "librocblas.so.5: cannot open shared object file" in said
    assert re.search(
        r'this machine lacks .*librocblas.so.5.*: run `pip install .*"rocm\[libraries\]==7', said
    )


def test_an_unknown_library_is_reported_with_its_place(project):
    project.matrix("backends:\n  cuda: {targets: [sm_90], libraries: [cublass]}")
    said = project.archmatrix("validate", expect=2).text
    assert "matrix.yaml:3:40: cuda has no library 'cublass'" in said
    assert "Did you mean 'cublas'?" in said


def test_a_library_that_cannot_be_fetched_says_so(project):
    simple(project, "rocm", settings="libraries: [rocwmma]")
    assert "rocwmma cannot be fetched" in project.archmatrix("build", "gfx942", expect=3).text


@pytest.mark.parametrize(
    "text",
    [
        "add_library(demo SHARED k.cu)",
        "find_package(CUDAToolkit)\n"
        "add_library(demo SHARED k.cu)\n"
        "target_link_libraries(demo CUDA::cublas)",
        "find_package(CUDA)\n"
        "add_library(demo SHARED k.cu)\n"
        "target_link_libraries(demo ${CUDA_CUBLAS_LIBRARIES})",
    ],
    ids=["header", "target", "variable"],
)
def test_a_failure_gives_the_libraries_line(project, text):
    cuda_project(project, text, libraries="driver")
    said = project.archmatrix("build", "sm_90", expect=1).text
    assert "Put `libraries: [driver, cublas]` under backends.cuda." in said


def test_a_missing_header_of_the_projects_own_gets_no_advice(project):
    simple(project, "rocm")
    project.write("src/k.cu", '#include "mine.h"\n')
    said = project.archmatrix("build", "gfx942", expect=1).text
    assert "'mine.h' file not found" in said and "libraries" not in said and "toolkit" not in said


def test_a_project_that_built_nothing_shows_cmakes_warning_and_the_fix(project):
    cmake_lists(project, "find_package(hipcub)\nif(NOT hipcub_FOUND)\n  return()\nendif()")
    project.matrix("backends: {rocm: {targets: [gfx942]}}")
    for _ in ("configured now", "configured before"):
        said = project.archmatrix("build", "gfx942", expect=1).text
        assert "built no library" in said and "CMake Warning at CMakeLists.txt:3" in said
        assert "libraries: [hipcub]" in said
        log = said.partition("The whole log is in ")[2].split(os.linesep)[0]
        assert "hipcub" in (project.root / log).read_text()


def test_a_target_of_a_backend_that_the_matrix_lacks_names_the_backend(project):
    simple(project)
    fix = "Add the rocm backend: `rocm: {targets: [gfx942]}`"
    assert fix in project.archmatrix("build", "gfx942", expect=2).text
    assert fix in project.nox("-s", "build-gfx942", expect=3).text
    assert "Add aarch64 to backends.cpu.targets" in project.nox("-s", "test-aarch64", expect=3).text


def test_a_module_that_calls_the_driver_imports_without_one(project, tmp_path):
    project.write("top.cpp", BINDING % {"name": "top", "kernel": "version"})
    project.write(
        "k.cu",
        """
        #include <cuda.h>
        __global__ void nothing() {}
        extern "C" int version() {
          int found;
          CUresult result = cuDriverGetVersion(&found);
          return result == CUDA_SUCCESS ? found : -result;
        }
        """,
    )
    project.matrix("""
        backends: {cuda: {targets: [sm_90], libraries: [driver]}}
        kernels: {k: {sources: [k.cu]}}
        modules: {top: {sources: [top.cpp], kernels: [k]}}
    """)
    project.archmatrix("build", "sm_90")
    manifest = project.manifest("sm_90")
    assert manifest["audit"] == "verified"
    assert "libcuda.so.1" not in manifest["needs"]

    script = "import top; print(top.call())"
    project.env["PYTHONPATH"] = "artifacts/sm_90/lib"
    driver = stand_in_gpus.install(tmp_path)
    assert project.python("-c", script, LD_LIBRARY_PATH=driver, CUDA=12345).stdout == "12345\n"
    (driver / "libcuda.so.1").write_text("unusable")
    assert project.python("-c", script, LD_LIBRARY_PATH=driver).stdout == "-34\n"

    project.matrix("""
        torch: {stable_abi: "2.10"}
        backends: {cuda: {targets: [sm_90], libraries: [driver]}}
        kernels: {k: {sources: [k.cu]}}
    """)
    project.archmatrix("build", "sm_90")
    assert "libcuda.so.1" not in project.manifest("sm_90")["needs"]
