"""`archmatrix init` on a project with a setup.py, which it runs against stand-ins."""

import re
import shutil
import textwrap
import zipfile

import yaml

from archmatrix.system import toml
from packing import installed, wheel_of
from python_modules import BINDING, LEVEL
from support import REPO, Project

BUILD_SYSTEM = """
[build-system]
requires = ["archmatrix"]
build-backend = "archmatrix.buildapi"
"""
START = """
import os, subprocess, torch
from setuptools import find_packages, setup
from torch.utils import cpp_extension
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension
"""


def init(project, script, *sources):
    project.write("setup.py", START + textwrap.dedent(script))
    project.write("demo/__init__.py", "")
    for name in sources:
        project.write(name, "#include <torch/library.h>")
    said = project.archmatrix("init").text
    project.archmatrix("validate")
    return said, yaml.safe_load((project.root / "matrix.yaml").read_text())


def test_init_and_one_table_replace_a_setup_py(project, tmp_path):
    project.write("src/demo/__init__.py", '__version__ = "1.2"\ndef main(): print("hello")')
    project.write("src/demo/parts/__init__.py", "from .. import _core")
    project.write("src/demo/table.json", "{}")
    project.write("README.md", "# Démo")
    project.write("CMakeLists.txt", "message(FATAL_ERROR unused)")
    project.write("setup.cfg", "[metadata]\nlong_description = file: README.md\n")
    project.write("pyproject.toml", "# mine\n[tool.ruff]\nline-length = 99\n")
    project.write("csrc/core.cpp", BINDING % {"name": "_core", "kernel": "level"})
    project.write(
        "csrc/level.cpp", "#include <four.h>\n" + LEVEL.replace("1", "FOUR * SCALE + ONE")
    )
    project.write("include/four.h", "#define FOUR 4")
    project.write(
        "setup.py",
        """
        import os
        from setuptools import Extension, find_packages, setup
        open("src/demo/_stamp.py", "w").close()
        core = Extension(
            "demo._core",
            ["csrc/core.cpp", "csrc/level.cpp"],
            include_dirs=[os.path.abspath("include"), "missing"],
            define_macros=[("SCALE", "10")],
            extra_compile_args=["-DONE=1", "-march=native"],
            libraries=["m"],
        )
        setup(
            name="demo", version="1.2", license="MIT", author="A", author_email="a@example.org",
            package_dir={"": "src"}, packages=find_packages("src"), package_data={"": ["*.json"]},
            entry_points={"console_scripts": ["demo = demo:main"]}, ext_modules=[core],
            extras_require={"plot": ["six>=1"]}, data_files=[],
        )
        """,
    )
    said = project.archmatrix("init").text
    assert "Running setup.py" in said
    assert "setup.py writes src/demo/_stamp.py" in said
    assert "Not carried over from setup.py: data_files" in said
    assert not (project.root / "src/demo/_stamp.py").exists()

    text = (project.root / "pyproject.toml").read_text()
    assert text.startswith("# mine\n[tool.ruff]\nline-length = 99\n")
    project.write("pyproject.toml", text + BUILD_SYSTEM)
    (project.root / "setup.py").unlink()
    project.nox("-s", "wheel")
    wheel = wheel_of(project, "demo-1.2-*.whl")
    archive = zipfile.ZipFile(wheel)
    assert "demo/table.json" in archive.namelist()
    metadata = archive.read("demo-1.2.dist-info/METADATA").decode()
    for line in (
        "License-Expression: MIT",
        "A <a@example.org>",
        'six>=1; extra == "plot"',
        "# Démo",
    ):
        assert line in metadata
    run = installed(tmp_path / "env", wheel)
    assert run("from demo.parts import _core; print(_core.call())").stdout == "41\n"
    assert project.run(tmp_path / "env/bin/demo").stdout == "hello\n"


def test_a_project_that_is_only_a_module_gets_a_wheel(project, tmp_path):
    project.write("top.cpp", BINDING % {"name": "top", "kernel": "level"} + LEVEL)
    project.write(
        "pyproject.toml", '[project]\nname = "top"\ndynamic = ["version"]\n' + BUILD_SYSTEM
    )
    script = (
        "from setuptools import *\nsetup(version='3', ext_modules=[Extension('top', ['top.cpp'])])"
    )
    project.write("setup.py", script)
    project.archmatrix("init")
    assert toml.loads((project.root / "pyproject.toml").read_text())["project"]["version"] == "3"
    (project.root / "setup.py").unlink()
    project.archmatrix("wheel")
    run = installed(tmp_path / "env", wheel_of(project))
    assert run("import top; print(top.call())").stdout == "1\n"


def test_spelt_out_targets_and_a_branch_for_rocm_are_kept(project):
    script = """
        if torch.version.hip:
            flags = ["-DON_AMD", "--offload-arch=native"]
        else:
            assert b"release 13.0," in subprocess.check_output([CUDA_HOME + "/bin/nvcc", "-V"])
            flags = ["--threads", "4", "-DLIST={1}", "-gencode", "arch=compute_70,code=sm_70"]
            flags += ["-gencode=arch=compute_80,code=sm_80", "-arch=sm_90"]
            cpp_extension.COMMON_NVCC_FLAGS.remove("-D__CUDA_NO_HALF_OPERATORS__")
        arguments = {"cxx": ["-O2", "-std=c++17"], "nvcc": flags}
        top = CUDAExtension("top", ["a.cpp", "a.cu"], extra_compile_args=arguments)
        commands = {"build_ext": BuildExtension.with_options(use_ninja=False)}
        setup(name="demo", packages=["demo"], ext_modules=[top], cmdclass=commands)
    """
    said, matrix = init(project, script, "a.cpp", "a.cu")
    assert "-std=c++17 is left out" in said
    assert "sm_70 is left out: cuda 13.0 can't compile for it" in said
    assert matrix["backends"] == {
        "cuda": {
            "targets": [{"name": "cuda", "archs": ["sm_80", "sm_90+PTX"]}],
            "cmake": {"remove_flags": ["-D__*_NO_HALF_OPERATORS__*"]},
        },
        "rocm": {"targets": [{"name": "rocm", "archs": ["gfx90a", "gfx942"]}], "hipify": True},
    }
    assert matrix["modules"]["top"]["host_flags"] == ["-O2"]
    assert matrix["kernels"]["top"]["flags"] == {"cuda": ["-DLIST={{1}"], "rocm": ["-DON_AMD"]}
    assert matrix["wheel"] == {"package": "demo", "builds": ["cuda"]}


def test_a_module_for_some_chips_gets_their_archs(project):
    script = """
        chips = os.environ["TORCH_CUDA_ARCH_LIST"].split(";")
        names = [chip.replace(".", "").replace("90", "90a") for chip in chips]
        flags = [f"-gencode=arch=compute_{name},code=sm_{name}" for name in names]
        modules = [CUDAExtension("demo._any", ["any.cu"])]
        if {"8.9", "9.0"} & set(chips):
            arguments = {"extra_compile_args": {"nvcc": flags}, "extra_link_args": ["-lcuda"]}
            modules.append(CUDAExtension("demo._fp8", ["fp8.cu"], **arguments))
        setup(name="demo", packages=["demo"], ext_modules=modules)
    """
    project.write("unrelated/other.cu", "#include <cutlass/cutlass.h>")
    said, matrix = init(project, script, "any.cu", "fp8.cu")
    assert "rocm is left out: setup.py stops with: KeyError" in said
    targets = [{"name": "cuda", "archs": ["sm_80", "sm_89", "sm_90"]}]
    assert matrix["backends"] == {"cuda": {"targets": targets, "libraries": ["driver"]}}
    assert matrix["kernels"] == {
        "any": {"sources": ["any.cu"]},
        "fp8": {"sources": ["fp8.cu"], "archs": {"cuda": ["sm_89", "sm_90a"]}},
    }


def test_the_cpus_modules_are_built_once_and_untranslatable_code_gets_no_rocm(project):
    script = """
        modules = [CppExtension("demo._op_cpu", ["op.cpp"], py_limited_api=True)]
        if torch.cuda.is_available() and not torch.backends.novel.is_on():
            modules.append(CUDAExtension("demo._op_gpu", ["op.cpp", "op.cu"]))
        setup(name="demo", packages=find_packages(), ext_modules=modules)
    """
    project.write("op.cu", '#include "lane.cuh"')
    project.write("lane.cuh", 'asm("mov.u32 %0, %%laneid;");')
    said, matrix = init(project, script, "op.cpp")
    assert "rocm is left out: the sources use inline PTX" in said
    assert "torch.backends.novel.is_on, and was told no" in said
    assert matrix["modules"] == {
        "demo._op_cpu": {"backends": ["cpu"], "sources": ["op.cpp"], "limited_api": "3.10"},
        "demo._op_gpu": {"backends": ["cuda"], "kernels": ["op_gpu"], "sources": ["op.cpp"]},
    }
    assert matrix["wheel"] == {"package": "demo"}


def test_a_module_keeps_its_cpu_version_and_the_package_that_pyproject_names(project):
    script = """
        import shutil
        sources = ["op.cpp", "op.cu"] if shutil.which("nvcc") else ["op.cpp"]
        setup(ext_modules=[CUDAExtension("_op", sources, extra_compile_args={"cxx": ["-O1"]})])
    """
    settings = '[project]\nname = "other"\nversion = "1"\n[tool.setuptools]\npackages = ["demo"]\n'
    project.write("pyproject.toml", settings)
    project.program("nvcc", "exit 1")
    _, matrix = init(project, script, "op.cpp", "op.cu")
    assert matrix["modules"]["_op"]["sources"] == {"cuda": ["op.cpp"]}
    assert matrix["kernels"]["op"] == {
        "sources": {"cuda": ["op.cu"], "cpu": ["op.cpp"]},
        "flags": {"cpu": ["-O1"]},
    }
    assert matrix["wheel"] == {"package": "demo", "builds": ["cuda"]}


def test_the_manuals_setup_py_gives_the_manuals_matrix(tmp_path):
    page = (REPO / "docs/migrating.md").read_text()
    blocks = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page))
    project = Project(tmp_path / "gated")
    for folder in ("csrc", "gated"):
        shutil.copytree(REPO / "examples/extension" / folder, project.root / folder)
    project.write("setup.py", blocks["python"])
    project.archmatrix("init")
    documented = yaml.safe_load(blocks["yaml"].replace("2.14", "2.13"))
    assert yaml.safe_load((project.root / "matrix.yaml").read_text()) == documented
