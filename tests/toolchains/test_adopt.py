"""A user's own CMake project, built for GPUs."""

import ctypes
import os

import pytest

from adopting import CPU, cmake_lists, cpu_matrix, documented, reporting, seen
from support import CPU_SOURCE, GPU_SOURCE


@pytest.fixture
def project(project):
    project.write("answer.cpp", CPU_SOURCE)
    return project


def test_the_documented_rocm_project_is_told_its_target_and_toolchain(project):
    project.write("matrix.yaml", documented("cmake-projects.md")[0])
    project.write(
        "hip/CMakePresets.json", '{"version": 3, "configurePresets": [{"name": "release"}]}'
    )
    project.write("hip/scale.hip", GPU_SOURCE)
    targets = (
        "CMAKE_HIP_ARCHITECTURES",
        "GPU_TARGETS",
        "AMDGPU_TARGETS",
        "MY_ARCHS",
        "ENV{PYTORCH_ROCM_ARCH}",
    )
    roots = ("ROCM_PATH", "ENV{ROCM_PATH}", "CMAKE_PREFIX_PATH")
    report = reporting(*targets, *roots, "CMAKE_C_COMPILER_ID", "CMAKE_CXX_COMPILER_ID")
    cmake_lists(project, f"add_library(demo SHARED scale.hip)\n{report}", "hip", "C CXX HIP")
    project.archmatrix("build", "gfx942", "--configure-only")
    values = seen(project, "gfx942")
    assert values == [*["gfx942"] * 5, *[values[5]] * 3, "Clang", "Clang"]
    assert os.path.isdir(f"{values[5]}/include/hip")


@pytest.mark.parametrize(
    ("backend", "language", "target", "wrong"),
    [("rocm", "HIP", "gfx942", "gfx90a"), ("cuda", "CUDA", "sm_90", "sm_80")],
)
def test_the_audit_names_the_one_source_with_a_hard_coded_architecture(
    project, backend, language, target, wrong
):
    for name in ("right", "wrong"):
        project.write(f"{name}.cu", GPU_SOURCE.replace("scale", name))
    cmake_lists(
        project,
        f"""
        set_source_files_properties(right.cu wrong.cu PROPERTIES LANGUAGE {language})
        add_library(legacy OBJECT wrong.cu)
        set_property(TARGET legacy
          PROPERTY {language}_ARCHITECTURES {wrong.replace("sm_80", "80-real")})
        add_library(demo SHARED right.cu $<TARGET_OBJECTS:legacy>)
        """,
        languages=language,
    )
    project.matrix(f"backends: {{{backend}: {{targets: [{target}]}}}}")
    text = project.archmatrix("build", target, expect=1).text
    assert f"wrong.cu: asked for {target}, found {wrong}" in text
    assert "hard-code" in text
    assert "right.cu" not in text
    assert not (project.root / "artifacts" / target).exists()


TWO_KERNELS = """
    kernels:
      answer: {sources: [answer.cpp], macros: {BASE: 40}}
      future: {sources: [future.cpp], floors: {cpu: {toolkit: "999"}}}
"""


def test_a_project_can_take_its_kernels_from_the_matrix(project):
    project.write("answer.cpp", CPU_SOURCE.replace("42", "BASE + OWN"))
    project.write("future.cpp", "#error too new")
    (snippet,) = documented("cmake-projects.md", "cmake")
    cmake_lists(
        project,
        f"{snippet}target_compile_definitions(demo PRIVATE OWN=2)\n"
        f"{reporting('ARCHMATRIX_KERNELS')}",
    )
    cpu_matrix(project, TWO_KERNELS)
    project.archmatrix("build", CPU)
    assert seen(project) == project.manifest(CPU)["kernels"] == ["answer"]
    assert [entry["kernel"] for entry in project.manifest(CPU)["excluded"]] == ["future"]
    assert ctypes.CDLL(project.root / "artifacts" / CPU / "lib/libdemo.so").answer() == 42
