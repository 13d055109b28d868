"""Sanitizers catch planted faults, coverage counts lines, and each profile has its own folders."""

import pytest

from adopting import CPU, cmake_lists, compile_lines, cpu_matrix, documented

OVERFLOW = """
    extern "C" int sum(int count) {
      int* values = new int[4]();
      int total = 0;
      for (int i = 0; i < count; ++i) total += static_cast<volatile int*>(values)[i];
      delete[] values;
      return total;
    }
    extern "C" int caught() {
      try { throw 7; } catch (int thrown) { return thrown; }
    }
"""
RACE = """
    #include <pthread.h>
    static volatile int shared, finished;
    static void* bump(void*) {
      shared = shared + 1;
      __atomic_store_n(&finished, 1, __ATOMIC_RELAXED);
      return nullptr;
    }
    extern "C" int race(int planted) {
      pthread_t thread;
      pthread_create(&thread, nullptr, bump, nullptr);
      // Waits without ordering the two writes.
      while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) {}
      if (planted) shared = shared + 1;
      return pthread_join(thread, nullptr);
    }
"""


def through_python(project, source, **assertions):
    project.write("kernel.cpp", source)
    tests = (
        f"def test_{name}(artifact): assert artifact.cdll.{call}\n"
        for name, call in assertions.items()
    )
    project.write("test_it.py", "".join(tests))
    # An instrumented Python is slow to import all the plugins.
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.env["PYTEST_PLUGINS"] = "archmatrix.pytest_plugin"
    cpu_matrix(
        project,
        """
        kernels: {kernel: {sources: [kernel.cpp]}}
        test: {pytest: [test_it.py]}
        profiles: {asan: {}, tsan: {}, coverage: {}}
        """,
    )


def test_asan_catches_an_overflow_through_python(project):
    through_python(
        project, OVERFLOW, sound="sum(4) == 0", throws="caught() == 7", planted="sum(5) is not None"
    )
    assert "2 passed" in project.nox("-s", f"test-{CPU}-asan", "--", "-k", "not planted").text
    text = project.nox("-s", f"test-{CPU}-asan", expect=1).text
    assert "heap-buffer-overflow" in text
    assert "kernel.cpp:5" in text


def test_asan_catches_an_overflow_in_a_ctest_test_that_otherwise_passes(project):
    project.write("main.cpp", OVERFLOW + "    int main() { sum(5); }")
    cmake_lists(
        project, "enable_testing()\nadd_executable(main main.cpp)\nadd_test(NAME main COMMAND main)"
    )
    cpu_matrix(project)
    project.archmatrix("test", CPU)
    assert "heap-buffer-overflow" in project.archmatrix("test", f"{CPU}-asan", expect=1).text
    assert [project.manifest(build)["profile"] for build in (CPU, f"{CPU}-asan")] == [None, "asan"]
    assert "up to date" in project.archmatrix("build", CPU).text


def test_tsan_catches_a_race_through_python(project):
    through_python(project, RACE, sound="race(0) == 0", planted="race(1) == 0")
    assert "1 passed" in project.nox("-s", f"test-{CPU}-tsan", "--", "-k", "sound").text
    said = project.nox("-s", f"test-{CPU}-tsan", "--", "-k", "planted", expect=1).text
    assert "ThreadSanitizer: data race" in said


def test_coverage_counts_the_lines_of_this_run_only(project):
    source = 'extern "C" int pick(int which) {\n  if (which)\n    return 1;\n  return 2;\n}\n'
    through_python(project, source, first="pick(1) == 1", second="pick(0) == 2")
    assert "4 of 4" in project.nox("-s", f"test-{CPU}-coverage").text
    assert "75%" in project.nox("-s", f"test-{CPU}-coverage", "--", "-k", "first").text
    lcov = (project.root / f"build/{CPU}-coverage/coverage.lcov").read_text().splitlines()
    counts = ["DA:1,1", "DA:2,1", "DA:3,1", "DA:4,0", "LF:4", "LH:3"]
    assert lcov == [f"SF:{project.root}/kernel.cpp", *counts, "end_of_record"]


def test_the_documented_profile_adds_to_those_it_extends(project):
    project.write("matrix.yaml", documented("cmake-projects.md")[2])
    project.write("kernel.cpp", OVERFLOW)
    cmake_lists(project, "add_library(demo SHARED kernel.cpp)")
    project.nox("-s", "build-x86-64-v3-checked", "--", "--configure-only")
    (line,) = compile_lines(project, "x86-64-v3-checked")
    assert {"-g", "-fsanitize=address", "-DEXTRA_CHECKS"} <= set(line)
    assert "-DNDEBUG" not in line


@pytest.mark.parametrize(
    ("matrix", "build"),
    [
        ("profiles: {both: {extends: [asan, tsan]}}", CPU),
        ("cmake: {host_flags: [-fsanitize=thread]}", f"{CPU}-asan"),
        ("", f"{CPU}-asan-tsan"),
    ],
)
def test_asan_with_tsan_is_refused(project, matrix, build):
    cpu_matrix(project, matrix)
    text = project.archmatrix("build", build, expect=2).text
    assert "asan" in text
    assert "tsan" in text
    assert not (project.root / "build").exists()
