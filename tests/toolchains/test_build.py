"""GPU builds with the supplied CMake project."""

import uuid

import pytest

from building import commands, library, simple
from support import GPU_SOURCE, finished


def test_a_fat_binary_with_ptx_and_a_kernel_for_part_of_it(project):
    project.write("all.cu", GPU_SOURCE)
    project.write(
        "new.cu",
        "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900\n#error old\n#endif\n"
        "__global__ void recent() {}\n",
    )
    project.matrix("""
        project: {name: demo}
        cmake: {flags: [--use_fast_math]}
        backends: {cuda: {targets: [{name: release, archs: [sm_80, sm_90a, sm_120+PTX]}]}}
        kernels:
          all: {sources: {cuda: all.cu}}
          new: {sources: {cuda: new.cu}, targets: {cuda: [">=sm_90"]}}
    """)
    project.archmatrix("build", "release")
    assert set(project.json("inspect", library(project, "release"))["targets"]) == {
        "sm_80",
        "sm_90a",
        "sm_120+PTX",
    }
    manifest = project.manifest("release")
    assert {f["target"] for f in manifest["functions"] if f["kernel"] == "new"} == {
        "sm_90a",
        "sm_120",
    }
    assert manifest["excluded"][0]["targets"] == ["sm_80"]
    assert manifest["precision_flags"] == ["--use_fast_math"]


@pytest.mark.parametrize(
    ("backend", "flag", "found"),
    [
        ("cuda", '"-gencode=arch=compute_80,code=sm_80"', "sm_80"),
        ("rocm", "--offload-arch=gfx90a", "gfx90a"),
        ("cpu", "-march=native", "native"),
    ],
)
def test_the_audit_refuses_a_target_that_was_not_asked_for(project, backend, flag, found):
    target = simple(project, backend, kernel=f"flags: [{flag}]")
    said = project.archmatrix("build", target, expect=1).text
    assert f"asked for {target}" in said and found in said and "src/k.c" in said
    assert not (project.root / "artifacts" / target).exists()


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_a_kernel_must_yield_a_device_function(project, backend):
    target = simple(project, backend)
    project.write(
        "src/idle.cu",
        GPU_SOURCE.replace("__global__ void scale", "template <class T> __global__ void never"),
    )
    project.edit(
        "matrix.yaml", "kernels:\n", f"kernels:\n  idle: {{sources: {{{backend}: idle.cu}}}}\n"
    )
    said = project.archmatrix("build", target, expect=1).text
    assert f"kernel idle yields no device function for {target}" in said


@pytest.mark.parametrize("needs_headers", [False, True])
def test_a_compiler_is_identified_once_and_the_shortcuts_leave_no_trace(project, needs_headers):
    # The new name makes flags for which no earlier run has left an identification in the cache.
    text = "__device__ int forced();\n" if needs_headers else ""
    header = project.write(f"{uuid.uuid4()}.h", text)
    flags = f"cmake: {{flags: [-include, {header}]}}"
    simple(project, "rocm", targets=["gfx90a", "gfx942"], settings=flags)
    project.archmatrix("build", "all")
    logs = "".join(path.read_text() for path in project.root.glob("build/_records/*/*.log"))
    assert logs.count("The HIP compiler identification is") == (2 if needs_headers else 1)
    assert logs.count("HIP compiler ABI info - done") == 1
    assert not any(
        "-nogpuinc" in line for build in ("gfx90a", "gfx942") for line in commands(project, build)
    )


def test_an_id_with_a_colon_builds(project):
    simple(project, "rocm", targets=['"gfx90a:xnack+"', "gfx9-4-generic"])
    project.nox("-j", "2", "-t", "build")
    for target in ("gfx90a:xnack+", "gfx9-4-generic"):
        assert project.json("inspect", library(project, target))["targets"] == [target]
    assert "built, not run" in project.nox("-s", "test-gfx90a:xnack+").text
    dynamic = finished(["readelf", "-d", library(project, "gfx90a:xnack+")]).text
    assert "Library rpath: [$ORIGIN:$ORIGIN/../lib]" in dynamic.replace("runpath", "rpath")
