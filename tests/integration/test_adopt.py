"""A user's own CMake project, driven unchanged."""

import json

import pytest

from adopting import CPU, cmake_lists, compile_lines, cpu_matrix, reporting, roles, seen
from support import CPU_SOURCE

LIBRARY = "add_library(demo SHARED answer.cpp)\n"


@pytest.fixture
def project(project):
    project.write("answer.cpp", CPU_SOURCE)
    return project


def test_the_matrix_overrides_a_preset_which_keeps_the_rest(project):
    base = {
        "name": "base",
        "hidden": True,
        "cacheVariables": {
            "KEPT": "${sourceDirName}-$env{WHO}",
            "BEATEN": "preset",
            "CANCELLED": "yes",
        },
        "environment": {"WHO": "${presetName}"},
    }
    variables = {
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_CXX_FLAGS": "-DFROM_PRESET",
        "TYPED": {"type": "BOOL", "value": True},
        "CANCELLED": None,
    }
    dev = {
        "name": "dev",
        "inherits": "base",
        "cacheVariables": variables,
        "toolchainFile": "tools.cmake",
    }
    project.write("presets/base.json", json.dumps({"version": 4, "configurePresets": [base]}))
    document = {"version": 4, "include": ["presets/base.json"], "configurePresets": [dev]}
    project.write("CMakePresets.json", json.dumps(document))
    project.write("tools.cmake", "set(TOOLS read)")
    names = ("KEPT", "BEATEN", "CANCELLED", "TYPED", "CMAKE_BUILD_TYPE", "TOOLS", "ENV{WHO}")
    cmake_lists(project, LIBRARY + reporting(*names))
    cpu_matrix(
        project, 'cmake: {preset: dev, variables: {BEATEN: "{target}"}, flags: [-DFROM_MATRIX]}'
    )

    project.archmatrix("build", CPU)
    assert seen(project) == ["project-dev", CPU, "", "TRUE", "Debug", "read", "dev"]
    assert {"-DFROM_PRESET", "-DFROM_MATRIX", f"-march={CPU}"} <= set(
        compile_lines(project, CPU)[0]
    )

    project.edit("presets/base.json", "${sourceDirName}", "edited")
    project.archmatrix("build", CPU)
    assert seen(project)[0] == "edited-dev"


@pytest.mark.parametrize(
    ("presets", "message"),
    [
        ('{"version": 3, "configurePresets": [{"name": "devel"}]}', "Did you mean 'devel'?"),
        (
            '{"version": 3, "configurePresets": [{"name": "dev", "inherits": "dev"}]}',
            "Cyclic preset inheritance",
        ),
        (
            '{"version": 3, "configurePresets": [{"name": "dev", "inherits": "gone"}]}',
            'preset: "dev"',
        ),
        ("{", "cannot be read"),
    ],
)
def test_a_bad_preset_is_explained(project, presets, message):
    cmake_lists(project, LIBRARY)
    project.write("CMakePresets.json", presets)
    cpu_matrix(project, "cmake: {preset: dev}")
    assert message in project.archmatrix("build", CPU, expect=2).text


def test_a_project_with_no_install_rules_gives_all_that_it_built(project):
    project.write("main.cpp", 'extern "C" int answer();\nint main() { return answer() - 42; }')
    cmake_lists(
        project,
        """
        add_library(demo SHARED answer.cpp)
        add_library(archive STATIC answer.cpp)
        add_executable(tool main.cpp)
        target_link_libraries(tool demo)
        """,
    )
    cpu_matrix(project, 'test: {run: [["{artifact}/bin/tool"]]}')
    project.archmatrix("build", CPU)
    assert roles(project, CPU) == {
        "bin/tool": "executable",
        "lib/libarchive.a": "static",
        "lib/libdemo.so": "library",
    }
    (project.root / "build").rename(project.root.parent / "gone")
    assert "1 passed" in project.archmatrix("test", CPU, ARCHMATRIX_NO_BUILD=1).text


def test_a_project_that_builds_nothing_fails(project):
    cmake_lists(project, "")
    cpu_matrix(project)
    assert "built no library and no executable" in project.archmatrix("build", CPU, expect=1).text


def test_remove_flags_reaches_those_of_the_project_and_of_a_package(project):
    project.write(
        "answer.cpp",
        "#if defined(OWN) || defined(IMPORTED)\n#error a flag survived\n#endif\n" + CPU_SOURCE,
    )
    project.write(
        "package/StrictConfig.cmake",
        """
        add_library(strict INTERFACE IMPORTED)
        set_property(TARGET strict PROPERTY INTERFACE_COMPILE_OPTIONS -DIMPORTED=1 -DKEPT)
        """,
    )
    found = "find_package(Strict REQUIRED PATHS package)\ntarget_link_libraries(demo strict)"
    cmake_lists(project, f"add_compile_options(-DOWN)\n{LIBRARY}{found}")
    cpu_matrix(project, 'cmake: {remove_flags: [-DOWN, "-DIMPORTED=*"]}')
    project.archmatrix("build", CPU)
    assert [word for word in compile_lines(project, CPU)[0] if word in ("-DOWN", "-DKEPT")] == [
        "-DKEPT"
    ]


def test_a_hard_coded_processor_fails_until_its_flag_is_removed(project):
    cmake_lists(project, f"add_compile_options(-march=native)\n{LIBRARY}")
    cpu_matrix(project)
    said = project.archmatrix("build", CPU, expect=1).text
    assert f"answer.cpp: asked for {CPU}, found -march=native from CMakeLists.txt:3" in said
    cpu_matrix(project, "cmake: {remove_flags: [-march=native]}")
    project.archmatrix("build", CPU)
    assert project.manifest(CPU)["audit"] == "verified"


TWO_KERNELS = """
    kernels:
      answer: {sources: [answer.cpp], macros: {BASE: 40}}
      future: {sources: [future.cpp], floors: {cpu: {toolkit: "999"}}}
"""


def test_a_kernel_floor_that_the_project_cannot_honour_fails(project):
    project.write("future.cpp", "int future;")
    cmake_lists(project, "add_library(demo SHARED answer.cpp future.cpp)")
    cpu_matrix(project, TWO_KERNELS)
    text = project.archmatrix("build", CPU, expect=3).text
    assert "kernel future must be left out" in text
    assert "include(Archmatrix)" in text
