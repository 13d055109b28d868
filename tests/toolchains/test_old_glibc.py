"""`floors.glibc`, run on a real glibc 2.28 with the C++ library of GCC 7.

Both are unpacked from conda-forge's packages.
"""

import pytest

from archmatrix.toolchain import store
from archmatrix.toolchain.parts import Part
from building import library, simple
from packing import package, wheel_of

# Each line needs a symbol that is newer than manylinux_2_28 allows.
MODERN = """
    #include <condition_variable>
    #include <filesystem>
    #include <iostream>
    #include <sstream>
    #include <thread>
    #include <vector>
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #endif
    #if defined(__HIP__) || defined(__CUDACC__)
    __global__ void nothing() {}
    #endif
    extern "C" int answer() {
      std::ostringstream text;
      std::exception_ptr caught;
      std::thread([&] {
        try { std::vector<int>().at(1); } catch (...) { caught = std::current_exception(); }
      }).join();
      try { std::rethrow_exception(caught); } catch (const std::out_of_range&) { text << 4; }
      text << std::filesystem::path("a/2").filename().string();
      std::cout << "said " << text.str() << std::endl;
      return std::stoi(text.str());
    }
"""
FLOOR = "floors: {glibc: '2.28'}"


@pytest.fixture(scope="module")
def old_system():
    """The command that starts a program under the old libraries, and nothing of this machine's."""
    glibc = (
        store.fetch(Part("glibc 2.28", conda=("sysroot_linux-64==2.28",)))
        / "x86_64-conda-linux-gnu/sysroot/lib64"
    )
    runtime = store.fetch(Part("GCC 7 runtime", conda=("libstdcxx-ng==7.3.0", "libgcc-ng==7.3.0")))
    return [
        glibc / "ld-linux-x86-64.so.2",
        "--inhibit-cache",
        "--library-path",
        f"{glibc}:{runtime}/lib",
    ]


@pytest.mark.parametrize("gcc", ["12", "14"])
def test_a_cpu_build_runs_on_the_old_glibc(project, old_system, gcc):
    programs = "programs: {main: {sources: [main.cpp]}}"
    simple(project, top=f"{FLOOR}\n{programs}", settings=f"floors: {{toolkit: '=={gcc}'}}")
    project.write("src/k.cpp", MODERN)
    project.write("src/main.cpp", 'extern "C" int answer();\nint main() { return answer() != 42; }')
    project.archmatrix("build", "x86-64-v2")
    assert project.run(*old_system, "artifacts/x86-64-v2/bin/main").stdout == "said 42\n"
    script = "import archmatrix; archmatrix.load('artifacts').cdll.answer()"
    assert project.python("-c", script).stdout == "said 42\n"

    project.edit("matrix.yaml", FLOOR, "")
    project.edit("matrix.yaml", f"=={gcc}", "11")
    project.archmatrix("build", "x86-64-v2")
    assert "not found" in project.run(*old_system, "artifacts/x86-64-v2/bin/main", expect=1).stderr


def test_auditwheel_gives_a_wheel_for_every_vendor_the_same_tag(project):
    for name in ("k.cpp", "k.cu"):
        project.write(name, MODERN)
    project.matrix(
        f"{FLOOR}\n{package(project)}\n"
        "backends: {cuda: {targets: [sm_90]}, rocm: {targets: [gfx942]},\n"
        "  cpu: {targets: [x86-64], cmake: {flags: [-fopenmp]}}}\n"
        "kernels: {k: {sources: {cuda: [k.cu], rocm: [k.cu], cpu: [k.cpp, omp.cpp]}}}"
    )
    project.write("omp.cpp", "#include <omp.h>\nint threads() { return omp_get_max_threads(); }")
    assert "libamdhip64.so.6" in project.archmatrix("wheel").stdout
    tag = wheel_of(project).stem.rpartition("-")[2]
    assert int(tag.split("_")[2]) <= 28
    repair = [
        "repair",
        "--plat",
        tag,
        "--only-plat",
        "--exclude",
        "libamdhip64.so.6",
        "--wheel-dir",
        "repaired",
    ]
    project.python("-m", "auditwheel", *repair, wheel_of(project))
    assert [path.name for path in (project.root / "repaired").iterdir()] == [wheel_of(project).name]
    project.archmatrix("lock")
    assert "sysroot_linux-64-2.28" in (project.root / "matrix.lock").read_text()


def test_a_binary_that_needs_a_newer_glibc_fails_the_audit(project):
    simple(project, top=FLOOR)
    project.write("src/k.cpp", MODERN)
    said = project.archmatrix("build", "x86-64-v2", expect=1, ARCHMATRIX_TOOLCHAIN="system").text
    assert "lib/libdemo.so needs" in said and "which floors.glibc 2.28 does not allow" in said
    assert not library(project, "x86-64-v2").exists()
