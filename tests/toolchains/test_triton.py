"""Triton kernels, compiled by the oldest and the newest Triton, which are fetched."""

import json
import re
import textwrap
import zipfile

import pytest

from archmatrix.drivers.triton import toolchain as triton
from archmatrix.matrix import loader
from archmatrix.plan import builds
from archmatrix.toolchain import choose
from packing import package, wheel_of
from support import CPU_SOURCE, REPO

OLDEST, NEWEST = "3.1", "3.9"
KERNELS = """\
import triton
import triton.language as tl

FACTOR = tl.constexpr(2)

@triton.jit
def times(value):
    return value * FACTOR

@triton.jit
def scale(x, BLOCK: tl.constexpr):
    places = x + tl.arange(0, BLOCK)
    tl.store(places, times(tl.load(places)))

@triton.jit
def product(a, out, DEPTH, SIDE: tl.constexpr):
    square = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for step in range(DEPTH):
        total += tl.dot(tl.load(a + square + step * SIDE * SIDE), \
                        tl.load(a + square + (step + 9) * SIDE * SIDE))
    tl.store(out + square, total)

@triton.jit
def forgotten(x):
    pass
"""
AS_A_LIBRARY_WOULD = """
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            assert x.is_cuda and torch.cuda.is_available()
            warps = 1024 // torch.cuda.get_device_properties(x.device).warp_size
            scale[(1,)](x, BLOCK=2048 if torch.version.hip else 1024, num_warps=warps)
            return x.clone()
        @staticmethod
        def backward(context, gradient):
            scale[(1,)](torch.empty(64, device="cuda", dtype=torch.float16), BLOCK=64)
            return gradient
    for _ in range(2):
        Scale.apply(torch.ones(2048).cuda().requires_grad_()).sum().backward()
"""
SQUARES = "a, out = (torch.empty(8, dtype=kind) for kind in (torch.float16, torch.float32))"


def triton_project(
    project, body, version=NEWEST, backends="cuda: {targets: [sm_86]}", kernel="", top=""
):
    project.write("kernels.py", KERNELS)
    project.write(
        "launches.py",
        "import os, torch, triton\nfrom kernels import *\ndef launch():\n"
        + f"    {body.strip()}\n",
    )
    project.matrix(
        f"triton: {{version: '{version}'}}\n{top}\nbackends: {{{backends}}}\n"
        f"kernels:\n  demo: {{triton: 'launches.py:launch', {kernel}}}\n"
    )


def specialisations(project, build):
    return [function["specialisation"] for function in project.manifest(build)["functions"]]


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_forward_and_backward_are_compiled_as_each_chip_would_launch_them(project, version):
    backends = "cuda: {targets: [sm_90]}, rocm: {targets: [gfx942]}"
    triton_project(project, AS_A_LIBRARY_WOULD, version, backends)
    said = project.nox("-s", "build-all").text
    backward = "scale(float16, BLOCK=64)"
    assert specialisations(project, "sm_90") == [
        "scale(float32, BLOCK=1024, num_warps=32)",
        backward,
    ]
    assert specialisations(project, "gfx942") == [
        "scale(float32, BLOCK=2048, num_warps=16)",
        backward,
    ]
    for build in ("sm_90", "gfx942"):
        manifest = project.manifest(build)
        assert (manifest["audit"], manifest["toolchain"]["name"]) == ("verified", "triton")
        assert manifest["triton"]["unreached"] == [
            "forgotten (kernels.py:24)",
            "product (kernels.py:16)",
        ]
        assert all(
            each["registers"] and each["spills"] == 0 == each["shared_bytes"]
            for each in manifest["functions"]
        )
    assert "needs ROCm" not in said
    project.archmatrix("report")
    report = (project.root / "build/report/report.md").read_text()
    assert "| sm\\_90 | built only" in report.replace("sm_90", "sm\\_90")
    assert re.search(r"demo: scale \| gfx942 \| \d+ \| 0 \| 0", report)


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_a_compile_error_has_its_python_file_and_line(project, version):
    triton_project(project, "scale[(1,)](torch.empty(8), BLOCK=8)", version)
    project.edit("kernels.py", "value * FACTOR", "value * tl.no_such_thing")
    said = project.archmatrix("build", "sm_86", expect=1).text
    assert re.search(r"kernels.py:8: error: scale\(float32, BLOCK=8\): .*no_such_thing", said)
    assert "launched from launches.py:4" in said


@pytest.mark.parametrize(
    ("target", "launch", "message"),
    [
        (
            "sm_86",
            "SIDE=128, num_stages=4",
            r"SIDE=128.*needs [\d,]+ bytes of shared memory, and the chip has 101,376",
        ),
        (
            "gfx942",
            "SIDE=16, num_warps=32",
            r"num_warps=32.*needs 2,048 threads, and the chip has 1,024",
        ),
        ("sm_100", "SIDE=64", r"needs \d+ columns of tensor memory, and the chip has 32"),
    ],
)
def test_what_the_chip_would_refuse_fails_with_both_figures(project, target, launch, message):
    small = "triton: {chips: {sm_100: {tensor_memory: 32}}}"
    backends = f"cuda: {{targets: [sm_86, sm_100], {small}}}, rocm: {{targets: [gfx942]}}"
    triton_project(project, f"{SQUARES}; product[(1,)](a, out, 8, {launch})", backends=backends)
    assert re.search(message, project.archmatrix("build", target, expect=1).text)


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_autotune_configs_that_do_not_fit_are_listed_until_none_does(project, version):
    configs = "[triton.Config({'SIDE': side}, num_stages=4) for side in SIDES]"
    body = (
        f"SIDES = (16, 32, 128); {SQUARES}; "
        f"triton.autotune({configs}, key=['DEPTH'])(product)[(1,)](a, out, 8)"
    )
    triton_project(project, body, version)
    assert "does not fit sm_86: product(" in project.archmatrix("build", "sm_86").text
    (misfit,) = project.manifest("sm_86")["triton"]["misfits"]
    assert "SIDE=128" in misfit["specialisation"] and len(specialisations(project, "sm_86")) == 2
    project.edit("launches.py", "(16, 32, 128)", "(128, 128)")
    said = project.archmatrix("build", "sm_86", expect=1).text
    assert "none of its autotune configs fits" in said


def test_spills_are_held_to_the_budget(project):
    triton_project(
        project,
        f"{SQUARES}; product[(1,)](a, out, 8, SIDE=128, num_warps=1, num_stages=1)",
        kernel="budget: {spills: 0}",
    )
    assert re.search(
        r"SIDE=128.* has spills = [1-9]\d*, over its budget of 0",
        project.archmatrix("build", "sm_86", expect=1).text,
    )


def test_a_function_that_launches_nothing_or_raises_is_an_error(project):
    triton_project(project, "pass")
    assert "launched no Triton kernel" in project.archmatrix("build", "sm_86", expect=1).text
    project.edit("launches.py", "pass", "import absent")
    said = project.archmatrix("build", "sm_86", expect=1).text
    assert "launches.py:4: error: ModuleNotFoundError" in said and "Install absent" in said


def test_it_is_stale_after_a_change_to_anything_that_it_read(project):
    body = (
        "scale[(1,)](torch.empty(8), "
        "BLOCK=int(open('block.txt').read()) * int(os.environ.get('WIDER', 1)))"
    )
    triton_project(project, body)
    project.write("block.txt", "8")

    def built(**env):
        project.archmatrix("build", "sm_86", **env)
        (entry,) = project.manifest("sm_86")["files"]
        return entry["sha256"]

    seen = [built()]
    assert "up to date" in project.archmatrix("build", "sm_86").text
    assert project.manifest("sm_86")["sources"] == ["block.txt", "kernels.py", "launches.py"]
    project.edit("kernels.py", "constexpr(2)", "constexpr(3)")
    assert "is stale" in project.archmatrix("test", "sm_86", expect=1, ARCHMATRIX_NO_BUILD=1).text
    seen.append(built())
    project.write("block.txt", "256")
    assert len({*seen, built(), built(WIDER=2)}) == 4


@pytest.mark.parametrize(
    ("looking", "name"),
    [
        ("os.path.exists('tuned/a.json')", "tuned/a.json"),
        ("__import__('pathlib').Path('tuned/a.json').is_file()", "tuned/a.json"),
        ("__import__('glob').glob('tuned/*.json')", "tuned/a.json"),
        ("__import__('importlib.util').util.find_spec('tuned.table')", "tuned/table.py"),
    ],
)
def test_it_is_stale_when_something_appears_that_it_looked_for(project, looking, name):
    triton_project(project, f"scale[(1,)](torch.empty(8), BLOCK=256 if {looking} else 8)")
    project.write("tuned/__init__.py", "")
    project.archmatrix("build", "sm_86")
    assert "up to date" in project.archmatrix("build", "sm_86").text
    project.write(name, "")
    assert "is stale" in project.archmatrix("test", "sm_86", expect=1, ARCHMATRIX_NO_BUILD=1).text
    project.archmatrix("build", "sm_86")
    assert specialisations(project, "sm_86") == ["scale(float32, BLOCK=256)"]


def test_one_build_holds_both_kinds_and_a_wheel_only_the_native(project):
    backends = "cuda: {targets: [sm_86]}, cpu: {targets: [x86-64]}"
    body = "open('build/runs', 'a').write('x'); scale[(1,)](torch.empty(8), BLOCK=8)"
    triton_project(project, body, backends=backends, top=package(project))
    project.edit(
        "matrix.yaml", "kernels:", "kernels:\n  native: {sources: {cuda: [k.cu], cpu: [k.cpp]}}"
    )
    project.write("k.cu", "__global__ void first() {}")
    project.write("k.cpp", CPU_SOURCE)
    said = project.archmatrix("wheel").text
    assert "demo is left out: it is a Triton kernel, and Triton does not serve cpu" in said
    assert {function["kernel"] for function in project.manifest("sm_86")["functions"]} == {
        "native",
        "demo",
    }
    assert not [name for name in zipfile.ZipFile(wheel_of(project)).namelist() if "cubin" in name]
    project.edit("k.cu", "first", "second")
    assert "built" in project.archmatrix("build", "sm_86").text
    assert (project.root / "build/runs").read_text() == "x"


def test_the_floor_compiles_with_the_oldest_and_names_what_it_does_not_know(project):
    backends = f"cuda: {{targets: [sm_86, sm_100], floors: {{triton: '{OLDEST}'}}}}"
    triton_project(project, "scale[(1,)](torch.empty(8), BLOCK=8)", backends=backends)
    said = project.nox("-s", "floor-cuda").text
    assert "sm_100: not covered: triton 3.1.0 does not know sm_100" in said
    assert "the floor 3.1 is proved with triton 3.1.0, for 1 of 2 targets" in said
    assert "floor-cuda (Triton): proved" in project.archmatrix("report").text
    assert "floor-cuda" in project.archmatrix("ci", "github").stdout
    # tl.gather is new in 3.2.
    project.edit("kernels.py", "value * FACTOR", "tl.gather(value, tl.arange(0, 8), 0)")
    project.archmatrix("floor", "cuda", expect=1)

    project.archmatrix("lock")
    parts = {
        part["name"] for part in json.loads((project.root / "matrix.lock").read_text())["parts"]
    }
    assert parts == {f"triton {OLDEST}", f"triton {NEWEST}"}
    project.archmatrix("build", "sm_86")
    project.edit("matrix.yaml", NEWEST, OLDEST)
    assert "does not know sm_100" in project.archmatrix("build", "sm_100", expect=3).text


def folder_of_triton(project, version):
    triton_project(project, "pass", version)
    matrix = loader.load(project.root / "matrix.yaml")
    return triton.for_backend(matrix, matrix.backends["cuda"]).root.removesuffix("/triton")


def test_the_installed_triton_is_the_default(project):
    site = folder_of_triton(project, NEWEST)
    triton_project(project, "scale[(1,)](torch.empty(8), BLOCK=8)")
    project.edit("matrix.yaml", "triton: {version", "x-triton: {version")
    assert "Triton is not installed" in project.archmatrix("build", "sm_86", expect=3).text
    assert "triton 3.9.0 (system)" in project.archmatrix("build", "sm_86", PYTHONPATH=site).text


def test_the_examples_softmax_is_right_in_tritons_interpreter(project):
    script = """
        import torch
        from example_kernels import softmax
        for columns in (1, 1000, 5000):
            x = torch.randn(3, columns + 7)[:, :columns]
            x[0, : columns - 1] = -torch.inf
            out = torch.empty(3, columns)
            softmax._softmax_rows.fn[(3,)](x, out, x.stride(0), out.stride(0), columns, BLOCK=1024)
            torch.testing.assert_close(out, torch.softmax(x, 1))
    """
    path = f"{folder_of_triton(project, NEWEST)}:{REPO / 'native/python'}"
    project.python(project.write("check.py", script), PYTHONPATH=path, TRITON_INTERPRET=1)


def toolchain_and_limits(project, backend, version):
    matrix = loader.load(
        project.matrix(f"backends: {{{backend}: {{toolkits: {{it: '{version}'}}}}}}")
    )
    build = builds.find(matrix, {"cuda": "sm_90", "rocm": "gfx942"}[backend])
    return choose.for_build(
        matrix, build, constrain=lambda needs: needs
    ), lambda chip: build.backend.chip_facts(chip)["shared_bytes"]


def test_nvidias_limits_are_those_of_its_occupancy_calculator(project):
    toolchain, limit = toolchain_and_limits(project, "cuda", "13.0")
    source = """
        #include <cuda_occupancy.h>
        #include <cstdio>
        #include <cstdlib>
        int main(int, char** words) {
          cudaOccDeviceProp chip;
          chip.computeMajor = atoi(words[1]) / 10, chip.computeMinor = atoi(words[1]) % 10;
          for (size_t wanted = 400 << 10;; wanted -= 1024) {
            size_t size = wanted;
            if (cudaOccAlignUpShmemSizeVoltaPlus(&size, &chip) == CUDA_OCC_SUCCESS)
              return !printf("%zu", size);
          }
        }
    """
    project.run(toolchain.compiler, project.write("most.cpp", source), "-o", "most")
    for number in (70, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121):
        reserved = 1024 if number >= 80 else 0  # for the driver
        assert int(project.run("./most", number).stdout) - reserved == limit(f"sm_{number}"), number


def test_amds_limits_are_those_of_its_compiler(project):
    toolchain, limit = toolchain_and_limits(project, "rocm", "7.2")
    source = project.write(
        "large.cl",
        "kernel void k(global int* i) { volatile local char all[1 << 20]; all[*i] = 1; }",
    )
    for chip in (
        "gfx908",
        "gfx90a",
        "gfx942",
        "gfx950",
        "gfx1030",
        "gfx1100",
        "gfx1151",
        "gfx1201",
        "gfx1250",
    ):
        options = [
            "--no-default-config",
            "--target=amdgcn-amd-amdhsa",
            f"-mcpu={chip}",
            "-nogpulib",
            "-c",
        ]
        said = project.run(toolchain.compiler, *options, source, expect=1).stderr
        assert f"exceeds limit ({limit(chip)})" in said


def test_a_kernels_argument_may_have_any_name(project):
    triton_project(project, "named[(1,)](function=torch.empty(1), tuner=2)")
    kernel = """
        @triton.autotune([triton.Config({})], key=[])
        @triton.jit
        def named(function, tuner):
            tl.store(function, tuner)
    """
    project.write("kernels.py", KERNELS + textwrap.dedent(kernel))
    project.archmatrix("build", "sm_86")
    assert [about.partition("(")[0] for about in specialisations(project, "sm_86")] == ["named"]
