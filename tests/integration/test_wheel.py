"""`nox -s wheel`, with real build backends, pip and auditwheel."""

import os
import re
import shutil
import time
import zipfile

import pytest
import yaml

import archmatrix
from archmatrix.system import files
from building import library, simple
from packing import BACKENDS, installed, package, wheel_of
from support import Project

WITH_OPENMP = """
    #include <omp.h>
    extern "C" int answer() {
      int count = 0;
      #pragma omp parallel num_threads(3) reduction(+ : count)
      count += 14;
      return count;
    }
"""

LOADER = "demo/_kernels/"
SHARED_WITH_BUILDING = {
    "model": {
        "__init__",
        "data",
        "errors",
        "load_rules",
        "manylinux",
        "older_manifests",
        "placeholders",
        "shapes",
        "versions",
    },
    "system": {"__init__", "cache", "files", "process", "reaper", "threads", "usage"},
}
"""All that the loader may take from the two layers that also serve building, but for targets."""


def names(wheel):
    return zipfile.ZipFile(wheel).namelist()


def loader_modules(wheel):
    """Return the paths of the loader's modules, within its folder."""
    sources = [name for name in names(wheel) if name.endswith(".py")]
    return [name.removeprefix(LOADER) for name in sources if name.startswith(LOADER)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_wheel_runs_its_best_build_without_archmatrix(project, tmp_path, backend):
    simple(project, targets=["x86-64", "x86-64-v2"], top=package(project, backend=backend))
    before = sorted((project.root / "python").rglob("*"))
    said = project.nox("-s", "wheel").text
    assert sorted((project.root / "python").rglob("*")) == before
    assert "packed" in said and "MB" in said.partition("x86-64-v2")[2]
    wheel = wheel_of(project, "demo-1.0-py3-none-manylinux_2_*_x86_64.whl")
    run = installed(tmp_path / "env", wheel)
    assert run("import demo; print(demo.answer(), demo.load().target)").stdout == "42 x86-64-v2\n"
    assert run("import demo; print(demo.load('x86-64').target)").stdout == "x86-64\n"
    run("import archmatrix", expect=1)


def test_a_wheel_loads_when_it_is_installed_as_links(project, tmp_path):
    simple(project, top=package(project))
    project.archmatrix("wheel")
    wheel = wheel_of(project)
    project.python("-m", "uv", "pip", "install", "--link-mode=symlink", "--target=site", wheel)
    assert (project.root / "site/demo/__init__.py").is_symlink()
    result = project.python("-c", "import demo; print(demo.answer())", PYTHONPATH="site")
    assert result.stdout == "42\n"


def test_the_same_inputs_give_the_same_bytes(project, tmp_path):
    simple(project, top=package(project, backend="setuptools"))
    other = Project(shutil.copytree(project.root, tmp_path / "elsewhere"))
    project.archmatrix("wheel")
    for path in other.root.rglob("*.py"):
        os.utime(path, (10**9, 10**9))
        path.chmod(0o600)
    other.archmatrix("wheel", TZ="Asia/Tokyo")
    assert wheel_of(project).read_bytes() == wheel_of(other).read_bytes()


def test_each_cpu_family_has_a_wheel_without_profiles_or_programs(project):
    more = "profiles: {debug: {}}\nprograms: {check: {sources: [check.cpp]}}"
    simple(project, targets=["x86-64", "x86-64-v2", "aarch64"], top=f"{package(project)}\n{more}")
    project.write("src/check.cpp", "int main() {}")
    project.archmatrix("wheel")

    def builds(machine):
        packed = names(wheel_of(project, f"*_{machine}.whl"))
        libraries = [name for name in packed if ".so" in name]
        return sorted(name.removeprefix(f"{LOADER}artifacts/").split("/")[0] for name in libraries)

    assert builds("x86_64") == ["x86-64", "x86-64-v2"]
    assert builds("aarch64") == ["aarch64"]
    assert not [name for name in names(wheel_of(project, "*_x86_64.whl")) if "/bin/" in name]
    project.edit("matrix.yaml", "source: python", "source: python, builds: ['*-v2']")
    project.archmatrix("wheel")
    assert builds("x86_64") == ["x86-64-v2"]


def test_the_loader_is_our_own_source_and_is_typed(project):
    simple(project, top=package(project))
    project.archmatrix("wheel")
    wheel = wheel_of(project)
    archive = zipfile.ZipFile(wheel)
    for module in loader_modules(wheel):
        source = "_kernels.py" if module == "__init__.py" else module
        assert archive.read(LOADER + module) == (files.PACKAGE / source).read_bytes()
    assert f"{LOADER}py.typed" in names(wheel)


def test_the_loader_holds_nothing_that_only_building_needs_and_works_alone(project, tmp_path):
    simple(project, top=package(project))
    project.archmatrix("wheel")
    wheel = wheel_of(project)
    modules = [module.removesuffix(".py") for module in loader_modules(wheel)]
    for module in modules:
        if module != "__init__" and not module.startswith(("runtime/", "model/targets/")):
            layer, _, name = module.partition("/")
            assert name in SHARED_WITH_BUILDING.get(layer, ()), f"the loader carries {module}"

    run = installed(tmp_path / "env", wheel)
    run("import archmatrix", expect=1)
    dotted = [(LOADER + module).removesuffix("/__init__").replace("/", ".") for module in modules]
    run(f"import {', '.join(dotted)}")

    slow = {"dataclasses", "inspect", "subprocess"}
    script = f"import demo, sys; print(demo.answer(), *{slow} & sys.modules.keys())"
    assert run(script).stdout == "42\n"

    script = """if True:
        import sys
        from demo._kernels.runtime.probe.findings import Machine
        print(Machine(env={}, seconds=60).run([sys.executable, "-c", "print(42)"]).stdout, end="")
        print(Machine(env={}, seconds=0.2).run([sys.executable, "-c", "while 1: pass"]).describe())
    """
    assert run(script).stdout == "42\ntimed out: no answer within 0.2 s\n"


def test_openmp_is_bundled_and_auditwheel_agrees_with_the_tag(project):
    simple(project, top=f"{package(project)}\ncmake: {{flags: [-fopenmp]}}")
    project.write("src/k.cpp", WITH_OPENMP)
    project.archmatrix("wheel")
    wheel = wheel_of(project)
    verdict = " ".join(project.python("-m", "auditwheel", "show", wheel).stdout.split())
    tag = wheel.stem.rpartition("-")[2]
    assert f'is consistent with the following platform tag: "{tag}"' in verdict
    assert "demo/_kernels/artifacts/x86-64-v2/lib/libgomp.so.1" in zipfile.ZipFile(wheel).namelist()


def with_dependency(project, name, value):
    project.write("core/core.cpp", f'extern "C" int core() {{ return {value}; }}')
    project.write(
        "core/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(core CXX)
        add_library(core SHARED core.cpp)
        set_target_properties(core PROPERTIES VERSION 1.2 SOVERSION 1)
        install(TARGETS core)
        """,
    )
    top = f"{package(project, name)}\ndependencies: {{core: {{source: core}}}}"
    simple(project, targets=["x86-64", "x86-64-v2"], top=top, kernel="link: [core]")
    project.write("src/k.cpp", 'extern "C" int core();\nextern "C" int answer() { return core(); }')
    project.archmatrix("wheel")
    return project


def test_two_packages_or_builds_with_libraries_of_one_name_each_get_their_own(tmp_path):
    first = with_dependency(Project(tmp_path / "a"), "a", 1)
    second = with_dependency(Project(tmp_path / "b"), "b", 2)
    script = """if True:
        import a, b
        builds = [package.load(target) for package in (a, b) for target in ("x86-64", "x86-64-v2")]
        print(*(each.cdll.answer() for each in builds), builds[3].library("core").core())
        copies = {line.split()[-1] for line in open("/proc/self/maps") if "libcore" in line}
        print(len(copies), a.load is not b.load)
    """
    run = installed(tmp_path / "env", wheel_of(first), wheel_of(second))
    assert run(script).stdout == "1 1 2 2 2\n4 True\n"
    folders = [str(each.root / "artifacts") for each in (first, second)]
    script = f"""if True:
        import archmatrix
        print(*(archmatrix.load(each).cdll.answer() for each in {folders}))
    """
    assert first.python("-c", script).stdout == "1 2\n"


def test_the_installed_wheel_is_what_is_tested(project):
    simple(project, top=f"{package(project)}\ntest: {{pytest: [python]}}")
    text = """
        import importlib.util, demo
        def test_it(artifact):
            assert "site-packages" in demo.__file__ and "site-packages" in str(artifact.path)
            assert not importlib.util.find_spec("archmatrix")
            assert demo.answer() == artifact.cdll.answer() == 42
    """
    project.write("python/test_demo.py", text)
    assert "1 passed and 0 skipped, on its build x86-64-v2" in project.nox("-s", "test-wheel").text
    project.edit("src/k.cpp", "42", "41")
    assert "1 of 1 tests failed" in project.nox("-s", "test-wheel", expect=1).text


def test_packing_needs_no_compiler_and_refuses_a_missing_or_stale_build(project):
    simple(project, targets=["x86-64", "x86-64-v2"], top=package(project))
    project.archmatrix("build", "x86-64")
    in_ci = {"ARCHMATRIX_NO_BUILD": 1, "PATH": "/nowhere"}
    assert "artifacts/x86-64-v2 is missing" in project.archmatrix("wheel", expect=1, **in_ci).text
    project.archmatrix("build", "x86-64-v2")
    shutil.rmtree(project.root / "build")
    project.archmatrix("wheel", **in_ci)
    project.edit("src/k.cpp", "42", "41")
    assert "artifacts/x86-64 is stale" in project.archmatrix("wheel", expect=1, **in_ci).text


def test_ci_packs_the_wheel_only_in_a_run_that_makes_all_its_builds(project):
    simple(project, top=package(project))
    project.archmatrix("ci", "github", "--workflow", "--preinstalled", "--output=workflow.yml")
    project.run("actionlint", "workflow.yml")
    job = yaml.safe_load((project.root / "workflow.yml").read_text())["jobs"]["wheel"]
    assert (job["needs"], job["env"]) == (["plan", "build"], {"ARCHMATRIX_NO_BUILD": "1"})
    assert "wheel=true" in project.archmatrix("ci", "github", "--outputs").stdout
    assert "wheel=" not in project.archmatrix("ci", "github", "--outputs", "--kind=floor").stdout
    pipeline = yaml.safe_load(project.archmatrix("ci", "gitlab", "--preinstalled").stdout)
    assert pipeline["wheel"]["script"][-1] == "nox -s test-wheel"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("package: demo", "package: other", "The wheel has: demo"),
        ("source: python", "source: src", "has no pyproject.toml"),
        ("source: python", "source: python, builds: [x86-64-v9]", "no build matches 'x86-64-v9'"),
        ("wheel: {", "x-wheel: {", "no `wheel:` key"),
    ],
)
def test_a_wrong_wheel_key_is_explained(project, old, new, message):
    simple(project, top=package(project))
    project.edit("matrix.yaml", old, new)
    assert message in project.archmatrix("wheel", expect=2).text


def test_a_wheel_past_pypis_limit_gets_a_warning(project):
    simple(project, top=package(project))
    (project.root / "python/demo/weights.bin").write_bytes(os.urandom(101 << 20))
    assert "over PyPI's default limit" in project.archmatrix("wheel").stderr


def test_a_large_library_is_hashed_once_and_is_still_refused_when_it_changes(project, monkeypatch):
    simple(project)
    project.write("src/k.cpp", 'char table[2 << 20] = {1};\nextern "C" int answer() { return 42; }')
    project.archmatrix("build", "x86-64-v2")
    monkeypatch.setenv("ARCHMATRIX_CACHE", str(project.root / "cache"))
    read = []
    real_sha256 = files.sha256

    def counted_sha256(path):
        read.append(path)
        return real_sha256(path)

    monkeypatch.setattr(files, "sha256", counted_sha256)
    time.sleep(2.1)  # past the tick of any file system's clock
    for _ in range(2):
        archmatrix.load(project.root / "artifacts")
    assert len(read) == 1

    path = library(project, "x86-64-v2")
    status = path.stat()
    with open(path, "r+b") as file:
        file.seek(1 << 20)
        file.write(b"x")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(archmatrix.Error, match="does not have the sha256 hash"):
        archmatrix.load(project.root / "artifacts")


def test_a_flat_setuptools_project_goes_from_init_to_a_wheel(project):
    project.write("k.cpp", 'extern "C" int answer() { return 42; }')
    project.write("demo/__init__.py", "")
    pyproject = project.write("pyproject.toml", '[project]\nname = "demo"\nversion = "1"\n')
    project.archmatrix("init")
    project.edit("matrix.yaml", "# wheel:", "wheel:")
    project.archmatrix("build", "all")
    said = project.archmatrix("wheel", expect=1).text
    setting, table = re.search(r"Add `(.+)` under (\[.+\])", said).groups()
    pyproject.write_text(f"{pyproject.read_text()}{table}\n{setting}\n")
    project.archmatrix("wheel")
    assert "demo/_kernels/__init__.py" in names(wheel_of(project))
