"""A wheel's Python tag, and the manifest's `python_abi`, come from the binaries."""

import sys
import sysconfig
import zipfile

import pytest

from archmatrix.audit import elf
from packing import package, wheel_of
from python_modules import BINDING, OTHER_PYTHON

HERE = f"cp3{sys.version_info.minor}"
SOURCE = (
    BINDING % {"name": "_core", "kernel": "answer"} + 'extern "C" int answer() { return 42; }\n'
)
LIMITED = "target_compile_definitions(_core PRIVATE Py_LIMITED_API=0x03080000)"


def with_cmake(project, lines, *, python=sys.executable, source="", top=""):
    project.write("core.cpp", SOURCE + source)
    project.write(
        "CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.24)
        project(demo CXX)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        {lines}
        """,
    )
    variables = f"cmake: {{variables: {{Python_EXECUTABLE: '{python}'}}}}" if python else ""
    project.matrix(f"backends: {{cpu: {{targets: [x86-64]}}}}\n{variables}\n{top}")


def calling(function):
    return f'extern "C" void {function}();\nextern "C" void use() {{ {function}(); }}\n'


@pytest.mark.parametrize("suffix", ["WITH_SOABI", ""])
def test_a_module_for_another_python_is_tagged_for_that_one(project, suffix):
    lines = f"Python_add_library(_core MODULE {suffix} core.cpp)"
    with_cmake(project, lines, python=OTHER_PYTHON, top=package(project))
    project.archmatrix("wheel")
    assert project.manifest("x86-64")["python_abi"] == "cp313"
    assert "-cp313-cp313-" in wheel_of(project).name


def test_a_module_of_the_matrix_is_for_this_python_whichever_is_on_path(project):
    lines = "Python_add_library(_core MODULE WITH_SOABI core.cpp)"
    with_cmake(project, lines, python=None, top="modules: {_core: {}}")
    project.archmatrix("build", PATH=f"{OTHER_PYTHON.parent}:/usr/bin:/bin", VIRTUAL_ENV=None)
    assert project.manifest("x86-64")["python_abi"] == HERE


def test_a_name_that_the_headers_contradict_fails(project):
    lines = """
        Python_add_library(_core MODULE core.cpp)
        set_target_properties(_core PROPERTIES SUFFIX .cpython-39-x86_64-linux-gnu.so)
    """
    with_cmake(project, lines)
    said = project.archmatrix("build", expect=1).text
    assert f"is for {HERE}, as it was compiled with the headers in" in said
    assert "for cp39, as its name says so" in said


def test_abi3_is_checked_against_the_stable_list(project):
    lines = f"""
        Python_add_library(_core MODULE core.cpp)
        {LIMITED}
        add_executable(tool tool.cpp)
    """
    project.write("tool.cpp", "int main() {}")
    with_cmake(project, lines)
    project.archmatrix("build")
    assert project.manifest("x86-64")["python_abi"] == "cp38-abi3"

    with_cmake(project, lines, source=calling("PyModule_AddObjectRef"))
    project.archmatrix("build")
    manifest = project.manifest("x86-64")
    assert manifest["python_abi"] == "cp310-abi3"
    assert manifest["warnings"] == [
        "lib/_core.so needs Python 3.10, not 3.8, for PyModule_AddObjectRef"
    ]

    with_cmake(project, lines, source=calling("PyRun_SimpleStringFlags"))
    said = project.archmatrix("build", expect=1).text
    assert "stable ABI, which lacks PyRun_SimpleStringFlags" in said


def test_the_name_abi3_is_not_believed_of_code_compiled_without_the_limit(project):
    lines = """
        Python_add_library(_core MODULE core.cpp)
        set_target_properties(_core PROPERTIES SUFFIX .abi3.so)
    """
    with_cmake(project, lines)
    project.archmatrix("build")
    manifest = project.manifest("x86-64")
    assert manifest["python_abi"] == HERE
    assert "core.cpp was compiled without -DPy_LIMITED_API" in manifest["warnings"][0]


def test_a_function_that_only_sounds_like_pythons_ties_nothing(project):
    project.write("a.cpp", 'extern "C" void PyRamid() {}')
    project.write("b.cpp", calling("PyRamid"))
    lines = "add_library(a SHARED a.cpp)\nadd_library(b SHARED b.cpp)\ntarget_link_libraries(b a)"
    with_cmake(project, lines)
    project.archmatrix("build")
    assert "python_abi" not in project.manifest("x86-64")


def test_a_wheel_does_not_ask_for_libpython(project, tmp_path):
    libpython = tmp_path / f"libpython{sysconfig.get_python_version()}.so.1.0"
    project.write("python.c", "void PyLong_FromLong() {}")
    project.run("gcc", "-shared", "python.c", "-o", libpython, f"-Wl,-soname,{libpython.name}")
    lines = f"""
        Python_add_library(_core MODULE core.cpp)
        target_link_libraries(_core PRIVATE {libpython})
        {LIMITED}
    """
    top = f"{package(project)}\nmodules: {{demo._core: {{}}}}"
    with_cmake(project, lines, top=top)
    project.archmatrix("wheel")
    assert libpython.name in project.manifest("x86-64")["needs"]
    zipfile.ZipFile(wheel_of(project, "*-abi3-*")).extractall(tmp_path / "site")
    assert libpython.name not in elf.needs_of(tmp_path / "site/demo/_core.abi3.so")
    script = "import demo._core; print(demo._core.call(), demo.answer())"
    assert project.run(OTHER_PYTHON, "-c", script, PYTHONPATH=tmp_path / "site").stdout == "42 42\n"

    project.write(
        "tool.cpp", 'extern "C" void PyLong_FromLong(); int main() { PyLong_FromLong(); }'
    )
    lines += f"""
        add_executable(tool tool.cpp)
        target_link_libraries(tool {libpython})
        install(TARGETS tool _core DESTINATION lib)
    """
    with_cmake(project, lines, top=top)
    assert f"tool needs {libpython.name}" in project.archmatrix("wheel", expect=1).text


def test_a_module_with_an_interpreter_in_it_fails(project):
    project.write("python.cpp", 'extern "C" void PyLong_FromLong() {}')
    lines = """
        add_library(python3.99 STATIC python.cpp)
        Python_add_library(_core MODULE core.cpp)
        target_link_libraries(_core PRIVATE python3.99)
    """
    with_cmake(project, lines)
    assert (
        "a second interpreter, from libpython3.99.a" in project.archmatrix("build", expect=1).text
    )
