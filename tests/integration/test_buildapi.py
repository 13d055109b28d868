"""`archmatrix.buildapi` under the real pip, uv and build."""

import json
import site
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from packing import wheel_of
from python_modules import BINDING, LEVEL, SUFFIX
from support import REPO, finished, git

SITE = Path(site.getsitepackages()[0])
PYPROJECT = """
    [build-system]
    requires = ["{requirement}"]
    build-backend = "archmatrix.buildapi"
    [project]
    name = "demo"
    version = "1.0"
    dependencies = []
    [tool.setuptools]
    packages = ["demo"]
"""
MATRIX = """
    wheel: {package: demo}
    test: {pytest: [tests]}
    backends: {cpu: {targets: [x86-64]}}
    kernels: {level: {sources: ["src/level*.cpp"]}}
    modules:
      demo._core: {sources: [core.cpp], kernels: [level]}
      demo._by_path: {kernels: [level]}
"""
PACKAGE = """
    import ctypes, pathlib
    from . import _core
    (path,) = pathlib.Path(__file__).parent.glob("_by_path*.so")
    by_path = ctypes.CDLL(str(path))
"""
USE = "import demo; print(demo._core.call(), demo.by_path.level(), demo._core.__file__)"


@pytest.fixture(scope="module")
def quick_archmatrix(tmp_path_factory):
    """Return a requirement that gives a build environment this one's packages, apart from torch.

    Installing archmatrix's dependencies anew would take most of a minute for each test.
    """
    top = tmp_path_factory.mktemp("tools")
    packages = top / SITE.relative_to(sys.prefix)
    packages.mkdir(parents=True)
    (top / "bin").symlink_to(Path(sys.prefix, "bin"))
    for path in SITE.iterdir():
        if not path.name.startswith(("torch", "functorch", "pip")):
            (packages / path.name).symlink_to(path)
    wheel = top / "archmatrix-0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tools.pth", f"{REPO / 'pipeline'}\n{packages}\n")
        info = "archmatrix-0.dist-info"
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: archmatrix\nVersion: 0\n"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"archmatrix @ {wheel.as_uri()}"


@pytest.fixture
def project(project, quick_archmatrix):
    project.write("pyproject.toml", PYPROJECT.format(requirement=quick_archmatrix))
    project.matrix(MATRIX)
    project.write("demo/__init__.py", PACKAGE)
    project.write("core.cpp", BINDING % {"name": "_core", "kernel": "level"})
    project.write("src/level.cpp", LEVEL)
    return project


@pytest.fixture
def python(tmp_path):
    """Return the Python of a user's environment, which has only torch and pip."""
    home = tmp_path / "user"
    finished([sys.executable, "-m", "venv", "--without-pip", home])
    for pattern in ("pip*", "torch*", "functorch", "typing_extensions*"):
        for path in SITE.glob(pattern):
            (home / path.relative_to(sys.prefix)).symlink_to(path)
    return home / "bin/python"


def pip_install(project, python, *arguments, expect=0):
    return project.run(python, "-m", "pip", "install", "-v", *arguments, expect=expect).text


def use(python, script=USE, expect=0):
    return finished([python, "-I", "-c", script], expect=expect)


def hook(project, name, settings=None, expect=0, **env):
    """Call a hook as an installer with no isolation would."""
    script = f"import archmatrix.buildapi as api; api.{name}('dist', {settings!r})"
    done = project.python("-c", script, expect=expect, **env)
    assert "Traceback" not in done.stderr, done.text
    return done.text


def with_torch(project):
    project.edit("matrix.yaml", "backends: {", "torch: {versions: ['2.14']}\nbackends: {")
    project.edit("matrix.yaml", "backends: {", "backends: {cuda: {targets: [sm_90]}, ")


def test_pip_builds_for_the_torch_that_it_installs_beside(project, python):
    with_torch(project)
    said = pip_install(project, python, ".")
    assert "Building x86-64 for torch 2.13.0 (cpu)" in said
    assert "x86-64: [####################] 100%" in said
    assert use(python).stdout.endswith(f"site-packages/demo/_core{SUFFIX}\n")
    script = "from demo._kernels import load; print(load().manifest['torch']['version'])"
    assert use(python, script).stdout == "2.13.0\n"
    assert not (project.root / "artifacts").exists()


def test_uv_is_told_what_to_pass_and_needs_only_the_declared_dependencies(project, python):
    with_torch(project)
    real = PYPROJECT.format(requirement=f"archmatrix @ {REPO.as_uri()}")
    project.write("pyproject.toml", real)
    install = ["uv", "pip", "install", "--python", python, "."]
    refused = " ".join(project.run(*install, expect=1).text.split())
    assert "can't tell which torch" in refused
    assert "pass -C python=" in refused
    project.run(*install, "-C", f"python={python}")
    assert use(python).stdout.startswith("1 1 ")


def test_build_makes_a_wheel_from_an_sdist_that_holds_no_private_file(project):
    project.edit("src/level.cpp", "extern", '#include "table.def"  // see notes.txt, .env\nextern')
    project.write("src/table.def", '#include "../not added.h"')
    git(project.root, "init")
    git(project.root, "add", ".")
    project.write("not added.h", "")
    project.write("notes.txt", "private")
    project.write(".env", "TOKEN=private")
    said = project.python("-m", "build", "--installer", "uv").text
    assert "a build may read notes.txt" in said

    with tarfile.open(project.root / "dist/demo-1.0.tar.gz") as sdist:
        names = sdist.getnames()
    assert {"demo-1.0/matrix.yaml", "demo-1.0/not added.h", "demo-1.0/src/table.def"} <= set(names)
    assert not [name for name in names if name.endswith((".env", "notes.txt"))]
    assert f"demo/_core{SUFFIX}" in zipfile.ZipFile(wheel_of(project)).namelist()


def test_an_sdist_that_would_lack_a_header_is_refused(project):
    (project.root.parent / "above.h").write_text("")
    project.edit("core.cpp", "extern", '#include "../above.h"\nextern')
    assert "the builds need" in hook(project, "build_sdist", expect=1)
    assert not list(project.root.glob("dist/*"))


def test_an_sdist_that_would_lack_a_dependency_is_refused(project):
    (project.root.parent / "beside").mkdir()
    dependency = "dependencies: {beside: {source: ../beside, include_dirs: [.]}}"
    project.edit("matrix.yaml", "modules:", f"{dependency}\nmodules:")
    assert "beside" in hook(project, "build_sdist", expect=1).partition("the builds need")[2]


def test_an_editable_install_follows_the_checkout_and_says_when_it_is_stale(project, python):
    step = 'generate: {g: {run: ["{python}", g.py, "{output_dir}"]}}'
    project.edit("matrix.yaml", "modules:", f"{step}\nmodules:")
    project.write("g.py", "open('table.txt')")
    table = project.write("table.txt", "")
    pip_install(project, python, "--editable", ".")
    fresh = use(python)
    assert fresh.text == f"1 1 {project.root}/artifacts/x86-64/lib/_core.so\n"
    script = "from demo._kernels import load; print(load().library('demo._by_path').level())"
    assert use(python, script).text == "1\n"

    project.edit("src/level.cpp", "return 1", "return 7")
    stale = use(python)
    assert stale.stdout.startswith("1 1 ")
    assert "src/level.cpp changed" in stale.stderr
    assert "run `archmatrix build x86-64`" in stale.stderr
    project.archmatrix("build", "x86-64")
    assert use(python).text.startswith("7 7 ")

    added = project.write("src/level_more.cpp", "")
    assert "what matches" in use(python).stderr
    added.unlink()
    table.write_text("1")
    assert "table.txt changed" in use(python).stderr
    table.write_text("")
    project.edit("matrix.yaml", "modules:", "# a remark\nmodules:")
    assert "matrix.yaml changed" in use(python).stderr
    assert "up to date" in project.archmatrix("build", "x86-64").text
    assert not use(python).stderr


def test_the_links_of_an_editable_install_reach_no_wheel_and_mislead_no_test(project):
    project.edit(
        "matrix.yaml", "{package: demo}", "{package: demo, build_backend: hatchling.build}"
    )
    hook(project, "build_editable")
    wheel_of(project).unlink()
    project.write(
        "tests/test_it.py",
        "import demo\ndef test_level(): assert demo._core.call() == demo.by_path.level() == 2",
    )
    assert "1 passed" in project.archmatrix("test", "x86-64-v2", PYTHONPATH=".").text
    link = project.root / "demo/_by_path.so"
    assert link.resolve() == project.root / "artifacts/x86-64/lib/_by_path.so"

    project.archmatrix("wheel")
    archive = zipfile.ZipFile(wheel_of(project))
    assert b"Generator: hatchling" in archive.read("demo-1.0.dist-info/WHEEL")
    binaries = {name for name in archive.namelist() if name.endswith(".so")}
    assert binaries == {f"demo/_core{SUFFIX}", "demo/_by_path.so"}


def test_a_test_session_leaves_no_link_and_never_opens_a_leftover_library(project):
    project.write("tests/test_it.py", "import demo\ndef test_level(): assert demo.by_path.level()")
    assert "1 passed" in project.archmatrix("test", "x86-64", PYTHONPATH=".").text
    assert not list(project.root.glob("demo/*.so"))
    leftover = project.write("demo/_by_path.abi3.so", "from setup.py")
    said = project.archmatrix("test", "x86-64", expect=2).text
    assert "demo/_by_path.abi3.so would be opened in place of" in said
    assert leftover.read_text() == "from setup.py"


def test_a_lock_for_other_machines_does_not_stop_an_install(project):
    project.write("matrix.lock", '{"format": 1, "parts": []}')
    assert "no longer fits" in project.archmatrix("build", "x86-64", expect=2).text
    assert "matrix.lock is not used" in hook(project, "build_wheel")
    assert f"demo/_core{SUFFIX}" in zipfile.ZipFile(wheel_of(project)).namelist()


def test_the_metadata_needs_no_compile(project):
    project.write("core.cpp", "#error")
    hook(project, "prepare_metadata_for_build_wheel")
    metadata = (project.root / "dist/demo-1.0.dist-info/METADATA").read_text()
    assert "Requires-Python: >=3.10" in metadata


@pytest.mark.parametrize(
    ("settings", "edit", "message"),
    [
        ({"target": "x86-64"}, None, "Did you mean 'targets'?"),
        ({"jobs": "0"}, None, "not a number from 1 up"),
        ({"torch": "latest"}, None, "Write it as in torch=2.14"),
        ({"python": "/nowhere/python"}, None, "the whole path of the environment's interpreter"),
        ({"targets": "sm_90"}, None, "sm_90 is for cuda, and torch 2.13.0 (cpu) is installed"),
        ({}, ("requires = [", 'requires = ["torch", '), "Take it out of `requires`"),
        ({}, ("dependencies = [", 'dependencies = ["torch>=2.14"'), "would replace torch 2.13.0"),
    ],
)
def test_a_request_that_could_not_work_is_refused_before_any_compile(
    project, settings, edit, message
):
    with_torch(project)
    if edit:
        project.edit("pyproject.toml", *edit)
    assert message in hook(project, "build_wheel", settings, expect=1)
    assert not list(project.root.glob("build/**/*.o"))


CHOOSE = """
import json, sys
from archmatrix.buildapi import choice
from archmatrix.buildapi.request import Request
from archmatrix.runtime.torch_builds import Torch
settings, flavour = json.loads(sys.argv[1])
torch = Torch("2.12.1", flavour) if flavour else None
builds = choice.for_wheel(Request.read(settings), torch)
print(" ".join(f"{build.id}={','.join(build.targets)}" for build in builds))
"""


@pytest.mark.parametrize(
    ("settings", "flavour", "gpus", "chosen"),
    [
        ({}, "cuda", [], "fat=sm_80,sm_90a x86-64=x86-64"),
        ({}, "cuda", ["8.6"], "sm_80=sm_80 x86-64=x86-64"),
        ({}, "cuda", ["9.0", "12.0"], "sm_90a-sm_120=sm_90a,sm_120 x86-64=x86-64"),
        ({}, "rocm", ["9.0"], "gfx942=gfx942 x86-64=x86-64"),
        ({}, "cpu", ["9.0"], "x86-64=x86-64"),
        ({"torch": "2.13"}, "", [], "fat-torch2.13=sm_80,sm_90a x86-64-torch2.13=x86-64"),
        (
            {"targets": "sm_89 gfx942", "torch": "2.14"},
            "",
            ["9.0"],
            "sm_89-torch2.14=sm_89 gfx942-torch2.14=gfx942",
        ),
    ],
)
def test_the_builds_suit_the_gpus_and_the_torch(project, settings, flavour, gpus, chosen):
    project.matrix("""
        torch: {versions: ["2.14"]}
        wheel: {package: demo, builds: [fat, x86-64, aarch64]}
        backends:
          cuda: {targets: [{name: fat, archs: [sm_80, sm_90a]}]}
          rocm: {targets: [gfx942]}
          cpu: {targets: [x86-64, aarch64]}
        kernels: {level: {sources: [src/level.cpp]}}
    """)
    project.program("nvidia-smi", "".join(f"echo 'GPU, {each}, 580.65.06'\n" for each in gpus))
    said = project.python("-c", CHOOSE, json.dumps([settings, flavour])).stdout
    assert said == f"{chosen}\n"
