"""`archmatrix init`, and the pre-commit hook."""

import shlex
import shutil

import pytest
import yaml

from adopting import cmake_lists
from support import CPU_SOURCE, GPU_SOURCE, REPO, finished


@pytest.fixture
def project(project):
    (project.root / "noxfile.py").unlink()
    return project


def written(project):
    return yaml.safe_load((project.root / "matrix.yaml").read_text())


def contents(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


def test_an_empty_folder_builds_and_tests_at_once(project):
    project.archmatrix("init")
    assert "1 passed" in project.nox().text


def test_the_starter_has_the_common_targets_beside_this_machines(project):
    project.program("nvidia-smi", "echo 'NVIDIA L4, 8.9, 580.65.06'")
    project.archmatrix("init")
    assert written(project)["backends"]["cuda"]["targets"] == ["sm_89", "sm_80", "sm_90"]


def test_loose_sources_become_kernels_for_this_machines_devices(project):
    project.program("nvidia-smi", "echo 'NVIDIA L4, 8.9, 580.65.06'")
    project.write("src/scale/gpu.cu", GPU_SOURCE)
    project.write("src/scale/cpu.cpp", "#include <demo/api.h>\n")
    project.write("src/odd [name].cpp", CPU_SOURCE)
    project.write("src/memory.cpp", "#include <cuda_runtime.h>\n")
    project.write("src/tool.cpp", "int main() {}")
    project.write("include/demo/api.h", "")
    project.write("third_party/other.cpp", "not C++")
    assert "src/tool.cpp is left out" in project.archmatrix("init").text
    matrix = written(project)
    assert matrix["backends"]["cuda"]["targets"] == ["sm_89"]
    assert {name: set(kernel["sources"]) for name, kernel in matrix["kernels"].items()} == {
        "odd_name": {"cpu"},
        "scale": {"cuda", "rocm", "cpu"},
    }
    assert matrix["support"]["sources"] == {"cuda": ["src/memory.cpp"], "rocm": ["src/memory.cpp"]}
    (cpu,) = matrix["backends"]["cpu"]["targets"]
    project.archmatrix("validate")
    project.archmatrix("build", cpu)
    assert project.manifest(cpu)["kernels"] == ["odd_name", "scale"]


def test_hip_kernels_in_cpp_files_are_marked_as_device_code(project):
    project.write("scale.cpp", GPU_SOURCE)
    project.archmatrix("init")
    assert written(project)["backends"]["rocm"]["suffixes"] == [".hip", ".cu", ".cpp"]


def test_a_cmake_project_in_a_subfolder_builds_at_once(project):
    project.write("native/answer.cpp", CPU_SOURCE)
    cmake_lists(project, "# enable_language(CUDA)\nadd_library(demo SHARED answer.cpp)", "native")
    project.archmatrix("init")
    project.nox("-s", "build-all")
    assert len(list(project.root.glob("artifacts/*/lib/libdemo.so"))) == 1


@pytest.mark.parametrize(
    ("languages", "text", "backends"),
    [
        ("CXX CUDA", "", ["cuda"]),
        ("CXX", "if(AMD)\n  enable_language(HIP)\nendif()", ["rocm", "cpu"]),
    ],
)
def test_backends_follow_the_languages_of_a_cmake_project(project, languages, text, backends):
    cmake_lists(project, text, languages=languages)
    project.archmatrix("init")
    assert list(written(project)["backends"]) == backends


def variables(project):
    """Each backend's CMake variables, as they were written."""
    backends = yaml.load((project.root / "matrix.yaml").read_text(), yaml.BaseLoader)["backends"]
    return {
        name: backend.get("cmake", {}).get("variables", {}) for name, backend in backends.items()
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'set(GPU HIP CACHE STRING "HIP or CUDA")\n'
            'if(NOT GPU STREQUAL "HIP" AND NOT GPU STREQUAL "CUDA")\n'
            'message(FATAL_ERROR "no")\nendif()\nenable_language(${GPU})',
            {"cuda": {"GPU": "CUDA"}, "rocm": {}},
        ),
        (
            'option(FAST "" OFF)\nif(FAST)\n enable_language(CUDA)\nendif()',
            {"cuda": {"FAST": "ON"}, "cpu": {}},
        ),
        (
            'option(WITH_CUDA "" ON)\nif(WITH_CUDA)\n enable_language(CUDA)\nendif()',
            {"cuda": {}, "cpu": {"WITH_CUDA": "OFF"}},
        ),
        (
            'option(USE_HIP "" OFF)\n'
            "if(USE_HIP)\n set(L HIP)\nelse()\n set(L CUDA)\nendif()\n"
            "enable_language(${L})",
            {"cuda": {}, "rocm": {"USE_HIP": "ON"}},
        ),
        (
            'set(DEMO_BACKEND cpu CACHE STRING "")\n'
            'if(${DEMO_BACKEND} STREQUAL "hip")\n enable_language(HIP)\nendif()',
            {"rocm": {"DEMO_BACKEND": "hip"}, "cpu": {}},
        ),
        (
            'option(DEMO_CUDA "" OFF)\n'
            "function(add_backend name)\n"
            ' string(TOUPPER "demo_${name}" switch)\n'
            " if(${switch})\n  add_subdirectory(${name})\n endif()\nendfunction()\n"
            "add_backend(cuda)",
            {"cuda": {"DEMO_CUDA": "ON"}, "cpu": {}},
        ),
        (
            "include(CheckLanguage)\ncheck_language(CUDA)\n"
            "if(CMAKE_CUDA_COMPILER)\n enable_language(CUDA)\nendif()",
            {"cuda": {}, "cpu": {}},
        ),
        (
            'set(SDK /opt/rocm CACHE PATH "")\n'
            "#[[\nenable_language(CUDA)\n]]\n"
            "find_package(HIP REQUIRED)",
            {
                "rocm": {
                    "SDK": "{toolchain_root}",
                    "CMAKE_CXX_COMPILER": "{toolchain_root}/bin/hipcc",
                }
            },
        ),
    ],
    ids=["variable", "option", "option on", "either", "choice", "function", "if found", "hipcc"],
)
def test_a_language_behind_a_variable_or_an_option_is_turned_on(project, text, expected):
    cmake_lists(project, text)
    project.write("cuda/CMakeLists.txt", "enable_language(CUDA)")
    project.archmatrix("init")
    assert variables(project) == expected


def test_libraries_are_found_in_cmake_and_in_sources_unless_they_are_off(project):
    text = """
        option(WITH_FFT "" OFF)
        add_library(demo k.cu)
        target_link_libraries(demo CUDA::cusparse ${CUDA_cublas_LIBRARY})
        if(WITH_FFT)
          target_link_libraries(demo CUDA::cufft)
        endif()
    """
    cmake_lists(project, text, languages="CUDA")
    project.write(
        "k.cu",
        "#include <curand_kernel.h>\n#ifdef PROFILE\n#include <nvml.h>\n#endif\nint x = cuInit(0);",
    )
    project.archmatrix("init")
    assert written(project)["backends"]["cuda"]["libraries"] == [
        "cublas",
        "cusparse",
        "curand",
        "driver",
    ]


def test_each_backend_gets_its_own_source_folder(project):
    for folder, languages in (("amd", "CXX HIP"), ("nvidia", "CUDA"), ("plain", "CXX")):
        cmake_lists(project, "", folder, languages)
    project.archmatrix("init")
    sources = {name: backend["source"] for name, backend in written(project)["backends"].items()}
    assert sources == {"cuda": "nvidia", "rocm": "amd", "cpu": "plain"}


def test_a_project_tuned_for_its_own_machine_builds_for_the_target(project):
    project.write("answer.cpp", CPU_SOURCE)
    cmake_lists(project, "add_compile_options(-march=native)\nadd_library(demo SHARED answer.cpp)")
    project.archmatrix("init")
    project.nox("-s", "build-all")


def test_a_pytorch_extension_is_recognised(project):
    shutil.copytree(REPO / "examples/extension/csrc", project.root / "csrc")
    project.write("setup.py", 'setup(ext_modules=[CUDAExtension("gated._native", sources)])')
    project.archmatrix("init")
    matrix, host = written(project), ["csrc/module.cpp", "csrc/silu_mul.cpp"]
    assert matrix["torch"] == {"versions": ["2.13"], "module": "_native"}
    assert matrix["backends"]["rocm"]["hipify"]
    on_gpu = [*host, "csrc/silu_mul.cu"]
    assert matrix["kernels"]["project"]["sources"] == {"cuda": on_gpu, "rocm": on_gpu, "cpu": host}
    project.archmatrix("validate")


def test_a_binding_that_calls_gpu_code_gets_no_cpu_build(project):
    project.write("bind.cpp", "#include <torch/csrc/stable/library.h>\nvoid launch();")
    project.write("op.cu", "__global__ void op() {}\nvoid launch() {}")
    project.write("setup.py", 'flags = ["-DTORCH_TARGET_VERSION=0x020b000000000000"]')
    project.archmatrix("init")
    assert written(project)["torch"] == {"stable_abi": "2.11"}
    assert list(written(project)["backends"]) == ["cuda", "rocm"]


def test_a_cmake_project_that_finds_torch_gets_the_key(project):
    project.write("op.cu", "#include <torch/library.h>")
    cmake_lists(project, "find_package(Torch REQUIRED)\nadd_library(demo SHARED op.cu)")
    project.archmatrix("init")
    assert written(project)["torch"] == {"versions": ["2.13"]}
    assert list(written(project)["backends"]) == ["cuda"]


def test_nothing_is_overwritten(project):
    project.write("matrix.yaml", "mine")
    project.write("noxfile.py", "import nox")
    before = contents(project)
    assert "archmatrix.register()" in project.archmatrix("init").text
    assert contents(project) == before


@pytest.fixture
def git(project, tmp_path):
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    project.env |= {
        "GIT_CONFIG_GLOBAL": tmp_path / "gitconfig",
        "GIT_CONFIG_NOSYSTEM": 1,
        "GIT_CONFIG_COUNT": None,
    }
    project.env["PRE_COMMIT_HOME"] = tmp_path / "pre-commit"

    def run(*arguments, expect=0):
        return finished(["git", *arguments], expect=expect, cwd=project.root, env=project.env).text

    run("init")
    return run


def test_the_hook_stops_a_commit_of_a_broken_matrix(project, git):
    git("config", "core.hooksPath", ".git/hooks")
    project.archmatrix("init", "--hooks")
    git("config", "core.hooksPath", expect=1)
    git("add", ".")
    assert "Passed" in git("commit", "-m", "Start")
    project.edit("matrix.yaml", "targets:", "tragets:")
    assert "Did you mean 'targets'?" in git("commit", "-am", "Break", expect=1)


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_hooks_that_live_elsewhere_are_refused_and_nothing_changes(project, git, scope):
    git("config", scope, "core.hooksPath", "team-hooks")
    before = contents(project)
    said = project.archmatrix("init", "--hooks", expect=2).text
    assert "core.hooksPath is set to team-hooks" in said
    assert contents(project) == before
    assert git("config", "core.hooksPath") == "team-hooks\n"


def test_an_existing_pre_commit_config_is_kept(project, git):
    config = project.write(".pre-commit-config.yaml", "repos: []\n")
    assert "id: archmatrix-validate" in project.archmatrix("init", "--hooks").text
    assert config.read_text() == "repos: []\n"


def test_hooks_need_a_repository(project):
    text = project.archmatrix(
        "init", "--hooks", expect=2, GIT_CEILING_DIRECTORIES=project.root.parent
    ).text
    assert "git init" in text
    assert contents(project) == {}


def test_the_published_hook_is_well_formed_and_validates_the_files_it_is_given(project):
    published = REPO / ".pre-commit-hooks.yaml"
    project.python("-m", "pre_commit", "validate-manifest", published, PRE_COMMIT_HOME=project.root)
    (hook,) = yaml.safe_load(published.read_text())
    broken = project.write("sub/matrix.yaml", "version: 1\nbackend: {}\n")
    assert "matrix.yaml:2:1" in finished([*shlex.split(hook["entry"]), broken], expect=2).text
