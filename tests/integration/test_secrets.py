"""No secret reaches the terminal, a record, a report, an artifact or a workflow."""

import pytest

from adopting import CPU, cmake_lists
from building import simple

SECRET = "Zq81" + "kd93JfurT7xmW20" * 4 + "p4Lv"


def leaks(project, *said):
    kept = [
        path
        for top in ("artifacts", "build/_records", "build/report")
        for path in (project.root / top).rglob("*")
    ]
    texts = {str(path): path.read_text(errors="replace") for path in kept if path.is_file()} | dict(
        enumerate(said)
    )
    return [place for place, text in texts.items() if SECRET[:8] in text or SECRET[-8:] in text]


def test_a_token_that_pytest_shortens(project):
    simple(project, top="test: {pytest: [tests]}")
    project.write(
        "tests/test_it.py",
        "import os\ndef test_it():\n    assert os.environ['HF_TOKEN'] == 'other'",
    )
    said = project.archmatrix("test", CPU, expect=1, HF_TOKEN=SECRET).text
    project.archmatrix("report", expect=None)
    assert "***" in said and not leaks(project, said)


def test_a_secret_option_that_a_project_prints_and_hands_to_its_tests(project):
    simple(project)
    project.write("src/check.sh.in", 'test "$1" = "@LICENSE_TOKEN@" && test ${#1} = 68')
    text = """
        message(WARNING "using ${LICENSE_TOKEN}")
        add_library(demo SHARED k.cpp)
        enable_testing()
        configure_file(check.sh.in check.sh @ONLY)
        add_test(NAME check COMMAND sh ${CMAKE_BINARY_DIR}/check.sh ${LICENSE_TOKEN})
    """
    cmake_lists(project, text, "src")
    said = project.archmatrix("test", CPU, "--verbose", f"-DLICENSE_TOKEN={SECRET}").text
    project.archmatrix("report", expect=None)
    assert "1 passed" in said and not leaks(project, said)


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_a_password_is_not_written_into_a_workflow(project, service):
    simple(project)
    options = ["--workflow"] if service == "github" else []
    said = project.archmatrix(
        "ci", service, *options, f"--install=git+https://me:{SECRET}@example.org/a", expect=2
    ).text
    assert "holds a credential" in said and not leaks(project, said)
