"""CMake projects that are built before the matrix's own."""

import pytest

from adopting import CPU, cmake_lists, cpu_matrix, documented
from support import finished

V3 = "x86-64-v3"


def library(project, name, body, uses=None):
    """A shared library in third_party/NAME with one function, NAME(), and a package config."""
    folder = f"third_party/{name}"
    project.write(f"{folder}/{name}.h", f"int {name}();")
    project.write(
        f"{folder}/{name}.cpp",
        (f"#include <{uses}.h>\n" if uses else "") + f"int {name}() {{ {body} }}\n",
    )
    link = (
        f"find_package({uses} REQUIRED)\ntarget_link_libraries({name} PRIVATE {uses})"
        if uses
        else ""
    )
    cmake_lists(
        project,
        f"""
        add_library({name} SHARED {name}.cpp)
        target_compile_definitions({name} PRIVATE VALUE=${{VALUE}}+0)
        {link}
        install(TARGETS {name} EXPORT {name} INCLUDES DESTINATION include)
        install(FILES {name}.h TYPE INCLUDE)
        install(EXPORT {name} FILE {name}Config.cmake DESTINATION lib/cmake/{name})
        """,
        folder,
    )


def program(project, more=""):
    project.write("main.cpp", "#include <helper.h>\nint main() { return helper(); }\n")
    uses = (
        "find_package(helper REQUIRED)\n"
        "add_executable(main main.cpp)\n"
        "target_link_libraries(main helper)\n"
    )
    cmake_lists(project, uses + more)


def answer(project, build=CPU):
    return finished([project.root / "artifacts" / build / "bin/main"], expect=None).returncode


def objects(project):
    return {
        path: path.stat().st_mtime_ns
        for path in project.root.glob("build/_dependencies/**/*.dir/*.o")
    }


def test_the_documented_chain_builds_in_order_per_target_or_once(project):
    project.write("matrix.yaml", documented("cmake-projects.md")[1])
    library(project, "tables", "\n#ifdef __SSE4_2__\n#error told a target\n#endif\nreturn 10;")
    library(
        project,
        "helper",
        "\n#ifdef __AVX2__\nreturn tables() + 3;\n#endif\nreturn tables() + 2;",
        uses="tables",
    )
    program(project)
    project.archmatrix("build", CPU, V3)
    assert sorted(path.name for path in objects(project)) == [
        "helper.cpp.o",
        "helper.cpp.o",
        "tables.cpp.o",
    ]
    (project.root / "build").rename(project.root.parent / "gone")
    assert (answer(project, CPU), answer(project, V3)) == (12, 13)


def test_one_has_its_own_variables_and_is_rebuilt_only_when_it_changes(project):
    library(project, "helper", "\n#ifdef OURS\n#error a flag leaked\n#endif\nreturn VALUE;")
    program(project)
    cpu_matrix(
        project,
        """
        cmake: {variables: {VALUE: 99}, flags: [-DOURS]}
        dependencies: {helper: {source: third_party/helper, cmake: {variables: {VALUE: 5}}}}
        """,
    )
    project.archmatrix("build", CPU)
    assert answer(project) == 5
    assert "up to date" in project.archmatrix("build", CPU).text

    before = objects(project)
    project.edit("main.cpp", "helper();", "helper() + 10;")
    project.archmatrix("build", CPU)
    assert (answer(project), objects(project)) == (15, before)

    project.edit("third_party/helper/helper.cpp", "VALUE", "VALUE + 1")
    project.archmatrix("build", CPU)
    assert answer(project) == 16

    project.edit("matrix.yaml", ", cmake: {variables: {VALUE: 5}}", "")
    project.archmatrix("build", CPU)
    assert answer(project) == 11


def test_the_users_prefix_paths_are_kept(project):
    library(project, "helper", "return 1;")
    for name in ("ByVariable", "ByEnvironment"):
        project.write(f"{name}/lib/cmake/{name}/{name}Config.cmake", "")
    program(project, "find_package(ByVariable REQUIRED)\nfind_package(ByEnvironment REQUIRED)")
    cpu_matrix(
        project,
        """
        cmake: {variables: {CMAKE_PREFIX_PATH: "{root}/ByVariable"}}
        dependencies:
          helper: {source: third_party/helper}
        """,
    )
    project.archmatrix("build", CPU, CMAKE_PREFIX_PATH=project.root / "ByEnvironment")
    assert answer(project) == 1


def test_a_kernel_of_the_supplied_project_links_one_by_name(project):
    library(project, "helper", "return 42;")
    project.write("answer.cpp", '#include <helper.h>\nextern "C" int answer() { return helper(); }')
    cpu_matrix(
        project,
        """
        dependencies: {helper: {source: third_party/helper}}
        kernels: {answer: {sources: [answer.cpp], link: [helper]}}
        """,
    )
    project.archmatrix("build", CPU)
    script = "import archmatrix; print(archmatrix.load('artifacts').cdll.answer())"
    assert project.python("-c", script).stdout == "42\n"


def test_a_failure_names_the_dependency(project):
    library(project, "helper", "not C++")
    program(project)
    cpu_matrix(project, "dependencies: {helper: {source: third_party/helper}}")
    text = project.archmatrix("build", CPU, expect=1).text
    assert "compiling helper failed" in text
    assert "helper.cpp:1" in text


@pytest.mark.parametrize(
    ("needed", "message"), [("first", "cycle"), ("frist", "Did you mean 'first'?")]
)
def test_a_cycle_or_an_unknown_name_is_a_matrix_error(project, needed, message):
    cpu_matrix(
        project,
        "dependencies: {first: {source: a, needs: [next]}, "
        f"next: {{source: b, needs: [{needed}]}}}}",
    )
    text = project.archmatrix("plan", expect=2).stderr
    assert text.startswith("matrix.yaml:3:")
    assert message in text
