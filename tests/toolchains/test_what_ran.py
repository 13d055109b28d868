"""The compiler in the manifest is the one that made the code."""

import os
import shutil

import pytest

from adopting import CPU, cmake_lists, cpu_matrix
from support import CPU_SOURCE, GPU_SOURCE

BY_SCRIPT = """
    add_custom_command(OUTPUT k.o COMMAND {command} -c ${{CMAKE_SOURCE_DIR}}/{source} -o k.o)
    add_library(demo SHARED k.o)
    set_target_properties(demo PROPERTIES LINKER_LANGUAGE CXX)
"""


def toolkit(project, backend, version, compiler):
    """Return the path of a fetched compiler."""
    project.archmatrix("toolchain", "install", backend, version)
    listing = project.archmatrix("toolchain", "list").stdout
    folder = listing.partition("Folders are in ")[2].splitlines()[0]
    found = [f"{folder}/{name}/{compiler}" for name in os.listdir(folder) if f"-{version}" in name]
    return next(path for path in found if os.path.exists(path))


def test_a_script_gets_the_chosen_nvcc_by_name_and_fails_with_another(project):
    project.write("k.cu", GPU_SOURCE)
    project.matrix('backends: {cuda: {targets: [sm_90], floors: {toolkit: "==12.9"}}}')
    other = toolkit(project, "cuda", "13.0", "bin/nvcc")
    path = f"{os.path.dirname(other)}:{os.environ['PATH']}"

    def build_with(nvcc, expect):
        lines = BY_SCRIPT.format(command=f"{nvcc} -arch=sm_90 -Xcompiler -fPIC", source="k.cu")
        lines += "find_package(CUDAToolkit)\ntarget_link_libraries(demo CUDA::cudart_static)"
        cmake_lists(project, lines)
        return project.archmatrix("build", "sm_90", expect=expect, PATH=path).text

    build_with("nvcc", expect=0)
    assert project.manifest("sm_90")["toolchain"]["version"].startswith("12.9")
    assert "k.o: made by release 13.0, but the build is of nvcc 12.9" in build_with(other, expect=1)


@pytest.fixture
def clang(project):
    project.write("k.cpp", CPU_SOURCE)
    cpu_matrix(project)
    return toolkit(project, "rocm", "6.2", "bin/clang++")


def test_a_project_that_swaps_the_compiler_fails(project, clang):
    cmake_lists(project, "add_subdirectory(inner)")
    lines = f"set(CMAKE_CXX_COMPILER {clang})\nadd_library(demo SHARED ../k.cpp)"
    project.write("inner/CMakeLists.txt", lines)
    assert "k.cpp: made by clang version 20" in project.archmatrix("build", CPU, expect=1).text

    project.matrix(f"backends: {{cpu: {{targets: [{CPU}], toolchain: {{compiler: {clang}}}}}}}")
    project.archmatrix("build", CPU)
    assert project.manifest(CPU)["toolchain"]["version"].startswith("20")


def test_a_script_gets_the_chosen_host_compiler_by_name(project, clang):
    impostor = project.root / "elsewhere/c++"
    impostor.parent.mkdir()
    impostor.symlink_to(shutil.which("false"))
    cmake_lists(project, BY_SCRIPT.format(command="c++ -fPIC", source="k.cpp"))
    project.archmatrix("build", CPU, CXX="g++", PATH=f"{impostor.parent}:{os.environ['PATH']}")
    assert not project.manifest(CPU)["warnings"]

    cmake_lists(project, BY_SCRIPT.format(command=f"{clang} -fPIC", source="k.cpp"))
    project.archmatrix("build", CPU)
    (warning,) = project.manifest(CPU)["warnings"]
    assert "k.o: made by clang version 20" in warning
