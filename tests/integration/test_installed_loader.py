"""An installed wheel where there is no device, and after a packager or freezer has been at it.

Its one real build is for the CPU. Those for GPUs are relabelled copies.
"""

import json
import shutil
import sysconfig
import zipfile

import pytest

import stand_in_gpus
from archmatrix.matrix import loader
from archmatrix.runtime import torch_builds
from archmatrix.system import files
from archmatrix.wheel import testing
from building import simple
from packing import package, wheel_of
from support import Project

SOURCE = """
    #include <Python.h>
    extern "C" int answer() { return 42; }
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", nullptr, -1};
    PyMODINIT_FUNC PyInit_fast() { return PyModule_Create(&definition); }
"""
IMPORT = """
import pathlib
from demo._kernels.runtime import choose
module = choose.import_module("demo/_kernels/artifacts", "demo.fast")
print(pathlib.Path(module.__file__).parents[1].name)
"""
CALL = "import demo; print(demo.answer())"
BACKENDS = loader.default().backends


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    top = stand_in_gpus.install(tmp_path_factory.mktemp("installed"))
    project = Project(top / "project")
    headers = f"include_dirs: [{sysconfig.get_path('include')}]"
    simple(project, targets=["x86-64"], top=package(project), kernel=headers)
    project.write("src/k.cpp", SOURCE)
    project.archmatrix("wheel")
    zipfile.ZipFile(wheel_of(project)).extractall(top / "site")
    return top


class Site:
    """A copy of the installed wheel, on a machine with no GPU until a test gives it one."""

    def __init__(self, project, unpacked):
        self.project = project
        shutil.copytree(unpacked / "site/demo", project.root / "demo")
        self.artifacts = project.root / "demo/_kernels/artifacts"
        self.library = self.artifacts / "x86-64/lib/libdemo.so"
        self._real = unpacked / "site/demo/_kernels/artifacts/x86-64"
        project.env |= {"LD_LIBRARY_PATH": unpacked, "HIP_VISIBLE_DEVICES": ""}

    def holds(self, *names, **fields):
        shutil.rmtree(self.artifacts)
        for name in names:
            self.add(name, **fields)

    def add(self, name, modules=("demo.fast",), **fields):
        """Add a build whose name lists its targets."""
        folder = shutil.copytree(self._real, self.artifacts / name)
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["backend"] = {"sm_": "cuda", "gfx": "rocm", "x86": "cpu"}[name[:3]]
        manifest |= {"id": name, "targets": name.split(","), **fields}
        manifest["toolchain"]["version"] = "12.9"
        manifest["loaders"] = {key: BACKENDS[key].for_loading() for key in ("cuda", "rocm", "cpu")}
        manifest["modules"] = [
            {"name": module, "path": "lib/libdemo.so", "importable": True} for module in modules
        ]
        (folder / "manifest.json").write_text(files.to_json(manifest))

    def run(self, script, **env):
        return self.project.python("-c", script, **env)

    def imported(self, **env):
        result = self.run(IMPORT, **env)
        assert result.stderr == ""
        return result.stdout.strip()

    def error(self, script=CALL, **env):
        """Return the error that ends the script, which must suit someone who has only the wheel."""
        said = self.run(script, expect=1, **env).stderr.rpartition(".model.errors.")[2]
        said = said.replace(str(self.project.root), "")
        for word in ("nox", "matrix", "Build ", "backends."):
            assert word not in said
        return said


@pytest.fixture
def site(project, unpacked):
    return Site(project, unpacked)


def for_torch(*, on_a_device):
    """Return a manifest's `torch`. The installed torch's flavour stands for an accelerator's."""
    torch = torch_builds.installed()
    return {
        "version": torch.version,
        "flavour": torch.flavour if on_a_device else None,
        "toolkit": None,
        "stable_abi": None,
        "cxx11_abi": torch.cxx11_abi,
        "symbols": "checked",
    }


def test_a_module_imports_with_no_device_from_the_build_that_serves_most(site):
    site.holds("gfx942", "sm_80", "sm_80,sm_90", "sm_90")
    assert site.imported() == "sm_80,sm_90"
    assert site.imported(ARCHMATRIX_BACKEND="rocm") == "gfx942"
    site.add("x86-64")
    assert site.imported() == "x86-64"


def test_a_hidden_device_gets_its_own_build_and_a_visible_one_gets_no_other(site):
    site.holds("sm_80", "sm_90")
    assert site.imported(GPU=90, CUDA_VISIBLE_DEVICES="") == "sm_90"
    assert "its code, for sm_90, does not run on sm_75" in site.error(IMPORT, GPU=75)


def test_a_broken_driver_stops_no_import_and_warns_where_the_build_is_a_guess(site):
    site.holds("sm_80")
    assert site.imported(INIT=803) == "sm_80"
    site.add("sm_90")
    warning = site.run(IMPORT, INIT=803).stderr
    assert "FallbackWarning: using sm_80" in warning
    assert "cuInit gives error 803" in warning


def test_a_library_that_only_another_module_needs_stops_no_import(site):
    site.holds("sm_80", needs=["libabsent.so.1"])
    assert site.imported() == "sm_80"
    site.add("sm_90")
    assert site.imported() == "sm_90"


def test_without_torch_load_still_lets_its_caller_fall_back(site):
    site.holds("sm_80")
    assert "UnavailableError" in site.error()


def test_the_installed_torch_decides_and_test_wheel_knows_that_nothing_can_run(site):
    site.holds("sm_80", torch=for_torch(on_a_device=True) | {"flavour": "xpu"})
    site.add("gfx942", torch=for_torch(on_a_device=True))
    script = "import demo; print(demo.load().target)\n" + testing._ASK.format(package="demo")
    result = site.run(script, expect=testing._NOTHING_FITS)
    assert result.stdout == "gfx942\n"
    assert "no working rocm device was found" in result.stderr


def test_under_torch_the_cpus_build_wins_and_stays_and_gets_other_modules_from_a_gpus(site):
    site.holds("x86-64", torch=for_torch(on_a_device=False))
    site.add("sm_80", torch=for_torch(on_a_device=True))
    site.add("sm_90", modules=["demo.gpu.fast"], torch=for_torch(on_a_device=True))
    script = """if True:
        import os, demo
        print(demo.load().target)
        print("sm_90" in demo._kernels.import_module("demo.gpu.fast").__file__)
        os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        print(demo.load().target)
    """
    result = site.run(script, GPU=80, CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "x86-64\nTrue\nx86-64\n"
    assert "sm_80: this process has already loaded x86-64" in result.stderr


def test_a_frozen_application_is_told_what_was_left_out(site):
    frozen = f"import sys; sys.frozen = True; {CALL}"
    for left_out in (site.library, site.artifacts / "x86-64/manifest.json", site.artifacts):
        files.remove(left_out)
        assert "`--collect-all demo`" in site.error(frozen)
        assert "Reinstall demo" in site.error()


def test_a_changed_library_names_the_tools_that_change_one(site):
    site.library.write_bytes(site.library.read_bytes()[:-100])
    assert "keep strip, patchelf and UPX away" in site.error()


def test_a_moved_file_is_checked_where_it_lies(site):
    (entry,) = json.loads((site.artifacts / "x86-64/manifest.json").read_text())["files"]
    moved = entry | {"moved_to": "../../../fast.so"}
    site.holds("x86-64", files=[moved])
    choose = "import demo; demo.load()"
    assert "/demo/fast.so is missing" in site.error(choose)
    site.library.rename(site.project.root / "demo/fast.so")
    site.run(choose)
    site.holds("x86-64", files=[moved | {"path": "../../../fast.so"}])
    assert "outside the artifact's folder" in site.error(choose)
