"""A kernel with a build.toml, opened by the real `kernels` package."""

import json
import sys

import pytest
import yaml

from support import finished

BUILD_TOML = """
    [general]
    name = "add-one"
    version = 3
    license = "MIT"
    backends = ["cpu", "metal"]
    [general.hub]
    repo-id = "me/add-one"
    [torch]
    src = ["torch-ext/binding.cpp"]
    [kernel.plain]
    backend = "cpu"
    depends = ["torch"]
    cxx-flags = ["-std=c++17", "-DSTEP=1"]
    src = ["cpu/add.cpp", "csrc/add.h"]
    [kernel.apple]
    backend = "metal"
    depends = ["torch"]
    src = ["metal/add.mm"]
"""
FOR_CUDA = """
    [general.cuda]
    minver = "12.6"
    [torch.stable-abi]
    cuda = "2.9"
    cpu = "2.11"
    [kernel.hopper]
    backend = "cuda"
    depends = ["torch", "cutlass_3_9"]
    cuda-capabilities = ["10.0a", "8.5"]
    cuda-minver = "12.8"
    cuda-flags = ["-O3"]
    include = ["cuda"]
    src = ["cuda/add.cu"]
"""
BINDING = """
    #include <torch/library.h>
    #include "add.h"
    #include "registration.h"
    TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ops) {
    #if defined(CPU_KERNEL)
      ops.def("add", &add);
    #endif
    }
    REGISTER_EXTENSION(TORCH_EXTENSION_NAME)
"""
TEST = """
    import add_one, kernels
    def test_it(artifact):
        assert kernels.get_kernel("me/add-one", version=3).ops.add(1) == add_one.ops.add(1) == 2
"""


@pytest.fixture
def project(project):
    project.write("build.toml", BUILD_TOML)
    project.write("csrc/add.h", "long add(long x);\n")
    project.write("cpu/add.cpp", '#include "add.h"\nlong add(long x) { return x + STEP; }\n')
    project.write("torch-ext/binding.cpp", BINDING)
    project.write("torch-ext/add_one/__init__.py", "from ._ops import ops\n")
    project.write("tests/test_it.py", TEST)
    return project


def test_kernels_opens_what_init_and_the_hub_session_make(project, tmp_path):
    install = ["uv", "pip", "install", f"--python={sys.executable}", "--target=site", "kernels"]
    finished(install, cwd=tmp_path)
    project.env |= {"PYTHONPATH": tmp_path / "site", "HF_HUB_OFFLINE": "1"}
    assert "The kernels for metal are left out" in project.archmatrix("init").text
    project.edit("matrix.yaml", "kernels:", "cmake: {host_flags: [-O0]}\nkernels:")
    project.nox("-s", "hub")

    (variant,) = (project.root / "dist/hub/build").iterdir()
    assert variant.name == "torch213-cxx11-cpu-x86_64-linux"
    assert json.loads((variant / "metadata.json").read_text())["version"] == 3
    script = "import kernels, pathlib\nk = kernels.get_local_kernel(pathlib.Path('dist/hub'))\n"
    done = project.python("-c", script + "print(k.ops.add(41))")
    assert (done.stdout, "digest" in done.text) == ("42\n", False)
    assert "1 passed" in project.archmatrix("test", "x86-64-v2").text

    project.write("torch-ext/add_one/more.py", "")
    stale = project.archmatrix("hub", ARCHMATRIX_NO_BUILD="1", expect=1).text
    assert "and with that its namespace" in stale


def test_init_translates_a_kernel_for_cuda(project):
    project.write("build.toml", BUILD_TOML + FOR_CUDA)
    project.write("cuda/add.cu", "#include <cublas_v2.h>\n")
    assert "names CUTLASS 3.9" in project.archmatrix("init").text
    project.archmatrix("validate")
    matrix = yaml.safe_load((project.root / "matrix.yaml").read_text())
    assert matrix["torch"] == {"stable_abi": "2.11"}
    cuda = matrix["backends"]["cuda"]
    assert cuda["targets"] == [{"name": "cuda", "archs": ["sm_100a"]}]
    assert cuda["libraries"] == ["cublas", "cutlass", "driver"]
    assert cuda["floors"] == {"toolkit": "12.6"}
    assert matrix["kernels"]["hopper"] == {
        "sources": {"cuda": ["cuda/add.cu"]},
        "include_dirs": ["cuda", "csrc"],
        "flags": ["-O3"],
        "archs": {"cuda": ["sm_100a"]},
        "floors": {"cuda": {"toolkit": "12.8"}},
    }


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [('name = "add-one"', "", "lacks the key 'name'"), ("[torch]", "[torch", "build.toml: ")],
)
def test_a_broken_build_toml_is_named_and_nothing_is_written(project, old, new, said):
    project.edit("build.toml", old, new)
    assert said in project.archmatrix("init", expect=2).text
    assert not (project.root / "matrix.yaml").exists()
