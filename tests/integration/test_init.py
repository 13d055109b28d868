"""`archmatrix init`, and the pre-commit hook."""

import re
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


@pytest.mark.parametrize("flag", ["-march=native", "-march=x86-64"])
def test_a_flag_that_displaces_the_target_is_removed(project, flag):
    project.write("answer.cpp", CPU_SOURCE)
    cmake_lists(project, f"add_compile_options({flag})\nadd_library(demo SHARED answer.cpp)")
    project.archmatrix("init")
    assert written(project)["backends"]["cpu"]["cmake"] == {"remove_flags": [flag]}


def test_a_gpu_test_and_a_probe_of_this_cpu_leave_a_cpu_library_as_it_is(project):
    project.write("answer.cpp", CPU_SOURCE)
    text = """
        set(PROBE_FLAGS -march=native)
        add_library(demo SHARED answer.cpp)
        option(DEMO_CUDA_TEST "" OFF)
        if(DEMO_CUDA_TEST)
          enable_language(CUDA)
        endif()
    """
    cmake_lists(project, text)
    said = project.archmatrix("init").text
    assert "cuda is left out: only DEMO_CUDA_TEST asks for it" in said
    assert "cuda: configuring" not in said
    backends = written(project)["backends"]
    assert list(backends) == ["cpu"] and list(backends["cpu"]) == ["targets"]


def test_a_library_of_headers_gets_its_tests_built(project):
    project.write("check.cpp", "int main() {}")
    text = 'option(DEMO_TESTS "" OFF)\nif(DEMO_TESTS)\nadd_executable(check check.cpp)\nendif()'
    cmake_lists(project, text)
    project.archmatrix("init")
    assert written(project)["backends"]["cpu"]["cmake"] == {"variables": {"DEMO_TESTS": True}}


def test_cmake_runs_on_a_copy_that_has_the_repository(project, git):
    project.write("answer.cpp", CPU_SOURCE)
    project.write(
        ".scripts/version.cmake", "execute_process(COMMAND git describe --tags OUTPUT_VARIABLE V)"
    )
    text = """
        include(.scripts/version.cmake)
        if(NOT V MATCHES "^v1")
          message(FATAL_ERROR "no version")
        endif()
        file(WRITE ${CMAKE_SOURCE_DIR}/version.h "")
        file(APPEND ${CMAKE_SOURCE_DIR}/link.cpp "// seen")
        file(WRITE ${CMAKE_SOURCE_DIR}/.git/hooks/pre-push "")
        add_library(demo SHARED answer.cpp)
    """
    cmake_lists(project, text)
    (project.root / "link.cpp").symlink_to(project.root / "answer.cpp")
    git("add", ".")
    git("commit", "-m", "Start")
    git("tag", "v1")
    before = contents(project)
    assert "Running the project's CMake files" in project.archmatrix("init").text
    assert list(written(project)["backends"]) == ["cpu"]
    after = contents(project)
    for name in ("matrix.yaml", "noxfile.py"):
        del after[project.root / name]
    assert after == before and not (project.root / "build").exists()


@pytest.mark.parametrize(
    ("text", "summary", "detail"),
    [
        ('message(FATAL_ERROR "Give DEMO_KEY")', "CMake stops with an error", "Give DEMO_KEY"),
        ("", "k.cpp does not compile, for lack of absent.h", "k.cpp:1:10: fatal error"),
    ],
)
def test_a_backend_that_fails_is_a_comment_with_the_reason(project, text, summary, detail):
    project.write("k.cpp", "#include <absent.h>\n")
    cmake_lists(project, f"add_library(demo SHARED k.cpp)\n{text}")
    said = project.archmatrix("init").text
    assert detail in said and "No backend works yet" in said and "archmatrix-init-" not in said
    assert f"  # Not working: {summary}\n  # cpu:\n" in (project.root / "matrix.yaml").read_text()
    assert not written(project)["backends"]


@pytest.mark.parametrize(
    ("text", "on_rocm", "on_cpu"),
    [
        ('option(FAST "" OFF)\nif(FAST)\nenable_language(HIP)\nendif()', "FAST: ON", {}),
        ('option(FAST "" ON)\nif(FAST)\nenable_language(HIP)\nendif()', "", {"FAST": False}),
        ("if(AMD)\nenable_language(HIP)\nendif()", "AMD: ON", {}),
        (
            'set(DEMO_BACKEND cpu CACHE STRING "")\n'
            'if(${DEMO_BACKEND} STREQUAL "hip")\nenable_language(HIP)\nendif()',
            "DEMO_BACKEND: hip",
            {},
        ),
        ("include(CheckLanguage)\ncheck_language(HIP)", "", {"CMAKE_HIP_COMPILER": "NOTFOUND"}),
    ],
    ids=["option", "option on", "undeclared", "choice", "if found"],
)
def test_with_no_toolkit_to_be_had_the_likeliest_settings_are_a_comment(
    project, text, on_rocm, on_cpu
):
    project.write("answer.cpp", CPU_SOURCE)
    cmake_lists(project, f"{text}\nadd_library(demo SHARED answer.cpp)")
    said = project.archmatrix("init", ARCHMATRIX_TOOLCHAIN="system").text
    assert "rocm is commented out: no toolchain" in said
    backends = written(project)["backends"]
    assert list(backends) == ["cpu"]
    assert backends["cpu"].get("cmake", {}).get("variables", {}) == on_cpu
    commented = re.findall(r"# +variables: \{(.*)\}", (project.root / "matrix.yaml").read_text())
    assert "".join(commented) == on_rocm


def test_each_backend_gets_its_own_source_folder(project):
    project.write("plain/answer.cpp", CPU_SOURCE)
    cmake_lists(project, "add_library(demo SHARED answer.cpp)", "plain")
    cmake_lists(project, "find_package(hip REQUIRED)", "amd", "NONE")
    project.archmatrix("init", ARCHMATRIX_TOOLCHAIN="system")
    assert written(project)["backends"]["cpu"]["source"] == "plain"
    assert "#   source: amd " in (project.root / "matrix.yaml").read_text()


def test_triton_kernels_beside_native_ones_get_advice(project):
    project.write("answer.cpp", CPU_SOURCE)
    project.write("demo/ops.py", "import triton\n@triton.jit\ndef fill(x): pass\n")
    said = project.archmatrix("init").text
    assert "fill in demo/ops.py will not be compiled yet" in said
    assert list(written(project)["kernels"]) == ["answer"]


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
