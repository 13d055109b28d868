"""PyTorch extensions, built against real wheels from the package index.

The installed torch is 2.13 for the CPU.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

from building import use_cache
from support import REPO, Project

STABLE = """
    #include <torch/csrc/stable/library.h>
    #include <torch/csrc/stable/tensor.h>
    int64_t count(torch::stable::Tensor tensor) { return tensor.numel(); }
    STABLE_TORCH_LIBRARY(demo, m) { m.def("count(Tensor x) -> int"); }
    STABLE_TORCH_LIBRARY_IMPL(demo, CompositeExplicitAutograd, m) {
      m.impl("count", TORCH_BOX(&count));
    }
"""
USE = (
    "import archmatrix, torch; archmatrix.load('artifacts', {target!r}); "
    "print(torch.__version__, {expression})"
)


def one_file(project, torch, text, backend="cpu: {targets: [x86-64]}", name="op.cpp"):
    project.write(name, text)
    project.matrix(
        f"project: {{name: demo}}\ntorch: {torch}\n"
        f"backends: {{{backend}}}\nkernels: {{op: {{sources: [{name}]}}}}"
    )


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    ignored = shutil.ignore_patterns("build", "artifacts", "dist")
    example = Project(
        shutil.copytree(REPO / "examples/extension", folder / "project", ignore=ignored)
    )
    # Unoptimised, these compile in half the time.
    example.edit("matrix.yaml", "backends:", "cmake: {host_flags: [-O0]}\nbackends:")
    use_cache(example, "ccache", folder)
    return example


def cuda_python(project):
    """Return the Python that a test session sets up for torch 2.14, which is a CUDA build."""
    found = project.archmatrix("toolchain", "list").stdout
    toolchains = Path(found.rpartition("Folders are in ")[2].strip())
    # Each checkout that shares the cache has an environment of its own there.
    outer = toolchains.glob("torch-2.14*-environment-*/lib/*/site-packages/outer.pth")
    (ours,) = [path for path in outer if f'"{sys.prefix}/' in path.read_text()]
    return ours.parents[3] / "bin/python"


def check_torch_and_triton_in_the_simulator(example):
    """Run more tests in the example's session, as that has a CUDA build of torch."""
    more = [REPO / "tests/simulated/with_torch.py", REPO / "native/tests/test_softmax.py"]
    copies = [example.write(f"tests/more/test_{path.name}", path.read_text()) for path in more]
    env = {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": REPO / "native/python"}
    said = example.archmatrix("test", "sm_90-torch2.14", "tests/more/", expect=1, **env).text
    lines = copies[0].read_text().splitlines()
    faulty = next(number for number, line in enumerate(lines, 1) if "# the fault" in line)
    shutil.rmtree(example.root / "tests/more")
    assert "1 failed, 14 passed, 1 skipped" in said, said
    fault = "a read of 4 bytes at offset 400 of an allocation of 400 bytes"
    assert f"test_a_missing_mask: {copies[0]}:{faulty}: {fault}" in said
    assert "1 not simulated: the call cudaStreamBeginCapture" in said


def test_the_example_builds_for_every_vendor_and_is_tested_under_its_own_torch(example):
    built = example.archmatrix(
        "build", "sm_90-torch2.14", "gfx942-torch2.14", "x86-64-v2-torch2.14"
    ).text
    cuda, rocm = example.manifest("sm_90-torch2.14"), example.manifest("gfx942-torch2.14")
    assert (cuda["audit"], cuda["toolchain"]["version"][:3], cuda["torch"]["symbols"]) == (
        "verified",
        "13.",
        "checked",
    )
    assert {"gfx942"} == {function["target"] for function in rocm["functions"]}
    assert (rocm["audit"], rocm["torch"]["symbols"], rocm["torch"]["toolkit"]) == (
        "unverified",
        "unchecked",
        "7",
    )
    assert "its calls into torch's rocm libraries are unchecked" in built

    not_run = example.archmatrix("test", "gfx942-torch2.14", ROCR_VISIBLE_DEVICES="").text
    assert "it needs torch for rocm, which the simulator can't run" in not_run

    refused = example.python("-c", "import archmatrix; archmatrix.load('artifacts')", expect=1).text
    reason = "x86-64-v2-torch2.14: it needs torch 2.14, and torch 2.13.0 (cpu) is installed"
    assert reason in refused
    unfetched = example.archmatrix(
        "test", "x86-64-v2-torch2.14", ARCHMATRIX_TOOLCHAIN="system", ARCHMATRIX_NO_BUILD=1
    ).text
    assert "built, not run: it is for torch 2.14" in unfetched
    assert "14 passed" in example.archmatrix("test", "x86-64-v2-torch2.14").text

    on_gpu = "torch._C._dispatch_has_kernel_for_dispatch_key('gated::silu_mul', 'CUDA')"
    script = USE.format(target="sm_90", expression=on_gpu)
    assert "True" in example.run(cuda_python(example), "-c", script).stdout

    said = example.archmatrix("test", "sm_90-torch2.14", CUDA_VISIBLE_DEVICES="").text
    assert "14 passed and 0 skipped; simulated, as sm_90" in said
    check_torch_and_triton_in_the_simulator(example)

    example.edit(
        "matrix.yaml",
        "{package: gated}",
        "{package: gated, builds: [sm_90-torch2.14, x86-64-v2-torch2.14]}",
    )
    said = example.archmatrix("test-wheel").text
    assert "14 passed and 0 skipped, on its build x86-64-v2-torch2.14" in said

    # One build with the stable ABI serves both torches.
    stable = Project(example.root.with_name("stable"))
    one_file(stable, "{stable_abi: '2.10'}", STABLE)
    stable.archmatrix("build", "x86-64")
    script = USE.format(target=None, expression="torch.ops.demo.count(torch.ones(3, 4))")
    assert stable.python("-c", script).stdout == "2.13.0+cpu 12\n"
    assert stable.run(cuda_python(example), "-c", script).stdout.startswith("2.14.")

    # With a CUDA torch, jit needs no toolkit that has cuBLAS's headers: pip has installed them.
    stable.write(
        "stream.cpp",
        "#include <ATen/cuda/CUDAContextLight.h>\nint count() { return at::cuda::getNumGPUs(); }",
    )
    stable.write("empty.cu", "__global__ void nothing() {}")
    call = (
        "import archmatrix; "
        "archmatrix.jit('s', ['stream.cpp', 'empty.cu'], 'sm_90', torch=True, download=True)"
    )
    assert "cublas" not in stable.run(cuda_python(example), "-c", call).text


def test_a_symbol_that_torch_lacks_fails_the_build(project):
    one_file(
        project,
        "{versions: ['2.14']}",
        "namespace at { void gone(); }\nvoid call() { at::gone(); }",
    )
    said = project.archmatrix("build", "x86-64", expect=1).text
    assert "undefined symbol at::gone()" in said
    assert "does not export that" in said


def test_a_symbol_outside_the_stable_abi_fails_the_build(project):
    source = "namespace at { int get_num_threads(); }\nint call() { return at::get_num_threads(); }"
    one_file(project, "", source)
    project.archmatrix("build", "x86-64")
    one_file(project, "{stable_abi: '2.10'}", source)
    said = project.archmatrix("build", "x86-64", expect=1).text
    assert "The stable ABI of torch 2.10 does not have that" in said


def test_on_rocm_only_torchs_own_gpu_symbols_go_unchecked(project):
    source = """
        namespace c10::hip { void only_in_rocm(); }
        void mine();
        __global__ void op() {}
        void call() { c10::hip::only_in_rocm(); mine(); op<<<1, 1>>>(); }
    """
    one_file(
        project, "{versions: ['2.14']}", source, "rocm: {targets: [gfx942], hipify: true}", "op.cu"
    )
    said = project.archmatrix("build", "gfx942", expect=1).text
    assert "undefined symbol mine()" in said
    assert "only_in_rocm" not in said


def test_a_floor_that_rules_out_torch_s_toolkit_is_refused(project):
    one_file(
        project,
        "{versions: ['2.14']}",
        "",
        "cuda: {targets: [sm_90], floors: {toolkit: '==12.9'}}",
        "op.cu",
    )
    said = project.archmatrix("build", "sm_90", expect=3).text
    assert "(cuda 13.0) needs ==13, found 12.9" in said


def test_a_version_that_does_not_exist_is_explained(project):
    one_file(project, "{versions: ['2.999']}", "")
    assert "Check the version" in project.archmatrix("build", "x86-64", expect=3).text


def test_a_module_that_the_sources_do_not_define_fails_the_build(project):
    one_file(project, "{module: _C}", "int nothing;")
    assert "no library defines PyInit__C" in project.archmatrix("build", "x86-64", expect=1).text


def test_a_project_that_finds_torch_itself_gets_the_matrixs(project):
    project.write(
        "op.cu",
        "#include <c10/cuda/CUDAFunctions.h>\n"
        "__global__ void op() {}\n"
        "int n() { return c10::cuda::device_count(); }",
    )
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.18)
        project(demo CXX)
        find_package(Torch 2.14 REQUIRED)
        find_library(BINDINGS torch_python PATHS "${TORCH_INSTALL_PREFIX}/lib" REQUIRED)
        add_library(demo MODULE op.cu)
        target_link_libraries(demo PRIVATE ${TORCH_LIBRARIES})
        """,
    )
    project.matrix("torch: {versions: ['2.14']}\nbackends: {cuda: {targets: [sm_90]}}")
    project.archmatrix("build", "sm_90")
    manifest = project.manifest("sm_90-torch2.14")
    assert (manifest["audit"], manifest["code_forms"]) == ("verified", [["sm_90"]])
    assert "libc10_cuda.so" in manifest["needs"]


def test_the_lock_holds_each_torch_and_the_toolkit_that_it_needs(project):
    one_file(project, "{versions: ['2.10', '2.14']}", "", "cuda: {targets: [sm_90]}", "op.cu")
    project.archmatrix("lock")
    parts = {
        part["name"]: part["packages"]
        for part in json.loads((project.root / "matrix.lock").read_text())["parts"]
    }
    assert {"torch 2.10", "torch 2.14", "nvcc 12.8.93", "nvcc 13.0.88", "ccache"} <= parts.keys()
    assert parts["torch 2.14"][0]["file"].startswith("torch-2.14.")
    project.archmatrix("lock", "--check", UV_OFFLINE=1)
    project.edit("matrix.yaml", "'2.10'", "'2.11'")
    assert "it lacks torch 2.11" in project.archmatrix("build", "sm_90", expect=2).text
