"""After any edit, the artifact equals a clean build's."""

import os

import pytest

from adopting import cmake_lists
from building import answer, simple, use_cache


@pytest.fixture(params=["none", "ccache"])
def rebuilt(request, project, tmp_path):
    """Builds a project whose answer is a sum of one part for each kind of input. All start at 0."""
    use_cache(project, request.param, tmp_path)
    compiler = project.program("my-g++", 'exec g++ -DCOMPILER=0 "$@"')
    simple(
        project,
        top="cmake: {flags: [-DFLAG=0]}",
        settings=f"toolchain: {{compiler: {compiler}}}",
        kernel="include_dirs: [first, second]",
    )
    (project.root / "src/first").mkdir()
    project.write("older/value.h", "#define HEADER 7\n")
    project.write("src/second/value.h", "#define HEADER 0\n")
    project.write(
        "src/k.cpp",
        '#include "value.h"\nint extra() __attribute__((weak));\n'
        'extern "C" int answer() { return HEADER + FLAG + COMPILER + (extra ? extra() : 0); }\n',
    )

    def build_and_call(**env):
        project.archmatrix("build", **env)
        return answer(project)

    assert build_and_call() == 0
    return build_and_call


def test_an_edit_that_keeps_the_date_is_seen(project, rebuilt):
    header = project.root / "src/second/value.h"
    dates = header.stat()
    header.write_text("#define HEADER 1\n")
    os.utime(header, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert rebuilt() == 1


def test_an_older_folder_moved_into_place_is_seen(project, rebuilt):
    (project.root / "src/second").rename(project.root / "set-aside")
    (project.root / "older").rename(project.root / "src/second")
    assert rebuilt() == 7


def test_a_new_header_that_hides_another_is_seen(project, rebuilt):
    project.write("src/first/value.h", "#define HEADER 2\n")
    assert rebuilt() == 2


def test_a_changed_flag_is_seen(project, rebuilt):
    project.edit("matrix.yaml", "FLAG=0", "FLAG=10")
    assert rebuilt() == 10


def test_a_changed_compiler_is_seen(project, rebuilt):
    project.program("my-g++", 'exec g++ -DCOMPILER=100 "$@"')
    assert rebuilt() == 100


def test_a_kernel_that_comes_and_goes_is_seen_and_so_are_the_environments_flags(project, rebuilt):
    project.write("src/more/extra.cpp", "int extra() { return MORE; }\n")
    project.edit("matrix.yaml", "kernels:\n", 'kernels:\n  more: {sources: {cpu: "more/*.cpp"}}\n')
    assert rebuilt(CXXFLAGS="-DMORE=1000") == 1000
    assert rebuilt(CXXFLAGS="-DMORE=2000") == 2000
    project.edit("matrix.yaml", '  more: {sources: {cpu: "more/*.cpp"}}\n', "")
    assert rebuilt() == 0


def test_a_file_saved_during_the_compile_is_not_missed(project):
    once = project.root / "once"
    compiler = project.program(
        "slow-g++",
        f"""
        g++ "$@" || exit
        case "$*" in *"-c "*src/k.cpp*)
          mkdir "{once}" 2>/dev/null && sed -i s/42/43/ "{project.root}/src/k.cpp";;
        esac
        exit 0
    """,
    )
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}")
    project.archmatrix("build")
    assert once.exists() and answer(project) == 43


def test_a_file_saved_during_the_configure_is_not_taken_for_generated(project):
    simple(project)
    project.write(
        "editor.sh",
        "mkdir ../once && sed -i s/42/43/ k.cpp && sed -i s/ADDED=0/ADDED=100/ CMakeLists.txt",
    )
    project.edit("src/k.cpp", "42", "42 + ADDED")
    project.write(
        "src/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(demo CXX)
        add_library(demo SHARED k.cpp)
        target_compile_definitions(demo PRIVATE ADDED=0)
        execute_process(COMMAND sh ../editor.sh WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}")
        """,
    )
    assert "take turns" not in project.archmatrix("build").text
    assert answer(project) == 143
    assert "src/k.cpp" in project.manifest("x86-64-v2")["sources"]


def test_a_project_that_overwrites_a_header_of_its_own_gets_each_targets_value(project):
    simple(
        project,
        targets=["x86-64", "x86-64-v2", "x86-64-v3"],
        top='cmake: {variables: {NAME: "{target}"}}',
    )
    project.write(
        "src/k.cpp",
        '#include "config.h"\nextern "C" int answer() { return NAME[sizeof NAME - 2]; }',
    )
    project.write("src/config.h.in", '#define NAME "@NAME@"\n')
    project.write("src/config.h", '#define NAME "x86-64"\n')
    project.write(
        "src/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(demo CXX)
        set(stem config)
        configure_file(${stem}.h.in "${CMAKE_SOURCE_DIR}/${stem}.h")
        add_library(demo SHARED k.cpp)
        """,
    )
    for _ in range(2):
        project.nox("-s", "build-all")
        assert [chr(answer(project, name)) for name in ("x86-64", "x86-64-v2", "x86-64-v3")] == [
            "4",
            "2",
            "3",
        ]


def test_a_test_session_rebuilds_for_what_the_sources_do_not_show(project):
    simple(project, top='test: {run: [["true"]]}')
    project.edit("src/k.cpp", "42", "VALUE")
    for value in (1, 2):
        project.archmatrix("test", CXXFLAGS=f"-DVALUE={value}")
        assert answer(project) == value
    said = project.archmatrix("test", CXXFLAGS="-DVALUE=2", PATH="/usr/bin:/bin").text
    assert "building" not in said


@pytest.mark.parametrize(
    ("name", "text", "env", "reason"),
    [
        ("src/k.cpp", '#include "value.h"', {}, "src/k.cpp changed"),
        ("src/first/value.h", "#define HEADER 1", {}, "src/first/value.h has appeared"),
        ("unrelated.txt", "", {"CXXFLAGS": "-DX"}, "the environment variable CXXFLAGS changed"),
    ],
)
@pytest.mark.parametrize("rebuilt", ["none"], indirect=True)
def test_a_rebuild_says_why_it_happens(project, rebuilt, name, text, env, reason):
    project.write(name, text)
    assert f"x86-64-v2: rebuilding, as {reason}\n" in project.archmatrix("build", **env).stdout


def test_an_edit_compiles_only_what_read_the_file(project):
    simple(project)
    project.edit("matrix.yaml", "[k.cpp]", "[k.cpp, other.cpp]")
    project.write("src/other.cpp", "#include <vector>\nint other() { return 1; }")
    project.archmatrix("build")
    project.edit("src/k.cpp", "42", "43")
    said = project.archmatrix("build", "--verbose").stdout
    assert "k.cpp.o" in said
    assert "-c " + str(project.root / "src/other.cpp") not in said
    assert "[2/2]" in said


def test_a_header_that_a_macro_names_can_be_hidden_too(project, rebuilt):
    project.edit("src/k.cpp", '#include "value.h"', '#define NAME "value.h"\n#include NAME')
    assert rebuilt() == 0
    project.write("src/first/value.h", "#define HEADER 2\n")
    assert rebuilt() == 2


def test_a_clean_checkout_accepts_an_artifact_whose_project_generates_a_file_if_it_is_absent(
    project,
):
    simple(project, top='test: {run: [["true"]]}')
    generate = "if(NOT EXISTS ${CMAKE_SOURCE_DIR}/made.h)\nfile(WRITE made.h //)\nendif()"
    cmake_lists(project, f"{generate}\nadd_library(demo SHARED k.cpp)", "src")
    project.archmatrix("build")
    (project.root / "src/made.h").unlink()
    assert "1 passed" in project.archmatrix("test", ARCHMATRIX_NO_BUILD=1).text


@pytest.mark.parametrize(
    "own_part", ["#define VALUE 2", '#include "../dep/value.h"'], ids=["its own", "shared"]
)
def test_a_dependency_whose_header_is_saved_while_the_project_compiles_is_built_again(
    project, own_part
):
    header = project.write("dep/value.h", "#define VALUE 1\n")
    project.write("dep/g.cpp", '#include "value.h"\nint g() { return VALUE; }')
    cmake_lists(project, "add_library(dep STATIC g.cpp)\ninstall(TARGETS dep)", "dep")
    saving = (
        f'case "$*" in *k.cpp*) grep -q 2 {header} || sed -i s/1/2/ {header};; esac\nexec g++ "$@"'
    )
    compiler = project.program("my-g++", saving)
    simple(
        project,
        top="dependencies: {dep: {source: dep}}",
        settings=f"toolchain: {{compiler: {compiler}}}",
        kernel="link: [dep]",
    )
    project.write(
        "src/k.cpp", own_part + '\nint g();\nextern "C" int answer() { return 10 * VALUE + g(); }'
    )
    project.archmatrix("build")
    assert answer(project) == 22


def test_a_header_that_is_deleted_just_after_the_compile_read_it_is_noticed(project):
    header = project.write("src/first/assert.h", "#define VALUE 1\n")
    compiler = project.program(
        "my-g++", f'g++ "$@" || exit\ncase "$*" in *"-c "*k.cpp*) rm -f {header};; esac'
    )
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}", kernel="include_dirs: [first]")
    default = "#include <cassert>\n#ifndef VALUE\n#define VALUE 2\n#endif\n"
    project.write("src/k.cpp", default + 'extern "C" int answer() { return VALUE; }')
    project.archmatrix("build")
    assert answer(project) == 2
