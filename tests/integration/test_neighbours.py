"""What we build works in a process that has other packages, and leaves them working."""

import shutil
import zipfile

import pytest

from archmatrix.audit import elf, symbol_table
from building import library, simple
from packing import package, wheel_of
from support import Project

COUNTER = """
    inline int& counter() { static int n = START; return n; }
    template <class T> struct Once { static inline T n = START; };
    extern "C" int answer() { return ++counter() + 1000 * ++Once<int>::n; }
"""
CMAKE = "cmake_minimum_required(VERSION 3.24)\nproject(demo CXX)\nset(CMAKE_CXX_STANDARD 17)\n"
CPU = "backends: {cpu: {targets: [x86-64]}}\n"
THREADS = """
    #include <omp.h>
    extern "C" int answer() {
      int threads = 0;
    #pragma omp parallel
    #pragma omp single
      threads = omp_get_num_threads();
      return threads;
    }
"""


def with_cmake(project, lines, top=""):
    project.write("CMakeLists.txt", CMAKE + lines)
    project.matrix(CPU + top)


def unique_symbols(path):
    with elf.opened(path) as binary:
        table = symbol_table.read(binary, ".dynsym")
    return {symbol.name for symbol in table if symbol.binding == symbol_table.UNIQUE}


@pytest.mark.parametrize(
    ("lines", "opened", "answers"),
    [
        ("add_library(a SHARED k.cpp)", "a", "11011 21021"),
        (
            "add_library(a SHARED k.cpp)\nadd_library(b MODULE k.cpp)",
            "ab",
            "11011 12012 21021 22022",
        ),
    ],
)
def test_statics_are_shared_within_a_package_and_not_between_two(tmp_path, lines, opened, answers):
    for start in (10, 20):
        project = Project(tmp_path / f"p{start}")
        project.write("k.cpp", COUNTER.replace("START", str(start)))
        with_cmake(project, lines)
        project.archmatrix("build")
    script = f"""if True:
        import ctypes
        for start in (10, 20):
            for name in "{opened}":
                print(ctypes.CDLL(f"../p{{start}}/artifacts/x86-64/lib/lib{{name}}.so").answer())
    """
    assert project.python("-c", script).stdout.split() == answers.split()


def test_a_static_stays_shared_with_the_outside_library_that_has_it(project, tmp_path):
    project.write("k.cpp", COUNTER.replace("START", "10"))
    framework = tmp_path / "libframework.so"
    project.run("g++", "-std=c++17", "-shared", "-fPIC", "k.cpp", "-o", framework)
    lines = f"add_library(a SHARED k.cpp)\ntarget_link_libraries(a -Wl,--no-as-needed {framework})"
    with_cmake(project, lines)
    project.archmatrix("build")
    script = f"""if True:
        import ctypes
        for path in ("{framework}", "artifacts/x86-64/lib/liba.so"):
            print(ctypes.CDLL(path).answer())
    """
    said = project.python("-c", script, LD_LIBRARY_PATH=tmp_path).stdout
    assert said.split() == ["11011", "12012"]


def test_a_library_for_other_builds_keeps_its_statics_names(project):
    project.write("k.cpp", COUNTER.replace("START", "10"))
    project.write("k.h", "")
    lines = """
        add_library(a SHARED k.cpp)
        add_library(b SHARED k.cpp)
        install(TARGETS a b)
        install(FILES k.h DESTINATION include)
    """
    with_cmake(project, lines)
    project.archmatrix("build")
    assert "_ZZ7countervE1n" in unique_symbols(project.root / "artifacts/x86-64/lib/liba.so")


def test_a_static_cxx_library_is_not_exported(project):
    build = simple(project, top="cmake: {link_flags: [-static-libstdc++]}")
    source = """
        #include <sstream>
        extern "C" int answer() { std::ostringstream s; s << 123456; return s.str().size(); }
    """
    project.write("src/k.cpp", source)
    project.archmatrix("build")
    assert not project.manifest(build)["warnings"]
    exported = project.run("nm", "-DC", "--defined-only", library(project, build)).stdout
    assert "answer" in exported and "std::locale" not in exported
    project.run("g++", "-shared", "-fPIC", "src/k.cpp", "-o", "other.so")
    for order in ("ours, other", "other, ours"):
        script = f"""if True:
            import ctypes
            ours, other = "{library(project, build)}", "./other.so"
            print([ctypes.CDLL(path).answer() for path in ({order})])
        """
        assert project.python("-c", script).stdout == "[6, 6]\n"

    archive = project.run("g++", "-print-file-name=libstdc++.a").stdout.strip()
    shutil.copy(archive, project.root / "src/libvendor.a")
    simple(project, kernel="link: [./libvendor.a]")
    project.write("src/k.cpp", source)
    project.archmatrix("build")
    assert "exports a copy of the C++ library" in project.manifest(build)["warnings"][0]


def test_a_wheel_shares_the_processs_openmp_and_works_where_there_is_none(project, tmp_path):
    simple(project, top=f"{package(project)}\ncmake: {{flags: [-fopenmp]}}")
    project.write("src/k.cpp", THREADS)
    project.archmatrix("wheel")
    site = tmp_path / "site"
    zipfile.ZipFile(wheel_of(project)).extractall(site)

    def threads_and_runtime(before):
        script = f"""if True:
            import ctypes, demo
            {before}
            threads = demo.answer()
            ctypes.CDLL("libgomp.so.1").omp_set_num_threads(5)
            maps = open("/proc/self/maps")
            print(threads, demo.answer(), *{{row.split()[-1] for row in maps if "gomp" in row}})
        """
        said = project.python("-c", script, PYTHONPATH=site, OMP_NUM_THREADS=3).stdout
        *threads, runtime = said.split()
        assert threads == ["3", "5"]
        return runtime

    assert threads_and_runtime('ctypes.CDLL("libgomp.so.1")').startswith("/usr/lib")
    assert threads_and_runtime("").startswith("/usr/lib")
    lacking = "import demo._kernels.runtime.libraries as found; found.on_system = lambda name: []"
    assert threads_and_runtime(lacking).startswith(str(site))


def test_a_second_openmp_runtime_is_a_warning(project):
    project.write("k.cpp", THREADS)
    project.write("other.cpp", 'extern "C" int omp_get_num_threads() { return 1; }')
    lines = """
        add_library(omp SHARED other.cpp)
        add_library(iomp5 STATIC other.cpp)
        foreach(runtime gomp omp iomp5)
          add_library(with_${runtime} SHARED k.cpp)
          target_link_libraries(with_${runtime} ${runtime})
        endforeach()
    """
    with_cmake(project, lines)
    project.archmatrix("build")
    several, static = project.manifest("x86-64")["warnings"]
    assert "libgomp.so.1 and libomp.so" in several
    assert static.startswith("lib/libwith_iomp5.so holds an OpenMP runtime of its own")


def test_a_library_without_a_soname_is_carried_and_not_asked_for_by_its_path(project, tmp_path):
    project.write("old.cpp", "int old() { return 42; }")
    project.write("k.cpp", 'int old(); extern "C" int answer() { return old(); }')
    prebuilt = tmp_path / "libold.so"
    project.run("g++", "-shared", "-fPIC", "old.cpp", "-o", prebuilt)
    lines = f"""
        add_library(old SHARED IMPORTED)
        set_target_properties(old PROPERTIES IMPORTED_LOCATION {prebuilt})
        add_library(a SHARED k.cpp)
        target_link_libraries(a old)
    """
    with_cmake(project, lines)
    project.archmatrix("build")
    prebuilt.unlink()
    script = "import ctypes; print(ctypes.CDLL('artifacts/x86-64/lib/liba.so').answer())"
    assert project.python("-c", script).stdout == "42\n"


def with_tiles(project, size, *, model="initial-exec", alignment=16, target="x86-64-v2"):
    simple(project, targets=[target], kernel=f"flags: [-ftls-model={model}]")
    project.write(
        "src/k.cpp",
        f"""
        alignas({alignment}) static thread_local char tile[{size}];
        extern "C" char* answer() {{ return tile; }}
        """,
    )


@pytest.mark.parametrize(
    ("tiles", "verdict"),
    [
        ({"size": 256}, "opens"),
        ({"size": 1 << 20, "model": "global-dynamic"}, "opens"),
        ({"size": 1024}, "warns"),
        ({"size": 2048}, "fails"),
        ({"size": 128, "alignment": 128}, "fails"),
    ],
)
def test_the_verdict_on_thread_local_storage_is_the_loaders(project, tiles, verdict):
    with_tiles(project, **tiles)
    built = project.archmatrix("build", "x86-64-v2", expect=int(verdict == "fails"))
    assert ("static thread-local storage" in built.text) == (verdict != "opens")
    script = "import ctypes; ctypes.CDLL('build/x86-64-v2/lib/libdemo.so')"
    opened = project.python("-c", script, expect=None)
    assert ("static TLS block" in opened.text) == (verdict == "fails")


def test_thread_local_storage_is_judged_on_arm_too(project):
    with_tiles(project, 4096, target="aarch64")
    assert "needs 4096 bytes" in project.archmatrix("build", "aarch64", expect=1).text


def test_another_library_can_make_thread_local_storage_static(project):
    project.write("data.cpp", "__thread char tile[4096];")
    project.write("user.cpp", "extern __thread char tile[4096]; char* get() { return tile; }")
    project.write("main.cpp", "char* get(); int main() { return *get(); }")
    lines = """
        add_library(data SHARED data.cpp)
        add_library(user SHARED user.cpp)
        target_compile_options(user PRIVATE -ftls-model=initial-exec)
        target_link_libraries(user data)
    """
    with_cmake(project, lines)
    said = project.archmatrix("build", expect=1).text
    assert "libuser.so needs 4096 bytes of static thread-local storage, in lib/libdata.so" in said

    with_cmake(project, lines + "add_executable(main main.cpp)\ntarget_link_libraries(main user)")
    # Only a warning, as a program makes room at its start.
    assert "needs 4096 bytes" in project.archmatrix("build").text
