"""Builds for several Pythons, and for a torch of each toolkit."""

import re
import sys
import zipfile

import pytest

from building import library, simple, use_cache
from packing import package, wheel_of
from python_modules import BINDING
from servers import Server
from support import finished

RUNNING = f"3.{sys.version_info.minor}"
OTHER = "3.13" if RUNNING != "3.13" else "3.12"
ABIS = [f"cp{version.replace('.', '')}" for version in (RUNNING, OTHER)]
KERNEL = """
    __global__ void twice(float* x) { x[threadIdx.x] *= 2; }
    extern "C" int unused() { return 0; }
"""
LAUNCHING = """
    __managed__ int result;
    __global__ void store() { result = 42; }
    extern "C" int answer() { store<<<1, 1>>>(); cudaDeviceSynchronize(); return result; }
"""
TEST = """
    import sys
    from demo import _core
    def test_it():
        assert _core.call() == sys.version_info.minor
"""


@pytest.fixture
def pythons(project):
    project.matrix(
        f"""
        {package(project)}
        python: {{versions: ["{RUNNING}", "{OTHER}"]}}
        test: {{pytest: [tests]}}
        backends: {{cpu: {{targets: [x86-64]}}}}
        modules: {{demo._core: {{sources: [bind.cpp, minor.cpp], kernels: [twice]}}}}
        kernels: {{twice: {{sources: [twice.cpp]}}}}
        """
    )
    project.write("python/demo/__init__.py", "")
    project.write("bind.cpp", BINDING % {"name": "_core", "kernel": "minor"})
    minor = '#include <Python.h>\nextern "C" int minor() { return PY_MINOR_VERSION; }\n'
    project.write("minor.cpp", minor)
    project.write("twice.cpp", "int twice(int x) { return 2 * x; }\n")
    project.write("tests/test_it.py", TEST)
    return project


def test_each_python_gets_a_wheel_that_is_tested_under_it(pythons):
    said = pythons.nox("-s", "test-wheel").text
    for version, abi in zip((RUNNING, OTHER), ABIS, strict=True):
        wheel = wheel_of(pythons, f"*-{abi}-{abi}-*.whl")
        assert f"{wheel.name} with Python {version}: 1 passed" in said
    pythons.env["PYTHONPATH"] = pythons.root / "python"
    assert "1 passed" in pythons.nox("-s", f"test-x86-64-{ABIS[1]}").text


def test_pythons_share_each_compile_that_reads_none_of_their_headers(pythons, tmp_path):
    pythons.edit("matrix.yaml", "cpu: {targets: [x86-64]}", "cuda: {targets: [sm_90]}")
    pythons.edit("matrix.yaml", "twice.cpp", "twice.cu")
    pythons.write("twice.cu", KERNEL)
    use_cache(pythons, "ccache", tmp_path)
    pythons.archmatrix("build", "sm_90")
    pythons.archmatrix("build", f"sm_90-{ABIS[1]}", CCACHE_STATSLOG=tmp_path / "log")
    results = re.split(r"(?m)^# ", (tmp_path / "log").read_text())[1:]
    hits = [text.split()[0].rpartition("/")[2] for text in results if "_cache_hit" in text]
    assert (hits, len(results)) == (["twice.cu"], 3)
    assert [pythons.manifest(f"sm_90-{abi}")["python_abi"] for abi in ABIS] == ABIS


def test_installing_a_builds_toolchain_fetches_its_python(pythons):
    said = pythons.archmatrix("toolchain", "install", f"x86-64-{ABIS[1]}").stdout
    _, _, program = said.strip().rpartition(f"Python {OTHER} is at ")
    assert finished([program, "--version"]).stdout.startswith(f"Python {OTHER}.")


def test_a_limited_module_is_built_once_and_tested_under_each_python(pythons):
    pythons.edit("matrix.yaml", "kernels: [twice]", 'kernels: [twice], limited_api: "3.10"')
    pythons.write("tests/test_it.py", TEST.replace("== sys.version_info.minor", "> 9"))
    said = pythons.archmatrix("test-wheel").text
    assert "-cp310-abi3-" in wheel_of(pythons).name
    assert re.findall(r"with Python (\S+): 1 passed .* on its build x86-64", said) == [
        RUNNING,
        OTHER,
    ]


def test_builds_that_turn_out_to_suit_every_python_give_one_wheel(pythons):
    pythons.edit("matrix.yaml", "sources: [bind.cpp, minor.cpp], ", "")
    pythons.write("tests/test_it.py", "def test_it(artifact): artifact.library('demo._core')")
    said = pythons.archmatrix("test-wheel", f"--only=x86-64-{ABIS[1]}").text
    assert f"{wheel_of(pythons, '*-py3-none-*.whl').name} with Python {OTHER}: 1 passed" in said


def test_a_packed_wheel_for_cuda_is_simulated_though_it_has_a_build_for_the_cpu(project):
    wheel = package(project).replace("}", ", split: [backend]}")
    backends = "backends: {cuda: {targets: [sm_90]}, cpu: {targets: [x86-64]}}"
    kernels = "kernels: {k: {sources: {cuda: [k.cu], cpu: [k.cpp]}}}"
    project.matrix("\n".join([wheel, backends, kernels, "test: {pytest: [tests]}"]))
    project.write("k.cpp", 'extern "C" int answer() { return 1; }')
    project.write("k.cu", LAUNCHING)
    project.write("tests/test_it.py", "import demo\ndef test_it(): assert demo.answer() == 42")
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.archmatrix("wheel")
    said = project.archmatrix(
        "test-wheel", "--packed", "--only=sm_90", ARCHMATRIX_NO_BUILD="1"
    ).text
    assert "1 passed and 0 skipped, on its build sm_90; simulated" in said


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            'backends: {cuda: {targets: [sm_70], toolkits: {a: "12", b: "13"}}}',
            "sm_70-b can never work: sm_70 needs toolkit <13",
        ),
        (
            'backends: {cuda: {targets: [sm_80], floors: {toolkit: "13"}, toolkits: {a: "12"}}}',
            "sm_80-a can never work: no toolkit meets both",
        ),
        (
            'torch: {versions: ["2.8", "2.14"]}\n'
            'backends: {cuda: {targets: [sm_80], toolkits: {a: "12", b: "13"}}}',
            "sm_80-b-torch2.8 can never work: torch 2.8 was released for cuda 12.8, and not for b",
        ),
        (
            'python: {versions: ["3.11"]}\nbackends: {cpu: {targets: [x86-64]}}\n'
            'modules: {m: {kernels: [k], limited_api: "3.12"}}',
            "Python 3.11 can't import m",
        ),
    ],
)
def test_what_can_never_build_fails_validate(project, text, said):
    project.write("k.cpp", "")
    project.matrix(f"{text}\nkernels: {{k: {{sources: [k.cpp]}}}}")
    printed = project.archmatrix("validate", expect=2).text
    assert said in printed
    assert printed.count("can never work") == 1


def test_device_code_is_compressed_as_far_as_the_oldest_driver_allows(project):
    backend = (
        'backends: {cuda: {targets: [sm_90], toolkits: {cu: "12.9"}, floors: {driver: "525"}}}'
    )
    project.matrix(f"{backend}\nkernels: {{k: {{sources: [k.cu]}}}}")
    project.write(
        "k.cu", "".join(KERNEL.splitlines()[1].replace("twice", f"k{n}") for n in range(40))
    )

    def built():
        project.archmatrix("build", "sm_90")
        size = (project.root / "artifacts/sm_90-cu/lib/libkernels.so").stat().st_size
        return size, project.manifest("sm_90-cu").get("driver_need", {}).get("driver")

    plain, _ = built()
    project.edit("matrix.yaml", "kernels:", "wheel: {package: demo}\nkernels:")
    with_lz4, need = built()
    assert with_lz4 < plain
    assert need is None
    project.edit("matrix.yaml", '"525"', '"560"')
    with_zstd, need = built()
    assert with_zstd < with_lz4
    assert need == "550.54.14"


@pytest.mark.parametrize(
    ("rocm", "flag", "is_compressed"),
    [("6.2", "", False), ("7.2", "", True), ("7.2", "--no-offload-compress", False)],
)
def test_amds_code_is_compressed_where_its_runtime_can_unpack_it(
    project, rocm, flag, is_compressed
):
    toolkits = f'toolkits: {{amd: "{rocm}"}}'
    simple(
        project, "rocm", top="wheel: {package: demo}", settings=toolkits, kernel=f"flags: [{flag}]"
    )
    project.archmatrix("build", "gfx942")
    assert (b"CCOB" in library(project, "gfx942-amd").read_bytes()) == is_compressed
    assert project.manifest("gfx942-amd")["audit"] == "verified"


TWO_TOOLKITS = """
    torch: {versions: ["%s"]}
    backends:
      cuda:
        targets: [sm_90]
        toolkits: {cu13: "13.0", cu12: "12.9"}
        toolchain: {torch: {released: {"2.99": ["13.0", "12.6"]}}}
    kernels: {k: {sources: [k.cu]}}
"""


def publish_small_torch(folder, label="cu126", flavour="cuda", toolkit="12.6"):
    """Lay out an index like PyTorch's, with a torch whose libraries export one function."""
    version = f"2.99.0+{label}"
    source = "namespace c10 { int only_for_12() { return 12; } }"
    (folder / "c10.cpp").write_text(source)
    finished(["g++", "-shared", "-fPIC", "c10.cpp", "-o", "c10.so"], cwd=folder)
    metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
    contents = {
        "torch/version.py": f"__version__ = '{version}'\n{flavour} = '{toolkit}'\n",
        "torch/utils/cpp_extension.py": "COMMON_NVCC_FLAGS = []\nCOMMON_HIPCC_FLAGS = []\n",
        "torch/include/torch/csrc/api/include/torch/all.h": "",
        f"torch-{version}.dist-info/METADATA": metadata,
    }
    for name in ("c10", f"c10_{flavour}", "torch", "torch_cpu", f"torch_{flavour}", "torch_python"):
        contents[f"torch/lib/lib{name}.so"] = (folder / "c10.so").read_bytes()
    (folder / label / "torch").mkdir(parents=True)
    wheel = folder / f"{label}/torch/torch-{version}-py3-none-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in contents.items():
            archive.writestr(zipfile.ZipInfo(name), data)


def test_another_cuda_gets_its_torch_from_pytorch_s_index_or_else_a_stand_in(project, tmp_path):
    server = Server(tmp_path / "index")
    publish_small_torch(server.folder)
    project.env["ARCHMATRIX_TORCH_INDEX"] = server.url
    project.write(
        "k.cu",
        KERNEL + "namespace c10 { int only_for_12(); }\nint f() { return c10::only_for_12(); }",
    )
    project.matrix(TWO_TOOLKITS % "2.99")
    project.archmatrix("build", "sm_90-cu12")
    manifest = project.manifest("sm_90-cu12-torch2.99")
    assert (manifest["audit"], manifest["torch"]["toolkit"]) == ("verified", "12")

    project.matrix(TWO_TOOLKITS % "2.14")
    said = project.archmatrix("build", "sm_90-cu12", expect=1).text
    assert "torch 2.14+cu126 can't be had from PyTorch's index" in said
    assert "only_for_12" in said
    project.write(
        "k.cu",
        KERNEL
        + "#include <c10/cuda/CUDAFunctions.h>\nint f() { return c10::cuda::device_count(); }",
    )
    project.archmatrix("build", "sm_90-cu12")
    server.close()
    manifest = project.manifest("sm_90-cu12-torch2.14")
    assert manifest["toolchain"]["version"].startswith("12.9")
    assert (manifest["audit"], manifest["torch"]["toolkit"]) == ("unverified", "12")
    assert "unchecked for cuda 12" in manifest["unverified"][0]


def test_a_rocm_gets_its_torch_from_pytorch_s_index_ahead_of_the_build(project, tmp_path):
    server = Server(tmp_path / "index")
    publish_small_torch(server.folder, label="rocm7.2", flavour="hip", toolkit="7.2.1")
    project.write("k.hip", f"#include <hip/hip_runtime.h>\n{KERNEL}")
    project.matrix("""
        torch: {versions: ["2.99"]}
        backends:
          rocm:
            targets: [gfx942]
            toolkits: {rocm7: "7.2"}
            toolchain: {torch: {released: {"2.99": ["7.2"]}}}
        kernels: {k: {sources: [k.hip]}}
    """)
    project.env["ARCHMATRIX_TORCH_INDEX"] = server.url
    project.archmatrix("toolchain", "install", "gfx942")
    server.close()
    said = project.archmatrix("build", "gfx942").text
    assert "against torch 2.99.0 (rocm 7.2), fetched" in said
    manifest = project.manifest("gfx942-rocm7-torch2.99")
    assert (manifest["audit"], manifest["torch"]["toolkit"]) == ("verified", "7")
