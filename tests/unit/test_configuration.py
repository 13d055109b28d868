"""What CMake is told, given a matrix, a preset and the environment."""

import json

import pytest

from archmatrix.drivers.cmake import configuration
from archmatrix.engine.job import Job, Tools
from archmatrix.engine.options import Options
from archmatrix.engine.workspace import Workspace
from archmatrix.matrix.loader import load
from archmatrix.plan import builds
from archmatrix.toolchain.chosen import Toolchain
from archmatrix.toolchain.host import Host
from building import simple


def variables(project, cmake, backend="cpu"):
    target = simple(project, backend, top=f"cmake: {cmake}")
    matrix = load(project.root / "matrix.yaml")
    build = builds.find(matrix, target)
    toolchain = Toolchain(
        name="kit",
        compiler="/kit/bin/cc",
        version="13.0",
        root="/kit",
        host=Host("/host/cc", "/host/c++"),
    )
    job = Job.create(Workspace(matrix, Options()), build, project.root / "log", Tools(toolchain))
    own = configuration.Project(
        label="demo",
        source=project.root / "src",
        tree=job.tree,
        settings=build.settings,
        install_prefix=job.tree / "prefix",
    )
    return configuration.compose(job, own).variables


def test_the_matrix_is_above_the_preset_and_the_preset_cannot_change_the_compiler(project):
    given = {"CMAKE_BUILD_TYPE": "Debug", "CMAKE_CXX_COMPILER": "other", "BOTH": "preset"}
    presets = {"version": 3, "configurePresets": [{"name": "p", "cacheVariables": given}]}
    project.write("src/CMakePresets.json", json.dumps(presets))
    found = variables(project, '{preset: p, variables: {BOTH: "for {target}"}}')
    assert [found[name] for name in given] == ["Debug", "/kit/bin/cc", "for x86-64-v2"]


def test_flags_follow_the_environments_and_the_targets(project, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-DAMBIENT")
    words = variables(project, "{flags: [-DOURS]}")["CMAKE_CXX_FLAGS"].split()
    assert words.index("-DAMBIENT") < words.index("-march=x86-64-v2") < words.index("-DOURS")


def test_c_files_get_no_cxx_standard(project):
    found = variables(project, "{flags: [-std=c++20, -DBOTH]}")
    assert "-DBOTH" in found["CMAKE_C_FLAGS"] and "-std" not in found["CMAKE_C_FLAGS"]


def test_the_build_type_does_not_override_an_optimisation_level(project):
    assert variables(project, "{flags: [-O1]}")["CMAKE_CXX_FLAGS_RELEASE"] == "-DNDEBUG"


def test_nvcc_hands_host_flags_on(project):
    found = variables(project, "{host_flags: [-Wall]}", "cuda")
    assert "-Xcompiler=-Wall" in found["CMAKE_CUDA_FLAGS"].split()
    assert (found["CMAKE_CUDA_HOST_COMPILER"], found["CMAKE_PREFIX_PATH"]) == ("/host/c++", "/kit")


@pytest.mark.parametrize(
    ("text", "quoted"),
    [('a "b" ${c}', '[=[a "b" ${c}]=]'), ("a]=]b", "[==[a]=]b]==]"), ("\na", "[=[\n\na]=]")],
)
def test_any_text_is_one_cmake_argument(text, quoted):
    assert configuration.bracket(text) == quoted
