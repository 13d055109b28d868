"""A small project in the shape of vLLM's, which needs all that a large one says in its matrix.

It is built for torch 2.14, and the installed torch is 2.13 for the CPU.
"""

import pytest

from support import Project, git

MATRIX = """
    project: {name: serve}
    torch: {versions: ["2.14"]}
    cmake: {host_flags: [-O0]}
    backends:
      cuda: {targets: [{name: release, archs: [sm_80, sm_89, sm_90]}]}
      cpu: {targets: [x86-64]}
    dependencies:
      tiles: {git: ../tiles, commit: COMMIT, include_dirs: [include]}
    generate:
      marlin: {run: ["{python}", make_marlin.py, "{output_dir}"], backends: [cuda]}
    modules:
      serve_ops:
        sources: [ops.cpp]
        kernels: [marlin, machete, fp8, fp4, reference]
        macros: {cuda: [ON_CUDA]}
      serve_stable: {sources: [stable.cpp], stable_abi: "2.10"}
      serve_blackwell: {kernels: [fp4]}
    kernels:
      marlin:
        sources: {cuda: ["{generated}/marlin/*.cu"]}
        include_dirs: [.]
        archs: {cuda: [sm_80+PTX]}
        when_built: [HAVE_MARLIN]
      machete: {sources: {cuda: [machete.cu]}, archs: {cuda: [sm_90a]}, when_built: [HAVE_MACHETE]}
      fp8: {sources: {cuda: [fp8.cu]}, archs: {cuda: [sm_89, sm_120]}}
      fp4: {sources: {cuda: [fp4.cu]}, archs: {cuda: [sm_100a]}, when_built: [HAVE_FP4]}
      reference: {sources: {cpu: [reference.cpp]}}
"""
FILES = {
    "make_marlin.py": """
        import pathlib, sys
        for bits in pathlib.Path("bits.txt").read_text().split():
            text = f'#include "marlin.h"\\ntemplate __global__ void marlin<{bits}>(float*);'
            pathlib.Path(sys.argv[1], f"marlin_{bits}.cu").write_text(text)
    """,
    "bits.txt": "4 8",
    "marlin.h": """
        #include <tiles.h>
        template <int bits> __global__ void marlin(float* x) { *x *= bits * TILE; }
    """,
    # Only sm_90a has this instruction, and only sm_89 and later have the next.
    "machete.cu": '__global__ void machete() { asm volatile("wgmma.fence.sync.aligned;"); }',
    "fp8.cu": """
        __global__ void fp8(unsigned short* x, float y) {
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(*x) : "f"(y));
        }
    """,
    "fp4.cu": "#error this needs Blackwell",
    "reference.cpp": "int reference() { return 0; }",
    "ops.cpp": """
        #include <Python.h>
        namespace at { int get_num_threads(); }
        int threads() { return at::get_num_threads(); }
        #if defined(ON_CUDA) && defined(HAVE_MARLIN) && defined(HAVE_MACHETE) && !defined(HAVE_FP4)
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "serve_ops", "with GPU kernels"};
        #else
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "serve_ops", "without them"};
        #endif
        PyMODINIT_FUNC PyInit_serve_ops() { return PyModule_Create(&module); }
    """,
    "stable.cpp": """
        #include <Python.h>
        #include <tiles.h>
        #include <torch/csrc/stable/library.h>
        static_assert(TORCH_FEATURE_VERSION == TORCH_VERSION_2_10_0);
        int64_t tile() { return TILE; }
        STABLE_TORCH_LIBRARY(serve, m) { m.def("tile() -> int"); }
        STABLE_TORCH_LIBRARY_IMPL(serve, CompositeExplicitAutograd, m) {
            m.impl("tile", TORCH_BOX(&tile));
        }
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "serve_stable"};
        PyMODINIT_FUNC PyInit_serve_stable() { return PyModule_Create(&module); }
    """,
}
USE = """
import archmatrix, torch
from archmatrix.runtime.choose import import_module

import_module("artifacts", "serve_stable")
print(torch.ops.serve.tile())
try:
    import_module("artifacts", "serve_ops")
except archmatrix.Error as error:
    print(error)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top = tmp_path_factory.mktemp("large")
    upstream = Project(top / "tiles")
    upstream.write("include/tiles.h", "#define TILE 64")
    git(upstream.root, "init", "-q")
    git(upstream.root, "add", "include")
    git(upstream.root, "commit", "-qm", "tiles")
    commit = git(upstream.root, "rev-parse", "HEAD").stdout.strip()

    project = Project(top / "serve")
    project.matrix(MATRIX.replace("COMMIT", commit))
    for name, text in FILES.items():
        project.write(name, text)
    project.said = project.archmatrix("build", "all").text
    yield project
    for word in project.archmatrix("toolchain", "list").stdout.split():
        if word.startswith("dependency-tiles-"):
            project.archmatrix("toolchain", "remove", word)


def test_one_fat_build_has_each_kernel_for_its_own_archs(built):
    manifest = built.manifest("release-torch2.14")
    assert (manifest["audit"], manifest["warnings"]) == ("verified", [])
    functions = {(each["kernel"], each["name"], each["target"]) for each in manifest["functions"]}
    assert {each for each in functions if each[2].startswith("sm_")} == {
        ("marlin", "_Z6marlinILi4EEvPf", "sm_80"),
        ("marlin", "_Z6marlinILi8EEvPf", "sm_80"),
        ("machete", "_Z7machetev", "sm_90a"),
        ("fp8", "_Z3fp8Ptf", "sm_89"),
    }
    assert "the module serve_blackwell is left out: none of its kernels is built" in built.said


def test_host_files_are_told_the_backend_and_what_was_built(built):
    def library(build):
        return (built.root / "artifacts" / f"{build}-torch2.14/lib/serve_ops.so").read_bytes()

    assert b"with GPU kernels" in library("release")
    assert b"without them" in library("x86-64")


def test_only_the_stable_module_imports_under_another_torch(built):
    assert "by itself, the module serve_stable needs torch 2.10 or later" in built.said
    tile, refusal = built.python("-c", USE).stdout.split("\n", 1)
    assert tile == "64"
    assert "x86-64-torch2.14: it needs torch 2.14, and torch 2.13.0 (cpu) is installed" in refusal
