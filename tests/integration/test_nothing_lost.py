"""Nothing of the user's is lost or changed: files, sessions, other projects' tests, presets."""

import json
import shutil
import sys

import pytest

from adopting import CPU, cmake_lists, cpu_matrix, reporting, seen
from building import answer, simple
from support import CPU_SOURCE, finished

ARTIFACT = f"artifacts/{CPU}"


@pytest.fixture
def project(project):
    simple(project, targets=[CPU, "x86-64"], top='test: {run: [["true"]]}')
    return project


@pytest.mark.parametrize(
    "name", [f"{ARTIFACT}/lib/libvendor.so", f"{ARTIFACT}/manifest.json", ARTIFACT]
)
def test_an_artifact_folder_that_we_did_not_make_is_refused(project, name):
    mine = project.write(name, '{"mine": true}')
    assert "did not put there" in project.archmatrix("build", CPU, expect=2).text
    assert mine.read_text() == '{"mine": true}'


def test_a_file_added_to_our_artifact_outlasts_a_rebuild(project):
    project.archmatrix("build", CPU)
    notes = project.write(f"{ARTIFACT}/lib/NOTES.txt", "mine")
    project.edit("src/k.cpp", "42", "43")
    project.archmatrix("build", CPU)
    assert (answer(project), notes.read_text()) == (43, "mine")


OWN_TEST = (
    "import nox, archmatrix\n"
    "@nox.session(python=False)\n"
    "def test(session): session.error('mine ran')\n"
)


def test_the_noxfiles_own_session_keeps_its_name(project):
    project.write("noxfile.py", f"{OWN_TEST}archmatrix.register()")
    said = project.nox("-s", "test", expect=1).text
    assert "mine ran" in said and "the noxfile has its own test" in said


def test_a_prefix_gives_both_sessions_and_ci_can_be_told_of_it(project):
    project.write("noxfile.py", f"{OWN_TEST}archmatrix.register(prefix='k-')")
    said = project.nox("-s", "k-test", f"k-build-{CPU}", "k-report").text
    assert "1 passed" in said and "its own" not in said
    options = ["--prefix", "k-", "--preinstalled"]
    assert f"nox -s k-build-{CPU}" in project.archmatrix("ci", "gitlab", *options).stdout
    workflow = project.archmatrix("ci", "github", "--workflow", *options).stdout
    assert "${sessions[@]/#/k-}" in workflow and "nox -s k-report" in workflow


def test_another_projects_kernel_marker_is_left_alone(project):
    project.write(
        "test_theirs.py",
        "import pytest\n"
        "@pytest.mark.kernel\n"
        "def test_it(request): assert not request.node.user_properties",
    )
    assert "1 passed" in project.python("-m", "pytest", "test_theirs.py").stdout


@pytest.mark.parametrize(
    "command", [["archmatrix", "test", CPU, "x86-64"], ["nox", "-t", "build", "--"]]
)
def test_build_dir_gives_each_build_of_a_run_its_own_tree(project, command):
    project.python("-m", *command, "--build-dir", "trees")
    assert sorted(path.parent.name for path in project.root.glob("trees/**/CMakeCache.txt")) == [
        "x86-64",
        CPU,
    ]


def test_a_read_only_checkout_builds_into_build_dir(project, tmp_path):
    script = 'mount --bind -o ro "$0" "$0" && cd "$0" && exec "$@"'
    read_only = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        project.root,
        sys.executable,
        "-m",
        "archmatrix",
    ]
    assert "--build-dir" in finished([*read_only, "build", CPU], expect=3).text
    assert "1 passed" in finished([*read_only, "test", CPU, "--build-dir", tmp_path / "out"]).text
    assert (tmp_path / "out" / ARTIFACT / "lib/libdemo.so").exists()


def test_a_presets_environment_keeps_its_braces(project):
    value = '{"a":{"b":1}} {target} {{x}}'
    presets = {"version": 3, "configurePresets": [{"name": "p", "environment": {"CONFIG": value}}]}
    project.write("CMakePresets.json", json.dumps(presets))
    project.write("k.cpp", CPU_SOURCE)
    cmake_lists(project, f"add_library(demo SHARED k.cpp)\n{reporting('ENV{CONFIG}')}")
    cpu_matrix(project, "cmake: {preset: p}")
    project.archmatrix("build", CPU, "--configure-only")
    assert seen(project) == [value]


def test_a_file_that_the_user_adds_during_a_configure_stays_a_source(project):
    project.write("editor.sh", "mkdir ../once && echo 'int added() { return 1; }' > added.cpp")
    globbing = "file(GLOB sources *.cpp)\nadd_library(demo SHARED ${sources})"
    cmake_lists(
        project,
        f"{globbing}\n"
        'execute_process(COMMAND sh ../editor.sh WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}")',
        "src",
    )
    project.archmatrix("build", CPU)
    assert "src/added.cpp" in project.manifest(CPU)["sources"]


def test_a_tree_recovers_from_the_loss_of_any_one_file(project, tmp_path):
    project.write("src/k.cpp", '#include "value.h"\nextern "C" int answer() { return VALUE; }')
    generate = (
        'file(CONFIGURE OUTPUT value.h CONTENT "#define VALUE 42")\n'
        "include_directories(${CMAKE_BINARY_DIR})"
    )
    cmake_lists(project, f"{generate}\nadd_library(demo SHARED k.cpp)", "src")
    project.archmatrix("build", CPU)
    tree = project.root / "build" / CPU
    kinds = {
        (path.parent.name, path.name.partition("-")[0]): path
        for path in tree.rglob("*")
        if path.is_file()
    }
    assert len(kinds) > 20
    for path in kinds.values():
        path.unlink(missing_ok=True)
        shutil.rmtree(project.root / "artifacts")
        project.archmatrix("build", CPU)
        assert answer(project) == 42, path
