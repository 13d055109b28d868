"""What a GPU build's summary says of its device code and its host code is so."""

import shutil
import sys

import pytest

import stand_in_gpus
from adopting import cmake_lists
from archmatrix.audit import amd
from building import TARGETS, simple
from support import CPU_SOURCE, GPU_SOURCE, finished


def cuda_project(project, architectures, target="sm_90", top=""):
    project.write("k.cu", GPU_SOURCE)
    project.matrix(f"{top}\nbackends: {{cuda: {{targets: [{target}]}}}}")
    own = (
        "add_library(demo SHARED k.cu)\n"
        f'set_property(TARGET demo PROPERTY CUDA_ARCHITECTURES "{architectures}")'
    )
    cmake_lists(project, own, languages="CXX CUDA")


@pytest.mark.parametrize(
    ("built", "target", "kind"), [("86", "sm_90", "PTX only"), ("80-real", "sm_86", "older code")]
)
def test_code_that_is_second_best_is_named_everywhere_and_fails_under_native(
    project, built, target, kind
):
    cuda_project(project, built, target)
    assert f"verified, {kind}" in project.archmatrix("build", target).stdout
    (entry,) = project.manifest(target)["inexact_code"]
    assert (entry["path"], entry["target"], entry["kind"]) == ("lib/libdemo.so", target, kind)
    project.archmatrix("report")
    assert f"verified, {kind}" in (project.root / "build/report/report.md").read_text()
    cuda_project(project, built, target, "audit: native")
    said = project.archmatrix("build", target, expect=1).text
    assert f"lib/libdemo.so: {kind} for {target}" in said


def test_native_allows_more_code_than_was_asked_for(project):
    cuda_project(project, "80;90a", top="audit: native")
    project.archmatrix("build", "sm_90")
    assert project.manifest("sm_90")["inexact_code"] == project.manifest("sm_90")["warnings"] == []
    assert project.manifest("sm_90")["code_forms"] == [
        ["compute_80", "compute_90a", "sm_80", "sm_90a"]
    ]


GUARDED = """
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #define __trap __builtin_trap
    #endif
    #include <cassert>
    #if __CUDA_ARCH__ >= 900 || defined(__gfx942__)
    #define ON_NEW_CHIPS(body, otherwise) body
    #else
    #define ON_NEW_CHIPS(body, otherwise) otherwise
    #endif
    __global__ void silent(float* x) { ON_NEW_CHIPS(*x = 1, ); }
    __global__ void loud(float* x) { ON_NEW_CHIPS(*x = 1, __trap()); }
    __global__ void careful(float* x) { if (!x) __trap(); *x = 1; }
    __global__ void EmptyKernel() {}
    struct DestroyTag {};
    template <class T, class Tag> __global__ void for_each(T* x) { x[threadIdx.x].~T(); }
    template __global__ void for_each<float, DestroyTag>(float*);
"""


@pytest.mark.parametrize(
    ("backend", "old"),
    [("cuda", "sm_80"), ("cuda", "compute_80"), ("rocm", "gfx90a"), ("rocm", "gfx1100")],
)
def test_a_kernel_whose_body_is_compiled_out_is_warned_of(project, backend, old):
    simple(project, backend, targets=[old, TARGETS[backend]])
    project.write("src/k.cu", GUARDED)
    project.archmatrix("build", "all")
    found = [text.partition(",")[0] for text in project.manifest(old)["warnings"]]
    assert found == [f"silent(float*): empty on {old}", f"loud(float*): only a trap on {old}"]
    assert project.manifest(TARGETS[backend])["warnings"] == []


def test_a_kernel_that_only_complains_counts_as_a_trap(project):
    simple(project, "cuda")
    project.write(
        "src/k.cu",
        """
        #undef NDEBUG
        #include <cassert>
        #include <cstdio>
        __global__ void asserts() { assert(false); }
        __global__ void prints() { printf("no code for %d", 90); __trap(); }
        __global__ void idles() {}  // no file asks for the chip, so no guard can have emptied it
        __global__ void greets() { printf("hello from %d", 90); }
        """,
    )
    project.archmatrix("build", "sm_90")
    (warning,) = project.manifest("sm_90")["warnings"]
    assert warning.partition(":")[0].split(", ") == ["prints()", "asserts()"]


def test_ptx_without_machine_code_is_assembled(project):
    project.write(
        "k.cu",
        """
        extern __device__ float elsewhere(float);
        __global__ void k(float* x) { *x = elsewhere(*x); asm volatile("membar.gl;"); }
        """,
    )
    project.matrix("backends: {cuda: {targets: [compute_80]}}")
    library = "add_library(demo STATIC k.cu)\ntarget_compile_options(demo PRIVATE -rdc=true)"
    cmake_lists(project, library, languages="CUDA")
    project.archmatrix("build", "compute_80")
    assert project.manifest("compute_80")["audit"] == "verified"

    project.edit("k.cu", "membar.gl", "barrier.cluster.arrive")
    said = project.archmatrix("build", "compute_80", expect=1).text
    assert "k.cu: its PTX does not assemble for sm_80" in said and "sm_90 or higher" in said


def test_what_a_launch_must_respect_is_shown_and_a_budget_can_ask_for_a_block(project):
    simple(project, "cuda", kernel="budget: {threads: 512, shared_bytes: 0}")
    project.write(
        "src/k.cu",
        """
        extern "C" __global__ void reverse(volatile float* x) {
          extern volatile __shared__ float spare[];
          float kept[100];
          #pragma unroll
          for (int i = 0; i < 100; i++) kept[i] = x[i];
          #pragma unroll
          for (int i = 0; i < 100; i++) spare[i] = kept[99 - i];
        }
        """,
    )
    said = project.archmatrix("build", "sm_90").text
    assert "registers limit a function's block to 512 threads in k" in said
    assert "dynamic shared memory, whose size is not checked, is used in k" in said
    assert "shared_bytes does not count its dynamic shared memory" in said
    project.archmatrix("report")
    assert "| 0 + dynamic | 512 |" in (project.root / "build/report/report.md").read_text()
    project.edit("matrix.yaml", "512", "1024")
    said = project.archmatrix("build", "sm_90", expect=1).text
    assert "limited to 512 threads a block by its registers, and must take 1024" in said


def test_a_large_stack_and_a_call_to_the_host_are_named(project):
    simple(project, "rocm")
    project.write(
        "src/k.cu",
        """
        #include <hip/hip_runtime.h>
        __global__ void deep(int* x) { volatile int all[5000]; all[x[0]] = 1; *x = all[x[1]]; }
        __global__ void talks(int x) { printf("%d", x); }
        """,
    )
    said = project.archmatrix("build", "gfx942").text
    assert "deep(int*) has a stack of 200" in said and "needs PCIe atomics to launch k" in said
    functions = project.manifest("gfx942")["functions"]
    assert [each["name"] for each in functions if each["calls_host"]] == ["_Z5talksi"]
    project.edit("matrix.yaml", "[k.cu]},", "[k.cu]}, budget: {stack_bytes: 32768}")
    project.archmatrix("build", "gfx942")
    assert project.manifest("gfx942")["warnings"] == []


def test_load_refuses_a_driver_that_cannot_unpack_the_code(project, tmp_path):
    simple(
        project,
        "cuda",
        settings='floors: {toolkit: "==12.9.*", driver: "525"}',
        kernel="flags: [-Xfatbin=-compress-all, --compress-mode=size]",
    )
    said = project.archmatrix("build", "sm_90").text
    assert "needs driver 550.54.14 or later" in said and "floors.driver allows 525" in said
    project.env |= {"LD_LIBRARY_PATH": stand_in_gpus.install(tmp_path), "GPU": 90}
    script = "import archmatrix; archmatrix.load('artifacts')"
    project.python("-c", script, CUDA=12040)
    assert "compressed with zstd" in project.python("-c", script, CUDA=12020, expect=1).text


def makes_code_objects(project, backend, archs):
    language, command = {
        "cuda": ("CUDA", "-cubin -arch=${arch}"),
        "rocm": ("HIP", "-x hip -c --cuda-device-only --offload-arch=${arch}"),
    }[backend]
    project.write("k.cu", GPU_SOURCE)
    project.write("main.cpp", "int main() {}")
    project.matrix(f"backends: {{{backend}: {{targets: [{TARGETS[backend]}]}}}}")
    cmake_lists(
        project,
        f"""
        add_executable(host main.cpp)
        foreach(arch {archs})
          add_custom_command(OUTPUT ${{arch}}.co DEPENDS k.cu
            COMMAND ${{CMAKE_{language}_COMPILER}} {command}
              ${{CMAKE_SOURCE_DIR}}/k.cu -o ${{arch}}.co)
          add_custom_target(for_${{arch}} ALL DEPENDS ${{arch}}.co)
        endforeach()
        """,
        languages=f"CXX {language}",
    )


@pytest.mark.parametrize(("backend", "other"), [("cuda", "sm_80"), ("rocm", "gfx90a")])
def test_code_objects_for_loading_at_run_time_are_shipped_and_audited(project, backend, other):
    target = TARGETS[backend]
    makes_code_objects(project, backend, f"{other} {target}")
    project.archmatrix("build", target)
    manifest = project.manifest(target)
    assert {entry["path"] for entry in manifest["files"] if entry["role"] == "device"} == {
        f"bin/{other}.co",
        f"bin/{target}.co",
    }
    assert (manifest["audit"], manifest["warnings"]) == ("verified", [])
    assert {function["target"] for function in manifest["functions"]} == {other, target}


@pytest.mark.parametrize(("backend", "other"), [("cuda", "sm_80"), ("rocm", "gfx90a")])
def test_code_objects_for_another_chip_alone_fail(project, backend, other):
    target = TARGETS[backend]
    makes_code_objects(project, backend, other)
    said = project.archmatrix("build", target, expect=1).text
    assert f"bin/{other}.co: asked for {target}, found {other}" in said


@pytest.mark.parametrize(
    ("version", "target"),
    [
        ("12.4", "sm_80"),
        ("12.9", "sm_90a"),
        ("12.9", "sm_100f"),
        ("13.0", "sm_90"),
        ("13.0", "sm_100a"),
    ],
)
def test_a_bare_cubin_names_its_target(project, version, target):
    simple(project, "cuda")
    root = (
        project.archmatrix("toolchain", "install", "cuda", version)
        .stdout.strip()
        .rpartition(" is in ")[2]
    )
    finished([f"{root}/bin/nvcc", "-cubin", f"-arch={target}", "src/k.cu"], cwd=project.root)
    found = project.json("inspect", "k.cubin")
    assert (found["targets"], found["unverified"], len(found["functions"])) == ([target], [], 1)


def test_a_driver_call_without_the_driver_library_names_the_line_that_mends_it(project):
    simple(project, "cuda")
    project.write(
        "src/k.cu", f'#include <cuda.h>\n{GPU_SOURCE}extern "C" int start() {{ return cuInit(0); }}'
    )
    said = project.archmatrix("build", "sm_90", expect=1).text
    assert "undefined symbol cuInit" in said and "`libraries: [driver]`" in said
    project.edit("matrix.yaml", "[sm_90],", "[sm_90], libraries: [driver]")
    project.archmatrix("build", "sm_90")
    assert project.manifest("sm_90")["warnings"] == []


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_the_level_of_a_gpu_builds_host_code_is_recorded_and_load_respects_it(project, backend):
    target = simple(project, backend, top="cmake: {host_flags: [-mavx2, -ffast-math]}")
    assert "its host code needs x86-64-v3" in project.archmatrix("build", target).text
    manifest = project.manifest(target)
    assert (manifest["host_level"], manifest["warnings"]) == ("x86-64-v3", [])
    script = f"import archmatrix; archmatrix.load('artifacts', '{target}')"
    old_cpu = [shutil.which("qemu-x86_64"), "-cpu", "Nehalem", sys.executable, "-c", script]
    said = finished(old_cpu, cwd=project.root, expect=1).text
    assert "needs x86-64-v3, and this CPU is x86-64-v2" in said


def test_a_gpu_build_for_this_machines_cpu_is_warned_of(project):
    cuda_project(project, "90")
    project.write("host.cpp", CPU_SOURCE)
    project.edit("CMakeLists.txt", "k.cu)", "k.cu host.cpp)")
    said = project.archmatrix("build", "sm_90", CXXFLAGS="-march=native").text
    assert "-march=native from $CXXFLAGS ties" in said
    assert "host_level" in project.manifest("sm_90")


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_a_warning_of_every_pass_is_shown_once(project, backend):
    target = simple(project, backend, top="cmake: {host_flags: [-Wall]}")
    project.write(
        "src/k.cu", f"{GPU_SOURCE}__global__ void wasteful(int* x) {{ int spare; *x = 1; }}"
    )
    assert "1 warning from the compilers" in project.archmatrix("build", target).stdout
    assert "spare" in project.manifest(target)["compiler_warnings"][0]


@pytest.mark.parametrize(
    ("spelling", "audit"),
    [(b"amdgpu-amd-amdhsa--gfx942", "verified"), (b"amdnew-amd-novel7--abc123", "unverified")],
)
def test_amd_code_under_another_triple_is_read_or_unverified_and_never_absent(
    project, spelling, audit
):
    simple(project, "rocm")
    script = f"""
        import sys, pathlib
        path = pathlib.Path(sys.argv[1])
        path.write_bytes(path.read_bytes().replace(b"amdgcn-amd-amdhsa--gfx942", {spelling}))
    """
    project.write("src/respell.py", script)
    library = """
        add_library(demo SHARED k.cu)
        set_source_files_properties(k.cu PROPERTIES LANGUAGE HIP)
        add_custom_command(TARGET demo POST_BUILD
          COMMAND python ${CMAKE_SOURCE_DIR}/respell.py $<TARGET_FILE:demo>)
    """
    cmake_lists(project, library, "src", "HIP")
    project.archmatrix("build", "gfx942")
    assert spelling in (project.root / "artifacts/gfx942/lib/libdemo.so").read_bytes()
    assert project.manifest("gfx942")["audit"] == audit


def test_the_triple_of_newer_llvm_names_its_target():
    assert amd.target_in("hipv4-amdgpu9.08-amd-amdhsa--gfx908:xnack+") == "gfx908:xnack+"
    assert amd.target_in("amdgpu12.5-amd-amdhsa-unknown-gfx12-5-generic") == "gfx12-5-generic"
