"""An artifact is taken for the build that is wanted, and for no other.

That holds also where only its manifest is left.
"""

import json
import shutil

import pytest

import archmatrix
from adopting import CPU, cmake_lists
from building import answer, simple
from packing import package
from support import Project

NO_BUILD = {"ARCHMATRIX_NO_BUILD": "1"}


@pytest.fixture
def project(project):
    simple(project, top=f'{package(project)}\ntest: {{run: [["true"]]}}')
    project.write(
        "src/k.cpp",
        '#ifndef VALUE\n#define VALUE 1\n#endif\nextern "C" int answer() { return VALUE; }',
    )
    return project


def status(project, **env):
    project.archmatrix("report", "artifacts", expect=None, **env)
    report = json.loads((project.root / "build/report/report.json").read_text())
    return report["builds"][0]["build"]["status"]


@pytest.mark.parametrize(
    ("arguments", "env", "reason"),
    [
        (["-DCMAKE_CXX_FLAGS=-DVALUE=2"], {}, "its settings changed"),
        (["--build-type=Debug"], {}, "its settings changed"),
        (["--toolchain=g++"], {}, "--toolchain changed"),
        ([], {"CXXFLAGS": "-DVALUE=2"}, "compiler flags changed"),
        ([], {"LDFLAGS": "-s"}, "compiler flags changed"),
    ],
)
def test_an_artifact_made_with_an_override_is_not_the_matrixs(project, arguments, env, reason):
    project.archmatrix("build", CPU, *arguments, **env)
    shutil.rmtree(project.root / "build")
    project.archmatrix("test", CPU, *arguments, **env, **NO_BUILD)
    for command in (["test", CPU], ["wheel"]):
        assert reason in project.archmatrix(*command, expect=1, **NO_BUILD).text
    assert status(project) == "stale"
    assert "rebuilding" in project.archmatrix("wheel").text
    assert (answer(project), status(project)) == (1, "built")


def test_an_artifact_from_before_a_change_of_the_lock_is_stale_however_the_lock_is_saved(project):
    lock = project.write("matrix.lock", '{"format": 1, "parts": [\n]}\n')
    project.edit("matrix.yaml", "cpu: {targets", "cpu: {toolchain: {compiler: g++}, targets")
    project.archmatrix("build", CPU)
    shutil.rmtree(project.root / "build")
    lock.write_bytes(lock.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    project.archmatrix("test", CPU, **NO_BUILD)
    project.archmatrix("test", CPU, ARCHMATRIX_TOOLCHAIN="system", **NO_BUILD)
    lock.write_text(
        '{"format": 1, "parts": [{"name": "a", "host": "b", "key": "c", "packages": []}]}'
    )
    assert "the lock changed" in project.archmatrix("wheel", expect=1, **NO_BUILD).text
    project.archmatrix("build", CPU, ARCHMATRIX_TOOLCHAIN="system")
    assert "the lock changed" in project.archmatrix("wheel", expect=1, **NO_BUILD).text


@pytest.mark.parametrize(
    ("source", "is_tied"), [("int answer() { return 1; }", False), ("void Py_IncRef(int);", True)]
)
def test_an_artifact_that_calls_python_is_stale_under_another(project, source, is_tied):
    call = "void call() { Py_IncRef(0); }" if is_tied else ""
    project.write("src/k.cpp", f'extern "C" {{ {source} {call} }}')
    project.archmatrix("build", CPU)
    script = """if True:
        import sys
        from archmatrix.cli.main import main
        from archmatrix.runtime import torch_builds
        torch_builds.python_abi = lambda: "cp399"
        sys.exit(main(["wheel"]))
    """
    said = project.python("-c", script, expect=int(is_tied), **NO_BUILD).text
    assert ("built for another Python" in said) == is_tied


def test_a_variable_that_the_project_reads_counts_in_any_checkout_and_a_place_or_a_secret_does_not(
    project, tmp_path
):
    reads = "message(STATUS $ENV{DEMO_HOME} $ENV{DEMO_TOKEN} $ENV{GITHUB_JOB})"
    uses = "target_compile_definitions(demo PRIVATE VALUE=1$ENV{DEMO_TILE})"
    cmake_lists(project, f"{reads}\nadd_library(demo SHARED k.cpp)\n{uses}", "src")
    project.archmatrix(
        "build",
        CPU,
        DEMO_TILE=6,
        DEMO_HOME="/opt/demo",
        DEMO_TOKEN="hunter2hunter2",
        GITHUB_JOB="build",
    )
    other = Project(
        shutil.copytree(project.root, tmp_path / "other", ignore=shutil.ignore_patterns("build"))
    )
    other.archmatrix("test", CPU, DEMO_TILE=6, GITHUB_JOB="test", **NO_BUILD)
    said = other.archmatrix("test", CPU, expect=1, **NO_BUILD).text
    assert "the environment variable DEMO_TILE changed" in said


@pytest.mark.parametrize(
    ("globbing", "name"),
    [("GLOB all data/*", "data/b"), ("GLOB_RECURSE all *.dat", "new/in/b.dat")],
)
def test_a_new_match_of_a_glob_is_seen_from_the_manifest_alone(project, globbing, name):
    project.write("src/data/a", "")
    cmake_lists(project, f"file({globbing})\nadd_library(demo SHARED k.cpp)", "src")
    project.archmatrix("build", CPU)
    project.write("src/data/__pycache__/a.pyc", "")
    project.archmatrix("test", CPU, **NO_BUILD)
    project.write(f"src/{name}", "")
    assert "what matches" in project.archmatrix("test", CPU, expect=1, **NO_BUILD).text


def test_an_artifact_from_another_checkout_replaces_the_one_on_record_without_a_build(
    project, tmp_path
):
    other = Project(shutil.copytree(project.root, tmp_path / "other"))
    project.archmatrix("build", CPU)
    for each in (project, other):
        each.edit("src/k.cpp", "VALUE 1", "VALUE 3")
    other.archmatrix("build", CPU)
    shutil.copytree(other.root / "artifacts", project.root / "artifacts", dirs_exist_ok=True)
    assert "building" not in project.archmatrix("test", CPU).text


def test_another_compiler_first_on_path_is_seen_and_losing_one_is_not(project):
    project.archmatrix("build", CPU)
    assert "up to date" in project.archmatrix("build", CPU, PATH="/nowhere").text
    project.program("g++", f'exec {shutil.which("g++")} -DVALUE=7 "$@"')
    assert "PATH gives another g++" in project.archmatrix("test", CPU).text
    assert answer(project) == 7


def test_load_passes_over_a_dropped_target_until_it_is_listed_or_asked_for_again(project):
    def loaded():
        return archmatrix.load(project.root / "artifacts").target

    project.edit("matrix.yaml", f"[{CPU}]", f"[x86-64, {CPU}]")
    project.archmatrix("build", "all")
    project.edit("matrix.yaml", f"[x86-64, {CPU}]", "[x86-64]")
    project.archmatrix("test", "x86-64")
    assert loaded() == "x86-64"
    with pytest.raises(archmatrix.Error, match="no longer lists it"):
        archmatrix.load(project.root / "artifacts", profile="debug")

    project.edit("matrix.yaml", "[x86-64]", f"[x86-64, {CPU}]")
    project.archmatrix("build", "x86-64")
    assert loaded() == CPU

    project.edit("matrix.yaml", f"[x86-64, {CPU}]", "[x86-64]")
    project.archmatrix("build", CPU)
    project.archmatrix("build", "all")
    assert loaded() == CPU


def test_a_package_that_is_installed_during_the_build_counts(project):
    project.write("python/pyproject.toml", "")
    packages = "python_packages: {late: {source: python, when_absent: {VALUE: '5'}}}"
    project.edit("matrix.yaml", "version: 1", f"version: 1\n{packages}")
    project.env["PYTHONPATH"] = site = project.root.parent / "site"
    install = f'file(WRITE "{site}/late-1.dist-info/METADATA" "Name: late")'
    use = "target_compile_definitions(demo PRIVATE $<$<BOOL:${VALUE}>:VALUE=${VALUE}>)"
    cmake_lists(project, f"{install}\nadd_library(demo SHARED k.cpp)\n{use}", "src")
    site.mkdir()
    project.archmatrix("build", CPU)
    assert answer(project) == 1
