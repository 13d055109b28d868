"""Kernels with `archs` of their own, within one fat build."""

import json

import pytest

import archmatrix
import stand_in_gpus
from adopting import cmake_lists
from support import Project

NO_BUILD = {"ARCHMATRIX_NO_BUILD": "1"}


def write_kernels(project, *names):
    for name in names:
        project.write(
            f"{name}.cu",
            "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
            f'extern "C" __global__ void {name}(float* x) {{ x[threadIdx.x] *= 2; }}',
        )


def code_by_kernel(project, build):
    found = {}
    for function in project.manifest(build)["functions"]:
        found.setdefault(function["kernel"], set()).add(function["target"])
    return found


@pytest.fixture(scope="module")
def fat(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("archs") / "project")
    write_kernels(project, "hopper", "ada", "anywhere", "blackwell")
    project.write(
        "test_it.py",
        """
        import pytest

        @pytest.mark.parametrize("name", [
            pytest.param(name, marks=pytest.mark.kernel(name)) for name in ("hopper", "anywhere")
        ])
        def test_it(artifact, name):
            assert name in artifact.kernels
        """,
    )
    project.matrix("""
        audit: exact
        test: {pytest: [test_it.py]}
        backends: {cuda: {targets: [{name: fat, archs: [sm_75, sm_80, sm_89, sm_90]}]}}
        kernels:
          hopper: {sources: [hopper.cu], archs: {cuda: [9.0a]}}
          ada: {sources: [ada.cu], archs: {cuda: [sm_89]}}
          anywhere: {sources: [anywhere.cu], archs: {cuda: [sm_80+PTX]}}
          blackwell: {sources: [blackwell.cu], archs: {cuda: [sm_100a]}}
    """)
    listed = "include(Archmatrix)\nadd_library(demo SHARED)\narchmatrix_add_kernels(demo)"
    cmake_lists(project, listed, languages="CUDA")
    project.said = project.archmatrix("build", "fat").text
    return project


def test_each_kernel_has_its_own_code_and_the_summary_says_so(fat):
    manifest = fat.manifest("fat")
    assert (manifest["audit"], manifest["warnings"]) == ("verified", [])
    assert manifest["code_forms"] == [["compute_80", "sm_80"], ["sm_89"], ["sm_90a"]]
    assert code_by_kernel(fat, "fat")["hopper"] == {"sm_90a"}
    assert "hopper is compiled for sm_90a" in fat.said
    assert "blackwell is left out: none of its archs (sm_100a) runs on sm_75, sm_80" in fat.said


def test_load_claims_only_the_kernels_that_have_code_for_the_chip(fat):
    def kernels(target):
        return archmatrix.load(fat.root / "artifacts", target).kernels

    assert kernels("sm_86") == ["anywhere"]
    assert kernels("sm_90") == ["hopper", "anywhere"]
    assert kernels("fat") == ["hopper", "ada", "anywhere"]
    with pytest.raises(archmatrix.Error, match=r"hopper for sm_90a.* does not run on sm_75"):
        kernels("sm_75")


def test_a_kernel_is_neither_tested_nor_reported_as_run_on_a_chip_that_it_lacks(fat, tmp_path):
    machine = {"LD_LIBRARY_PATH": stand_in_gpus.install(tmp_path), "GPU": 89}
    assert "1 passed and 1 skipped" in fat.archmatrix("test", "fat", **machine).text
    fat.archmatrix("report")
    (entry,) = json.loads((fat.root / "build/report/report.json").read_text())["builds"]
    assert entry["kernels"]["anywhere"]["state"] == "hardware"
    assert entry["kernels"]["hopper"]["state"] == "built"
    assert "its code, for sm_90a, does not run on sm_89" in entry["kernels"]["hopper"]["reason"]
    assert "compiled for sm_80+PTX" in (fat.root / "build/report/report.md").read_text()


def test_other_archs_make_the_artifact_stale(fat):
    fat.edit("matrix.yaml", "[sm_89]", "[sm_86]")
    said = fat.archmatrix("test", "fat", expect=1, **NO_BUILD).text
    fat.edit("matrix.yaml", "[sm_86]", "[sm_89]")
    assert "its kernels or their lists of sources changed" in said


def test_a_chip_may_get_a_generic_target(project):
    write_kernels(project, "family", "instinct")
    project.matrix("""
        backends: {rocm: {targets: [{name: fat, archs: [gfx942, gfx1100, gfx1101]}]}}
        kernels:
          family: {sources: [family.cu], archs: {rocm: [gfx11-generic]}}
          instinct: {sources: [instinct.cu], archs: {rocm: [gfx90a, gfx942]}}
    """)
    project.archmatrix("build", "fat")
    assert project.manifest("fat")["audit"] == "verified"
    assert code_by_kernel(project, "fat") == {"family": {"gfx11-generic"}, "instinct": {"gfx942"}}


def test_a_kernel_is_held_to_its_archs_and_no_other_source_may_borrow_them(project):
    write_kernels(project, "hopper", "other")
    project.matrix("""
        backends: {cuda: {targets: [sm_90+PTX]}}
        kernels: {hopper: {sources: [hopper.cu], archs: {cuda: [sm_90a]}}}
    """)
    by_hand = """
        add_library(demo SHARED hopper.cu)
        add_library(other SHARED other.cu)
        set_property(TARGET other PROPERTY CUDA_ARCHITECTURES 90a-real)
    """
    cmake_lists(project, by_hand, languages="CUDA")
    said = project.archmatrix("build", "sm_90+PTX", expect=1).text
    assert "hopper.cu (kernel hopper): asked for sm_90a, found sm_90+PTX" in said
    assert "other.cu: asked for sm_90+PTX, found sm_90a" in said


def test_relocatable_code_is_linked_for_its_archs(project):
    write_kernels(project, "hopper", "other")
    project.matrix("""
        backends: {cuda: {targets: [sm_90]}}
        kernels:
          hopper: {sources: [hopper.cu], flags: [-rdc=true], archs: {cuda: [sm_90a]}}
          other: {sources: [other.cu], flags: []}
    """)
    project.archmatrix("build", "sm_90")
    assert code_by_kernel(project, "sm_90") == {"hopper": {"sm_90a"}, "other": {"sm_90"}}
    project.edit("matrix.yaml", "flags: []", "flags: [-rdc=true]")
    assert "has one device link" in project.archmatrix("build", "sm_90", expect=1).text
