"""A matrix from `archmatrix init`, built for a GPU."""


def test_the_starter_builds_for_both_kinds_of_gpu(project):
    (project.root / "noxfile.py").unlink()
    project.archmatrix("init")
    project.nox("-s", "build-gfx942", "build-sm_90")
    for build in ("gfx942", "sm_90"):
        manifest = project.manifest(build)
        assert (manifest["kernels"], manifest["audit"]) == (["scale"], "verified")


def test_cuda_only_sources_are_hipified_where_they_can_be(project):
    (project.root / "noxfile.py").unlink()
    project.write(
        "scale.cu",
        "#include <cuda_runtime.h>\n__global__ void scale(float* x) { x[threadIdx.x] *= 2; }",
    )
    project.write(
        "lane.cu", '__global__ void lane(int* x) { asm("mov.u32 %0, %%laneid;" : "=r"(*x)); }'
    )
    assert "lane.cu is listed for cuda only: it uses inline PTX" in project.archmatrix("init").text
    project.nox("-s", "build-gfx942")
    assert project.manifest("gfx942")["kernels"] == ["scale"]
