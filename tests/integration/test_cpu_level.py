"""Host code must need no more of the CPU than its target says."""

import pytest

from adopting import CPU, cmake_lists, cpu_matrix
from building import simple
from support import CPU_SOURCE, finished

WIDE = (
    'extern "C" void axpy(float* __restrict y, const float* x) '
    "{ for (int i = 0; i < 64; i++) y[i] += 3 * x[i]; }\n"
)
ONE_WIDE_FILE = """
    add_library(demo SHARED answer.cpp wide.cpp)
    set_source_files_properties(wide.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
"""


@pytest.fixture
def project(project):
    project.write("answer.cpp", CPU_SOURCE)
    project.write("wide.cpp", WIDE)
    cpu_matrix(project)
    return project


def warnings(project):
    said = project.archmatrix("build", CPU).text
    found = project.manifest(CPU)["warnings"]
    assert all(text in said for text in found)
    return found


@pytest.mark.parametrize(
    "target", ["add_library(demo SHARED", "add_library(demo STATIC", "add_executable(demo"]
)
def test_a_binary_that_is_all_above_the_level_fails_with_the_flag_and_its_line(project, target):
    project.write("main.cpp", "int main() {}")
    cmake_lists(project, f"add_compile_options(-mavx2)\n{target} main.cpp wide.cpp)")
    assert "found -mavx2 from CMakeLists.txt:3" in project.archmatrix("build", CPU, expect=1).text


def test_a_flag_from_the_environment_is_traced_to_it(project):
    simple(project)
    said = project.archmatrix("build", CPU, expect=1, CXXFLAGS="-mfma").text
    assert "found -mfma from $CXXFLAGS" in said


def test_a_flag_from_the_matrix_is_traced_to_it(project):
    simple(project, kernel="flags: [-mbmi2]")
    assert "found -mbmi2 from matrix.yaml:" in project.archmatrix("build", CPU, expect=1).text


def test_a_wrapper_that_adds_a_flag_is_found_out(project):
    compiler = project.program("my-g++", 'exec g++ "$@" -mavx')
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}")
    assert f"found the defaults of {compiler}" in project.archmatrix("build", CPU, expect=1).text


def test_arm_extensions_are_judged_too(project):
    simple(project, targets=["aarch64"], kernel="flags: [-march=armv8.2-a+dotprod]")
    assert "DOTPROD" in project.archmatrix("build", "aarch64", expect=1).text


@pytest.mark.parametrize("flags", ["-msse4.2", "-mavx2 -mno-avx", "-maes -mtune=skylake"])
def test_flags_that_stay_within_the_level_pass(project, flags):
    cmake_lists(project, f"add_compile_options({flags})\nadd_library(demo SHARED wide.cpp)")
    assert warnings(project) == []


@pytest.mark.parametrize(
    "targets",
    [
        ONE_WIDE_FILE,
        "add_library(plugin MODULE wide.cpp)\ntarget_compile_options(plugin PRIVATE -mavx2)",
        "add_library(part STATIC wide.cpp)\ntarget_compile_options(part PRIVATE -mavx2)\n"
        "add_library(demo SHARED answer.cpp)\ntarget_link_libraries(demo part)",
    ],
    ids=["file", "module", "static part"],
)
def test_a_part_above_the_level_warns_until_dispatch_names_it(project, targets):
    cmake_lists(project, targets)
    (warning,) = warnings(project)
    assert warning.startswith(
        f"wide.cpp: may use AVX, AVX2, above {CPU} (-mavx2 from CMakeLists.txt:"
    )
    cpu_matrix(project, 'dispatch: ["wi*.cpp"]')
    assert warnings(project) == []


@pytest.mark.parametrize("build_type", ["Release", "Debug"])
def test_a_static_initialiser_above_the_level_fails_even_under_dispatch(project, build_type):
    project.write("wide.cpp", "volatile float seed = 2;\nfloat scale = seed * 3;\n")
    cmake_lists(project, ONE_WIDE_FILE)
    cpu_matrix(project, f"dispatch: [wide.cpp]\ncmake: {{build_type: {build_type}}}")
    said = project.archmatrix("build", CPU, expect=1).text
    assert f"the initialiser _GLOBAL__sub_I_wide.cpp uses AVX, above {CPU}" in said


@pytest.mark.parametrize(
    ("condition", "code"), [("true", 1), ('__builtin_cpu_supports("avx2")', 0)]
)
def test_an_initialiser_may_call_wide_code_only_after_a_test(project, condition, code):
    project.write(
        "answer.cpp",
        f"""
        extern "C" void axpy(float*, const float*);
        float x[64], y[64];
        __attribute__((constructor)) static void start() {{
          __builtin_cpu_init();
          if ({condition}) axpy(y, x);
        }}
        """,
    )
    cmake_lists(project, f"{ONE_WIDE_FILE}\ntarget_link_options(demo PRIVATE -s)")
    cpu_matrix(project, "dispatch: [wide.cpp]")
    assert ("the initialiser" in project.archmatrix("build", CPU, expect=code).text) == bool(code)


def test_a_prebuilt_library_is_noticed_by_its_instructions(project):
    finished(["g++", "-c", "-fPIC", "-O3", "-mavx2", "-mfma", "wide.cpp"], cwd=project.root)
    finished(["ar", "rc", "libwide.a", "wide.o"], cwd=project.root)
    project.write(
        "answer.cpp",
        'extern "C" void axpy(float*, const float*);\nvoid run(float* y) { axpy(y, y + 64); }',
    )
    cmake_lists(
        project,
        "link_directories(${CMAKE_SOURCE_DIR})\n"
        "add_library(demo SHARED answer.cpp)\n"
        "target_link_libraries(demo wide)",
    )
    (warning,) = warnings(project)
    assert warning.startswith("lib/libdemo.so holds AVX")
    assert f"FMA instructions, above {CPU}, from libwide.a" in warning
    cpu_matrix(project, "dispatch: [libwide.a]")
    assert warnings(project) == []


def test_instructions_that_only_intrinsics_give_are_warned_of(project):
    project.write(
        "answer.cpp",
        """
        #include <wmmintrin.h>
        volatile __m128i key;
        __m128i first = _mm_aesenc_si128(key, key);
        void release() { asm("tilerelease"); }
        __attribute__((constructor)) static void careful() {
          if (__builtin_cpu_supports("pclmul")) asm volatile("pclmulqdq $0, %%xmm0, %%xmm0" :::);
        }
        """,
    )
    cmake_lists(project, "add_compile_options(-maes)\nadd_library(demo SHARED answer.cpp)")
    at_start, anywhere = warnings(project)
    assert f"_GLOBAL__sub_I_answer.cpp uses AES, above {CPU}" in at_start
    assert f"holds AES, AMX_TILE, PCLMULQDQ instructions, above {CPU}, from answer.cpp" in anywhere


def test_a_prebuilt_arm_library_is_read_as_an_x86_one_is(project):
    project.write("count.c", "int count(int* n) { return __atomic_add_fetch(n, 1, 5); }")
    compiler = ["aarch64-linux-gnu-gcc", "-c", "-O2", "-fPIC", "-march=armv8.1-a", "count.c"]
    finished(compiler, cwd=project.root)
    finished(["ar", "rc", "libcount.a", "count.o"], cwd=project.root)
    simple(project, targets=["aarch64"], kernel=f"link: [{project.root}/libcount.a]")
    source = """
        extern "C" int count(int*);
        int n;
        int own = __atomic_add_fetch(&n, 1, 5);  // a helper of the compiler's tests the CPU
        """
    project.write("src/k.cpp", f"{source}int later() {{ return count(&n); }}")
    project.archmatrix("build", "aarch64")
    (warning,) = project.manifest("aarch64")["warnings"]
    assert "holds ATOMICS instructions, above aarch64, from libcount.a." in warning

    project.write("src/k.cpp", f"{source}int at_once = count(&n);")
    said = project.archmatrix("build", "aarch64", expect=1).text
    assert "the initialiser _GLOBAL__sub_I_k.cpp uses ATOMICS, above aarch64" in said


def test_an_arm_library_for_small_pages_is_warned_of(project):
    simple(project, targets=["aarch64"], top='cmake: {link_flags: ["-Wl,-z,max-page-size=4096"]}')
    said = project.archmatrix("build", "aarch64").text
    assert "lib/libdemo.so cannot be loaded where pages have 64 kB" in said
