"""What builds under torch's own builder or CMake package builds here, with the same meaning.

The installed torch is 2.13 for the CPU, so 2.14 is fetched.
"""

import json
import os
import re
import shlex
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from archmatrix.runtime import torch_builds
from support import CPU_SOURCE, GPU_SOURCE, REPO, Project

BUILDS = {"cuda": "sm_90-torch2.14", "rocm": "gfx942-torch2.14"}
PROJECTS_FLAG = "-U__CUDA_NO_HALF_OPERATORS__"
NO_MEANING = ("-I*", "-isystem*", "-M*", "-o *", "-c", "-x *")

ONLY_TORCH_HAS = {
    "-W*": "Python's own warnings",
    "-g": "Python's own; the debug profile has it",
    "-O2": "Python's own, which is -O3 here",
    "-f*stack*": "the hardening of a distribution's Python",
    "-fcf-protection*": "the same",
    "-D_FORTIFY_SOURCE=*": "the same",
    "-fno-strict-overflow": "Python 3.12's name for -fwrapv",
    "--compiler-options '-fPIC'": "CMake spells it -Xcompiler=-fPIC",
    "-gencode=*": "CMake spells it --generate-code",
    "-fno-gpu-rdc": "clang's default",
}
ONLY_WE_HAVE = {
    "-O3": "also for the host code of device files",
    "-fwrapv": "where Python has the other name",
    "-Xcompiler=-fPIC": "see above",
    "--generate-code=*": "see above",
    "-ccbin=*": "the host compiler that was chosen",
    "-forward-unknown-to-host-compiler": "CMake's",
    "-D__HIP_ROCclr__=1": "CMake's",
    "--rocm-path=*": "hipcc adds it",
    "-D_GLIBCXX_USE_CXX11_ABI=1": "torch relies on the compiler's default",
    "-DROCM_VERSION=*": "torch's headers test it",
    "-DTORCH_HIP_VERSION=*": "the same",
    "-fclang-abi-compat=17": "GCC built torch, and names some templates otherwise",
}


def lines_of(project, build):
    """Return a configured build's compile lines, by the stems of their sources."""
    entries = json.loads((project.root / "build" / build / "compile_commands.json").read_text())
    return {Path(entry["file"]).stem: entry["command"] for entry in entries}


def meaning(line):
    """Return a line's flags. A macro is there once, as the last -D or -U leaves it."""
    words = iter(shlex.split(line)[1:])
    flags = set()
    macros = {}
    for word in words:
        if word in ("-isystem", "-MT", "-MF", "-o", "-x", "--compiler-options"):
            word = f"{word} {next(words)}"
        name, _, value = word[2:].partition("=")
        if word.startswith("-D"):
            macros[name] = value or "1"
        elif word.startswith("-U"):
            macros.pop(name, None)
        elif word.startswith("-"):
            flags.add(word)
    return flags | {f"-D{name}={value}" for name, value in macros.items()}


def unexplained(flags, explained):
    patterns = (*NO_MEANING, *explained)
    return {flag for flag in flags if not any(fnmatchcase(flag, each) for each in patterns)}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Return a project of one C++ and one device file, and torch's lines for the same."""
    project = Project(tmp_path_factory.mktemp("builder"))
    project.write("host.cpp", CPU_SOURCE)
    project.write("device.cu", GPU_SOURCE)
    script = REPO / "tests/torch_builder_lines.py"
    project.matrix(
        f"""
        project: {{name: demo}}
        torch: {{versions: ["2.14"]}}
        test: {{run: [["{{python}}", {script}, "{{root}}/torch.json", {PROJECTS_FLAG}]]}}
        backends:
          cpu: {{targets: [x86-64]}}
          cuda: {{targets: [sm_90], cmake: {{flags: [{PROJECTS_FLAG}]}}}}
          rocm: {{targets: [gfx942], cmake: {{flags: [{PROJECTS_FLAG}]}}}}
        kernels:
          k:
            sources: {{cpu: [host.cpp], cuda: [host.cpp, device.cu], rocm: [host.cpp, device.cu]}}
        """
    )
    project.archmatrix("test", "x86-64")  # a test session has the whole of torch 2.14
    return project, json.loads((project.root / "torch.json").read_text())


@pytest.mark.parametrize("backend", BUILDS)
def test_our_compile_lines_mean_what_those_of_torchs_builder_do(both, backend):
    project, torchs_lines = both
    project.archmatrix("build", BUILDS[backend], "--configure-only")
    our_lines = lines_of(project, BUILDS[backend])
    for source in ("host", "device"):
        theirs = meaning(torchs_lines[backend][source])
        ours = meaning(our_lines[source])
        assert "-DTORCH_EXTENSION_NAME=demo" in theirs
        assert not unexplained(theirs - ours, ONLY_TORCH_HAS), source
        assert not unexplained(ours - theirs, ONLY_WE_HAVE), source


def test_device_asserts_stay_and_half_has_its_operators_only_on_request(project):
    source = """
        #include <c10/util/Half.h>
        #include <cassert>
        __global__ void order(bool* less, const c10::Half* x, int n) {
          assert(threadIdx.x + 1 < n);
          less[threadIdx.x] = x[threadIdx.x] < x[threadIdx.x + 1];
        }
    """
    project.write("k.cu", source)
    project.matrix(
        "project: {name: demo}\ntorch: {versions: ['2.14']}\n"
        "backends: {cuda: {targets: [sm_90]}}\nkernels: {k: {sources: [k.cu]}}\n"
    )
    project.archmatrix("build", "sm_90")
    library = project.root / "artifacts/sm_90-torch2.14/lib/libdemo.so"
    assert b"__assertfail" in library.read_bytes()

    project.write("k.cu", "#include <cuda_fp16.h>\n__global__ void k(half* x) { *x = *x * *x; }")
    said = " ".join(project.archmatrix("build", "sm_90", expect=1).text.split())
    (advised,) = re.findall(r"`(remove_flags: .*?)` under 'cmake'", said)
    project.edit("matrix.yaml", "backends:", f"cmake: {{{advised}}}\nbackends:")
    project.archmatrix("build", "sm_90")


ASKING = """
    cmake_minimum_required(VERSION 3.18)
    project(demo CXX)
    execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_SOURCE_DIR}/ask.py"
                    OUTPUT_FILE "${CMAKE_BINARY_DIR}/answers.json" COMMAND_ERROR_IS_FATAL ANY)
    find_package(Torch REQUIRED)
    foreach(name IN ITEMS @NAMES@)
      file(APPEND "${CMAKE_BINARY_DIR}/left.txt" "${name}=${${name}}\\n")
    endforeach()
"""
QUESTIONS = """
    import importlib.metadata, json, os, torch, mine
    from torch.utils import cpp_extension
    from torch.utils.hipify import hipify_python

    def has(folders, name):
        return any(os.path.exists(f"{folder}/{name}") for folder in folders)

    assert torch.__version__ >= "2.9" and torch.__version__ < (2, 15)
    assert importlib.metadata.version("torch") == torch.__version__
    assert has([torch.utils.cmake_prefix_path], "Torch/TorchConfig.cmake")
    assert has(cpp_extension.library_paths(), "libc10.so")
    runtime = "hip/hip_runtime.h" if torch.version.hip else "cuda_runtime.h"
    assert has(cpp_extension.include_paths("cuda"), runtime)
    assert not has(cpp_extension.include_paths(), runtime)
    try:
        torch.ones(1)
    except ImportError as error:
        refusal = str(error)
    print(json.dumps({
        "version": torch.__version__,
        "toolkits": [torch.version.cuda, torch.version.rocm],
        "include": cpp_extension.include_paths(),
        "flags": cpp_extension.COMMON_NVCC_FLAGS,
        "refusal": refusal,
    }))
"""


def configured(project, backend, build, names, rest=""):
    """Configure a project that finds torch. Return Python's answers, and those CMake variables."""
    project.write("ask.py", QUESTIONS)
    project.write("elsewhere/mine.py", "")
    project.write("CMakeLists.txt", ASKING.replace("@NAMES@", names) + rest)
    project.matrix(
        f"torch: {{versions: ['2.14']}}\nbackends: {{{backend}}}\n"
        "env: {PYTHONPATH: '{root}/elsewhere'}"
    )
    project.archmatrix("build", build, "--configure-only")
    tree = project.root / "build" / build
    left = dict(line.split("=", 1) for line in (tree / "left.txt").read_text().splitlines())
    return json.loads((tree / "answers.json").read_text()), left


def test_a_cuda_project_learns_what_torchs_package_and_python_would_tell_it(project):
    # The first chooses for itself, as vLLM does. The second overwrites the flags.
    project.write(
        "chooses/CMakeLists.txt",
        """
        string(REGEX REPLACE "-gencode arch=[^ ]+" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")
        add_library(chooses SHARED chooses.cu)
        target_compile_options(chooses PRIVATE -gencode=arch=compute_90a,code=sm_90a)
        target_link_libraries(chooses torch)
        """,
    )
    project.write("chooses/chooses.cu", GPU_SOURCE)
    project.write("overwrites.cu", GPU_SOURCE)
    rest = """
    add_subdirectory(chooses)
    set(CMAKE_CUDA_FLAGS -lineinfo)
    add_library(overwrites SHARED overwrites.cu)
    """
    build = "fat-torch2.14"
    answers, left = configured(
        project,
        "cuda: {targets: [{name: fat, archs: [sm_80, sm_90+PTX]}]}",
        build,
        "CUDA_FOUND CUDA_VERSION CUDA_TOOLKIT_ROOT_DIR CMAKE_CUDA_FLAGS TORCH_INCLUDE_DIRS",
        rest,
    )
    assert answers["version"].startswith("2.14.")
    assert answers["toolkits"] == ["13.0", None]
    assert answers["include"] == left["TORCH_INCLUDE_DIRS"].split(";")
    assert "-D__CUDA_NO_HALF_OPERATORS__" in answers["flags"]
    assert "torch.ones needs a whole torch" in answers["refusal"]

    assert left["CUDA_FOUND"] == "TRUE"
    assert re.fullmatch(r"13\.\d+", left["CUDA_VERSION"])
    assert os.path.exists(f"{left['CUDA_TOOLKIT_ROOT_DIR']}/bin/nvcc")
    codes = re.findall(r"-gencode arch=compute_\d+,code=(\w+)", left["CMAKE_CUDA_FLAGS"])
    assert codes == ["sm_80", "sm_90", "compute_90"]
    lines = lines_of(project, build)
    assert re.findall(r"sm_\w+", lines["chooses"]) == ["sm_90a"]
    assert re.findall(r"sm_\w+", lines["overwrites"]) == ["sm_80", "sm_90"]
    flags = meaning(lines["chooses"])
    assert {"--expt-extended-lambda", "-DNDEBUG=1", "-DUSE_C10D_GLOO=1"} <= flags
    assert "NO_HALF" not in lines["chooses"]


def test_a_kernel_keeps_its_own_targets_in_a_project_that_finds_torch(project):
    project.write("early.cu", GPU_SOURCE)
    project.write("hopper.cu", GPU_SOURCE)
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.18)
        project(demo CXX)
        find_package(Torch REQUIRED)
        add_library(demo SHARED early.cu)
        include(Archmatrix)
        archmatrix_add_kernels(demo)
        """,
    )
    project.matrix(
        """
        torch: {versions: ["2.14"]}
        backends: {cuda: {targets: [{name: fat, archs: [sm_80, sm_90]}]}}
        kernels: {hopper: {sources: [hopper.cu], archs: {cuda: [sm_90a]}}}
        """
    )
    project.archmatrix("build", "fat", "--configure-only")
    lines = lines_of(project, "fat-torch2.14")
    assert re.findall(r"sm_\w+", lines["early"]) == ["sm_80", "sm_90"]
    assert re.findall(r"sm_\w+", lines["hopper"]) == ["sm_90a"]


def test_a_rocm_project_learns_the_same(project):
    project.write("host.cpp", CPU_SOURCE)
    answers, left = configured(
        project,
        "rocm: {targets: [gfx942]}",
        "gfx942-torch2.14",
        "HIP_FOUND PYTORCH_ROCM_ARCH ROCM_VERSION_DEV HIP_VERSION TORCH_HIP_VERSION",
        "add_library(demo SHARED host.cpp)\ntarget_link_libraries(demo torch hip::host)",
    )
    cuda, rocm = answers["toolkits"]
    assert cuda is None
    assert left["ROCM_VERSION_DEV"].startswith(rocm)
    assert (left["HIP_FOUND"], left["PYTORCH_ROCM_ARCH"]) == ("TRUE", "gfx942")
    assert left["HIP_VERSION"] != left["ROCM_VERSION_DEV"]
    assert (
        f"-DTORCH_HIP_VERSION={left['TORCH_HIP_VERSION']}"
        in (lines_of(project, "gfx942-torch2.14")["host"])
    )


def test_a_torch_from_before_2_9_and_between_releases(project, tmp_path):
    """The installed torch's files, under another version and with pybind11's old record."""
    real = Path(torch_builds.installed().folder)
    torch = tmp_path / "site/torch"
    shutil.copytree(real / "lib", torch / "lib", copy_function=os.symlink)
    for name in ("include", "utils"):
        (torch / name).symlink_to(real / name)
    (torch / "__init__.py").touch()
    (torch / "lib/libtorch_python.so").unlink()
    record = project.write(
        "r.c", 'char r[] = "__pybind11_internals_v5_gcc_libstdcpp_cxxabi1011__";'
    )
    project.run("gcc", "-shared", "-fPIC", record, "-o", torch / "lib/libtorch_python.so")
    (torch / "version.py").write_text("__version__ = '2.6.0a0+git1111111'\n")
    project.env["PYTHONPATH"] = str(torch.parent)

    project.write("k.cpp", "const char* f() { return PYBIND11_STDLIB PYBIND11_BUILD_ABI; }")
    project.matrix(
        "project: {name: demo}\ntorch:\n"
        "backends: {cpu: {targets: [x86-64]}}\nkernels: {k: {sources: [k.cpp]}}\n"
    )
    project.archmatrix("build", "x86-64")
    library = project.root / "artifacts/x86-64/lib/libdemo.so"
    assert b"_libstdcpp_cxxabi1011" in library.read_bytes()

    (torch / "version.py").write_text("__version__ = '2.6.0a0+git2222222'\n")
    said = project.python("-c", "import archmatrix; archmatrix.load('artifacts')", expect=1).text
    assert "needs torch 2.6.0a0+git1111111, and torch 2.6.0a0+git2222222 (cpu) is" in said
    shutil.rmtree(project.root / "build")  # as in another checkout, which has only the manifest
    said = project.archmatrix("test", "x86-64", expect=None, ARCHMATRIX_NO_BUILD=1).text
    assert "built for another torch" in said
