"""Code for the baseline must not call the copy of a template that a wider source compiled."""

import pytest

from adopting import CPU, cmake_lists, cpu_matrix

SCALE = """
    template <class T> __attribute__((noinline)) T scaled(T x) { return 3 * x + 1; }
    template <class T>
    __attribute__((noinline, target("avx2"))) T always_wide(T x) { return 2 * x; }
"""
WIDE = "set_source_files_properties(wide.cpp PROPERTIES COMPILE_OPTIONS -mavx2)\n"
HIDDEN_AND_STRIPPED = "add_compile_options(-fvisibility=hidden)\nadd_link_options(-s)\n"
FINDING = "plain.cpp calls the copy of float scaled<float>(float) that wide.cpp compiled, with AVX"


@pytest.fixture
def project(project):
    project.write("scale.h", SCALE)
    for name in ("wide", "plain"):
        body = f"float {name}(float x) {{ return scaled(x) + always_wide(x); }}"
        project.write(f"{name}.cpp", f'#include "scale.h"\n{body}')
    cpu_matrix(project, "dispatch: [wide.cpp]")
    return project


@pytest.mark.parametrize("settings", ["", HIDDEN_AND_STRIPPED])
def test_the_order_of_the_link_decides(project, settings):
    cmake_lists(project, f"{settings}{WIDE}add_library(demo SHARED wide.cpp plain.cpp)")
    said = project.archmatrix("build", CPU, expect=1).text
    assert FINDING in said
    assert "always_wide" not in said

    cmake_lists(project, f"{settings}{WIDE}add_library(demo SHARED plain.cpp wide.cpp)")
    project.archmatrix("build", CPU)
    assert project.manifest(CPU)["audit"] == "verified"


def test_an_archives_member_counts_once_the_linker_takes_it(project):
    lines = f"""
        {WIDE}
        add_library(common STATIC plain.cpp)
        add_library(demo SHARED wide.cpp entry.cpp)
        target_link_libraries(demo common)
    """
    cmake_lists(project, lines)
    project.write("entry.cpp", "float entry(float x) { return x; }")
    project.archmatrix("build", CPU)

    project.write("entry.cpp", "float plain(float); float entry(float x) { return plain(x); }")
    assert FINDING in project.archmatrix("build", CPU, expect=1).text

    project.edit("wide.cpp", "return", "float plain(float); return plain(x) +")
    cmake_lists(project, lines.replace("SHARED wide.cpp entry.cpp", "MODULE wide.cpp"))
    project.archmatrix("build", CPU)  # a plug-in that is wide all through


def test_under_link_time_optimisation_it_is_unverified(project):
    lto = "set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\n"
    cmake_lists(project, f"{lto}{WIDE}add_library(demo SHARED wide.cpp plain.cpp)")
    project.archmatrix("build", CPU)
    (reason,) = project.manifest(CPU)["unverified"]
    assert "whose copy of an inline function" in reason
