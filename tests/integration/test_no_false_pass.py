"""A report is clean only if the whole suite ran to its end, and passed."""

import json

import pytest

from adopting import CPU, cmake_lists, cpu_matrix
from building import simple

GOOD = "def test_good(artifact): assert artifact.cdll.answer() == 42\n"
BAD = "def test_bad(): assert False\n"


@pytest.fixture
def project(project):
    simple(project, top='test: {pytest: [test_k.py], run: [["true"]]}')
    return project


def reported(project, *, clean):
    project.archmatrix("report", "--strict", expect=0 if clean else 1)
    (entry,) = json.loads((project.root / "build/report/report.json").read_text())["builds"]
    return entry["test"]["status"], entry["kernels"]["k"]["state"]


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["-k", "good"], {}),
        (["test_k.py::test_good"], {}),
        (["--deselect=test_k.py::test_bad"], {}),
        ([], {"PYTEST_ADDOPTS": "-vk good"}),
    ],
)
def test_a_narrowed_run_does_not_erase_a_failure(project, arguments, env):
    project.write("test_k.py", GOOD + BAD)
    project.archmatrix("test", CPU, expect=1)
    assert "narrowed" in project.archmatrix("test", CPU, "--", *arguments, **env).text
    assert reported(project, clean=False) == ("failed", "failed")


def test_a_narrowed_run_does_not_count_for_the_suite_and_other_arguments_do(project):
    project.write("test_k.py", GOOD)
    project.archmatrix("test", CPU, "--", "-k", "good")
    assert reported(project, clean=True) == ("none", "built")
    project.archmatrix("test", CPU, "--", "-vx", "--tb=short", "--maxfail=2")
    assert reported(project, clean=True) == ("hardware", "hardware")


def test_a_narrowed_failure_stands_until_the_whole_suite_passes_again(project):
    project.write("test_k.py", "import os\ndef test_flaky(): assert 'FAIL' not in os.environ\n")
    project.archmatrix("test", CPU)
    project.archmatrix("test", CPU, "--", "-k", "flaky", expect=1, FAIL=1)
    assert reported(project, clean=False)[0] == "failed"
    project.archmatrix("test", CPU)
    assert reported(project, clean=True)[0] == "hardware"


@pytest.mark.parametrize(
    ("stop", "message"),
    [
        ("pytest.exit('enough', returncode=0)", "stopped after 1 of 3"),
        ("os._exit(0)", "without a report"),
    ],
)
def test_a_suite_that_stops_before_its_end_fails(project, stop, message):
    project.write("test_k.py", f"import os, pytest\n{GOOD}def test_stop(): {stop}\n{BAD}")
    assert message in project.archmatrix("test", CPU, expect=1).text
    assert reported(project, clean=False) == ("failed", "failed")


def test_a_kernel_is_not_called_tested_when_another_ones_failure_cut_the_suite_short(project):
    marked = [("k", GOOD), ("other", BAD), ("k", "def test_never_reached(): assert False\n")]
    project.write(
        "test_k.py",
        "import pytest\n"
        + "".join(f"@pytest.mark.kernel('{name}')\n{text}" for name, text in marked),
    )
    project.archmatrix("test", CPU, "--", "-x", expect=1)
    assert reported(project, clean=False) == ("failed", "built")


def test_strict_fails_on_a_floor_that_was_not_proved(project):
    simple(project, settings='floors: {toolkit: "5"}, toolchain: {recipes: []}')
    project.archmatrix("build", CPU)
    project.archmatrix("floor", "cpu", expect=None)
    assert "not proved: floor-cpu" in project.archmatrix("report", "--strict", expect=1).text


def test_a_ctest_command_runs_as_written_and_its_secrets_stay_out_of_the_artifact(project):
    project.write("main.cpp", "int main() {}")
    project.write(
        "check.sh",
        'test "$*" = "--vocab=131072 --key=hunter2hunter2 --from=https://me@example.com"',
    )
    command = (
        "sh ${CMAKE_SOURCE_DIR}/check.sh "
        "--vocab=131072 --key=$ENV{API_TOKEN} --from=https://me@example.com"
    )
    cmake_lists(
        project,
        f"add_executable(main main.cpp)\nenable_testing()\nadd_test(NAME check COMMAND {command})",
    )
    cpu_matrix(project)
    project.archmatrix("test", CPU, MAX_TOKENS=131072, API_TOKEN="hunter2hunter2")
    recorded = (project.root / "artifacts" / CPU / "share/archmatrix/ctest.json").read_text()
    assert "hunter2" not in recorded
    assert "$API_TOKEN" in project.archmatrix("test", CPU, expect=3, ARCHMATRIX_NO_BUILD=1).text
