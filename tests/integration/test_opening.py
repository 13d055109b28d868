"""A verified library can be opened, and does no harm to the process that opens it."""

import json

import pytest

import archmatrix
from adopting import CPU, cmake_lists, cpu_matrix
from building import answer, library, simple
from support import CPU_SOURCE, finished

CALLS_HOST = 'int host_value(int);\nextern "C" int answer() { return host_value(1); }\n'


@pytest.fixture
def project(project):
    cpu_matrix(project)
    return project


def warnings(project):
    project.archmatrix("build", CPU)
    return project.manifest(CPU)["warnings"]


@pytest.mark.parametrize("target", [CPU, "aarch64"])
def test_a_missing_instantiation_fails_with_its_name(project, target):
    simple(project, targets=[target])
    project.write(
        "src/k.cpp", 'template <class T> T twice(T);\nextern "C" int answer() { return twice(21); }'
    )
    said = project.archmatrix("build", target, expect=1).text
    assert "lib/libdemo.so: undefined symbol int twice<int>(int)" in said
    assert "explicit instantiation" in said


@pytest.mark.parametrize("pattern", ["host_*", "_Z10host_valuei"])
def test_a_symbol_of_the_loading_program_can_be_allowed(project, pattern):
    simple(project, top=f'allow_undefined: ["{pattern}"]')
    project.write("src/k.cpp", CALLS_HOST)
    assert warnings(project) == []
    with pytest.raises(archmatrix.Error, match="undefined symbol") as raised:
        archmatrix.load(project.root / "artifacts").cdll  # noqa: B018
    assert not isinstance(raised.value, ImportError) and "Install" not in str(raised.value)


def test_pythons_api_and_weak_symbols_are_allowed(project):
    simple(project)
    source = 'extern "C" { int Py_IsInitialized(); int maybe() __attribute__((weak)); }\n'
    project.write(
        "src/k.cpp",
        f'{source}extern "C" int answer() {{ return maybe ? maybe() : Py_IsInitialized(); }}',
    )
    assert warnings(project) == []


def test_a_plug_in_only_warns(project):
    project.write("k.cpp", CALLS_HOST)
    cmake_lists(project, "add_library(plugin MODULE k.cpp)")
    (warning,) = warnings(project)
    assert "leaves host_value(int) undefined; it is a plug-in" in warning


def test_a_library_that_its_user_completes_only_warns(project):
    project.write("k.cpp", CALLS_HOST)
    project.write(
        "host.cpp",
        'extern "C" int answer();\n'
        "int host_value(int x) { return x; }\n"
        "int run() { return answer(); }",
    )
    cmake_lists(
        project,
        "add_library(core SHARED k.cpp)\n"
        "add_library(api SHARED host.cpp)\n"
        "target_link_libraries(api core)",
    )
    (warning,) = warnings(project)
    assert "it can only be opened through lib/libapi.so" in warning


@pytest.mark.parametrize(("link", "code"), [("outer", 0), ("", 1)])
def test_a_symbol_may_come_from_a_library_that_a_needed_one_needs(project, tmp_path, link, code):
    project.write("inner.cpp", "int host_value(int x) { return x; }")
    project.write("outer.cpp", "int host_value(int);\nint outer() { return host_value(1); }")
    shared = ["g++", "-shared", "-fPIC", f"-L{tmp_path}", "-o"]
    finished([*shared, tmp_path / "libinner.so", "inner.cpp"], cwd=project.root)
    finished([*shared, tmp_path / "libouter.so", "outer.cpp", "-linner"], cwd=project.root)
    project.write("k.cpp", CALLS_HOST)
    targets = (
        f"add_library(demo SHARED k.cpp)\ntarget_link_libraries(demo -Wl,--no-as-needed {link})"
    )
    cmake_lists(project, f"link_directories({tmp_path})\n{targets}")
    assert ("host_value" in project.archmatrix("build", CPU, expect=code).text) == bool(code)


def stack_flags(project):
    (line,) = [
        line
        for line in finished(["readelf", "-lW", library(project, CPU)]).stdout.splitlines()
        if "STACK" in line
    ]
    return line.split()[-2]


def test_assembly_that_says_nothing_of_its_stack_gets_no_executable_one(project):
    project.write(
        "k.S", ".text\n.globl answer\n.type answer, @function\nanswer:\n  movl $42, %eax\n  ret\n"
    )
    project.write("k.cpp", "int other() { return 0; }")
    cmake_lists(project, "add_library(demo SHARED k.S k.cpp)", languages="CXX ASM")
    assert (warnings(project), stack_flags(project), answer(project)) == ([], "RW", 42)


@pytest.mark.parametrize("flag", ["-fno-lto", "-flto"])
def test_code_that_needs_an_executable_stack_keeps_it_with_a_warning(project, flag):
    project.write(
        "k.c",
        """
        __attribute__((noipa)) static int call(int (*function)(void)) { return function(); }
        int plus_one(int x) { int nested(void) { return x + 1; } return call(nested); }
        """,
    )
    cmake_lists(project, "add_library(demo SHARED k.c)", languages="C")
    cpu_matrix(project, f"cmake: {{flags: [{flag}]}}")
    (warning,) = warnings(project)
    assert "asks for an executable stack" in warning and stack_flags(project) == "RWE"


@pytest.mark.parametrize(
    ("family", "reason"), [("GLIBC", "needs glibc 9.9"), ("GLIBCXX", "with GLIBCXX_9.9")]
)
def test_an_artifact_that_needs_a_newer_system_library_is_passed_over(project, family, reason):
    simple(project, targets=["x86-64", CPU])
    project.write(
        "src/k.cpp", '#include <iostream>\nextern "C" int answer() { return bool(std::cout << 1); }'
    )
    project.archmatrix("build", "all")
    manifest = project.manifest(CPU)
    listed = finished(["objdump", "-T", library(project, CPU)]).stdout
    assert f"({family}_{manifest['symbol_versions'][family]})" in listed
    assert archmatrix.load(project.root / "artifacts").target == CPU
    manifest["symbol_versions"][family] = "9.9"
    project.write(f"artifacts/{CPU}/manifest.json", json.dumps(manifest))
    assert archmatrix.load(project.root / "artifacts").target == "x86-64"
    assert reason in project.archmatrix("check", "--artifacts", "artifacts").text


def test_a_library_that_only_a_program_needs_does_not_stop_load(project, tmp_path):
    project.write("k.cpp", CPU_SOURCE)
    project.write("helper.cpp", "int helper() { return 0; }")
    finished(
        ["g++", "-shared", "-fPIC", "helper.cpp", "-o", tmp_path / "libhelper.so"], cwd=project.root
    )
    project.write("main.cpp", "int helper();\nint main() { return helper(); }")
    program = (
        f"link_directories({tmp_path})\n"
        "add_executable(check main.cpp)\n"
        "target_link_libraries(check helper)"
    )
    cmake_lists(project, f"add_library(demo SHARED k.cpp)\n{program}")
    project.archmatrix("build", CPU)
    assert "libhelper.so" in project.manifest(CPU)["needs"]
    assert archmatrix.load(project.root / "artifacts").cdll.answer() == 42


KEEPS_SUBNORMALS = (
    "import archmatrix; archmatrix.load('artifacts').cdll; print(float('1e-310') * 2 > 0)"
)


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast"])
def test_fast_math_in_the_matrix_reaches_the_compile_and_not_the_link(project, flag):
    simple(project, top=f"cmake: {{flags: [{flag}, -fopenmp]}}")
    project.write(
        "src/k.cpp",
        '#include <omp.h>\nextern "C" int answer() { return __FAST_MATH__ + omp_in_parallel(); }',
    )
    assert warnings(project) == []
    assert project.python("-c", KEEPS_SUBNORMALS).stdout == "True\n"


@pytest.mark.parametrize("target", [CPU, "aarch64"])
def test_a_project_that_links_fast_math_in_itself_is_warned(project, target):
    project.write("k.cpp", CPU_SOURCE)
    # GCC 13 stopped adding this file to libraries for -ffast-math, so it is named outright.
    cmake_lists(
        project, "add_library(demo SHARED k.cpp)\ntarget_link_libraries(demo -l:crtfastmath.o)"
    )
    assert "flush subnormals" in project.archmatrix("build", target).text


def test_compilers_and_linkers_warnings_are_shown_once_each_and_outlast_an_incremental_build(
    project,
):
    simple(project, targets=["x86-64", CPU], top="cmake: {flags: [-Wall]}")
    project.edit("matrix.yaml", "[k.cpp]", "[k.cpp, other.cpp]")
    project.write(
        "src/shared.h", "".join(f"inline void f{i}() {{ int unused{i}; }}\n" for i in range(4))
    )
    project.write(
        "src/k.cpp",
        '#include "shared.h"\n#include <cstdio>\nchar* name() { return tmpnam(nullptr); }\n',
    )
    project.write("src/other.cpp", '#include "shared.h"\n')
    said = project.archmatrix("build", "all").stdout
    assert "5 warnings from the compilers and the linker" in said and "The other 2 are" in said
    assert said.count("src/shared.h:1:") == 1 and "{ int unused0; }" in said
    before = project.manifest(CPU)["compiler_warnings"]
    assert "tmpnam" in before[-1]
    project.write("src/other.cpp", "")
    project.archmatrix("build", CPU)
    assert project.manifest(CPU)["compiler_warnings"] == before


def test_warnings_reach_every_form_of_the_report(project):
    project.write("k.cpp", f'#warning "look here"\n{CALLS_HOST}')
    cmake_lists(project, "add_library(plugin MODULE k.cpp)")
    project.archmatrix("build", CPU)
    texts = [project.archmatrix("report").text]
    texts += [
        path.read_text()
        for path in (project.root / "build/report").iterdir()
        if path.suffix != ".xml"
    ]
    assert len(texts) == 4 and all(
        "it is a plug-in" in text and "look here" in text for text in texts
    )
