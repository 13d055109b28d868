"""The two fetched ROCm toolchains, and the ways in which CMake projects use them."""

from pathlib import Path

import pytest

from adopting import cmake_lists, compile_lines
from building import simple
from support import GPU_SOURCE

HIP_MAIN = GPU_SOURCE + "int main() { scale<<<1, 1>>>(nullptr); }\n"
ROCM_7 = 'floors: {toolkit: "7.0"}'


def build(project, settings="", target="gfx942", **options):
    project.matrix(f"audit: exact\nbackends: {{rocm: {{targets: [{target}], {settings}}}}}")
    return project.archmatrix("build", target, **options)


def runtime_of(project, target="gfx942"):
    return [name for name in project.manifest(target)["needs"] if "amdhip" in name]


@pytest.mark.parametrize(
    ("spelling", "settings", "major"), [("hip", "", 6), ("HIP", "", 6), ("HIP", ROCM_7, 7)]
)
def test_find_package_gives_hip_host_and_hip_device(project, spelling, settings, major):
    project.write("k.cpp", HIP_MAIN)
    project.write(
        "host.cpp",
        "#include <hip/hip_runtime_api.h>\nint count(int* n) { return hipGetDeviceCount(n); }",
    )
    cmake_lists(
        project,
        f"""
        find_package({spelling} {major} REQUIRED)
        if(NOT EXISTS ${{HIP_INCLUDE_DIRS}}/hip/hip_runtime.h)
          message(FATAL_ERROR "no headers")
        endif()
        add_library(host SHARED host.cpp)
        target_link_libraries(host PRIVATE hip::host)
        add_executable(demo k.cpp)
        target_link_libraries(demo PRIVATE hip::device)
        """,
    )
    build(project, settings)
    assert project.manifest("gfx942")["audit"] == "verified"
    assert runtime_of(project) == [f"libamdhip64.so.{major}"]
    assert sorted(line[0].rpartition("/")[2] for line in compile_lines(project, "gfx942")) == [
        "clang++",
        "g++",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "set(CMAKE_CXX_COMPILER hipcc)\nproject(Demo CXX)",
        "project(Demo CXX)\nset(CMAKE_CXX_COMPILER hipcc)",
        "project(Demo CXX)\n"
        "find_package(HIP REQUIRED)\n"
        "set(CMAKE_CXX_COMPILER ${HIP_HIPCC_EXECUTABLE})",
    ],
    ids=["before project", "after project", "from the package"],
)
def test_hipcc_as_the_cxx_compiler_gets_the_target(project, text):
    project.write("k.cpp", HIP_MAIN)
    project.write(
        "CMakeLists.txt",
        f"cmake_minimum_required(VERSION 3.25)\n{text}\nadd_executable(demo k.cpp)",
    )
    assert "libraries: [hipcc]" in build(project, expect=1).text
    build(project, "libraries: [hipcc]")
    assert project.json("inspect", "artifacts/gfx942/bin/demo")["targets"] == ["gfx942"]


def test_a_compiler_cache_tells_hipccs_targets_apart(project, tmp_path):
    project.env |= {"ARCHMATRIX_COMPILER_CACHE": "ccache", "CCACHE_DIR": tmp_path / "ccache"}
    project.write("k.cpp", HIP_MAIN)
    cmake_lists(project, "set(CMAKE_CXX_COMPILER hipcc)\nadd_executable(demo k.cpp)")
    for target in ("gfx942", "gfx90a"):
        build(project, "libraries: [hipcc]", target)
        assert project.json("inspect", f"artifacts/{target}/bin/demo")["targets"] == [target]


def test_the_cmake_packages_of_the_libraries_are_found(project):
    project.write(
        "k.hip", HIP_MAIN + "#include <hipcub/hipcub.hpp>\n#include <hipblas/hipblas.h>\n"
    )
    packages = {
        "hipcub": "hip",
        "hipblas": "roc",
        "hipblaslt": "roc",
        "hipsolver": "roc",
        "hipfft": "hip",
    }
    text = "".join(f"find_package({name} REQUIRED)\n" for name in packages)
    links = " ".join(f"{space}::{name}" for name, space in packages.items())
    cmake_lists(
        project,
        f"{text}add_executable(demo k.hip)\ntarget_link_libraries(demo {links})",
        languages="CXX HIP",
    )
    build(project, f"libraries: [{', '.join(packages)}]")
    assert project.manifest("gfx942")["audit"] == "verified"


def test_rocm_6_stays_the_default_even_where_only_7_is_in_the_cache(project, tmp_path):
    simple(project, "rocm", settings=ROCM_7)
    root = (
        project.archmatrix("toolchain", "install", "gfx942").stdout.strip().rpartition(" is in ")[2]
    )
    toolchains = tmp_path / "cache/toolchains"
    toolchains.mkdir(parents=True)
    for path in Path(root).parent.glob("hip-clang-7.2-*"):
        (toolchains / path.name).symlink_to(path)
    offline = {
        "ARCHMATRIX_CACHE": toolchains.parent,
        "ARCHMATRIX_CONDA_CHANNEL": (tmp_path / "empty").as_uri(),
    }
    project.archmatrix("build", "gfx942", **offline)
    simple(project, "rocm")
    said = project.archmatrix("build", "gfx942", expect=3, **offline).text
    assert "fetching hip-clang 6.2 failed" in said


def test_one_matrix_builds_for_both_and_the_summary_says_which_each_needs(project):
    simple(project, "rocm", settings='toolkits: {rocm6: "6", rocm7: "7"}')
    said = project.nox("-s", "build-all").text
    assert "gfx942-rocm6: needs ROCm 6.2 or a later 6.x" in said
    assert "gfx942-rocm7: needs ROCm 7.2 or" in said
    assert runtime_of(project, "gfx942-rocm6") + runtime_of(project, "gfx942-rocm7") == [
        "libamdhip64.so.6",
        "libamdhip64.so.7",
    ]


def test_a_target_that_rocm_6_cannot_run_asks_for_7(project):
    simple(project, "rocm", targets=["gfx950"])
    project.archmatrix("build", "gfx950")
    assert runtime_of(project, "gfx950") == ["libamdhip64.so.7"]
    simple(project, "rocm", targets=["gfx950"], settings='floors: {toolkit: "<7"}')
    said = project.archmatrix("build", "gfx950", expect=3).text
    assert "too old for gfx950, which needs toolkit >=7.0" in said
