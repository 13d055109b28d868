"""Editable installs, into a scratch environment."""

import pytest

from adopting import CPU, ScratchPython, cmake_lists, documented
from support import CPU_SOURCE

BUILD = "x86-64-v3"


@pytest.fixture
def python(project, tmp_path):
    """The documented matrix, with a package whose module records what CMake was told."""
    project.write(
        "matrix.yaml",
        documented("cmake-projects.md")[3] + "cmake: {variables: {SHARED: from-matrix}}\n",
    )
    project.write("answer.cpp", CPU_SOURCE)
    record = 'file(WRITE ${CMAKE_BINARY_DIR}/skips "${DEMO_SKIP_PYTHON_TESTS}")'
    cmake_lists(project, f"add_library(demo SHARED answer.cpp)\n{record}")
    project.write(
        "python/pyproject.toml",
        """
        build-system = {requires = ["scikit-build-core"], build-backend = "scikit_build_core.build"}
        project = {name = "demo", version = "1"}
        tool.scikit-build.cmake.args = ["-DOWN=from-pyproject"]
        """,
    )
    project.write(
        "python/module.in",
        'TOLD = "@DEMO_STUBS@ @SHARED@ @OWN@ @NEIGHBOUR@"\nFLAGS = "@CMAKE_CXX_FLAGS@"\n',
    )
    steps = "find_package(Neighbour QUIET)\nconfigure_file(module.in demo.py)\n"
    cmake_lists(
        project,
        steps + "install(FILES ${CMAKE_BINARY_DIR}/demo.py DESTINATION .)",
        "python",
        "NONE",
    )
    return ScratchPython(tmp_path / "venv")


def archmatrix(python, project, *arguments, expect=0):
    return python.run(project, "-m", "archmatrix", *arguments, expect=expect).text


def test_develop_passes_on_the_variables_and_ends_the_absence(project, python):
    (python.site_packages / "NeighbourConfig.cmake").write_text("set(NEIGHBOUR from-site-packages)")
    skips = project.root / "build" / BUILD / "skips"
    archmatrix(python, project, "build", BUILD)
    assert skips.read_text() == "ON"
    python.run(project, "-m", "nox", "-s", "develop", "--", BUILD)
    told = python.value(project, "demo", "TOLD")
    assert told == "ON from-matrix from-pyproject from-site-packages"
    assert python.value(project, "demo", "FLAGS") == f"-march={BUILD}"
    archmatrix(python, project, "build", BUILD, "--no-refresh")
    assert skips.read_text() == ""


def test_a_build_refreshes_an_editable_install_and_only_warns_if_it_cannot(project, python):
    archmatrix(python, project, "develop", BUILD)
    project.write("python/module.in", "TOLD = 'edited'")
    archmatrix(python, project, "build", BUILD, "--no-refresh")
    assert f"not refreshed, as it is installed for {BUILD}" in archmatrix(
        python, project, "build", CPU
    )
    assert python.value(project, "demo", "TOLD") != "edited"
    archmatrix(python, project, "build", BUILD)
    assert python.value(project, "demo", "TOLD") == "edited"

    project.edit("answer.cpp", "42", "43")
    assert "demo: installed editable" in archmatrix(python, project, "test", BUILD, expect=None)

    project.edit(
        "python/CMakeLists.txt", "find_package(Neighbour QUIET)", "message(FATAL_ERROR planted)"
    )
    text = archmatrix(python, project, "build", BUILD)
    assert "warning: demo could not be refreshed" in text
    assert "planted" in text
    assert python.value(project, "demo", "TOLD") == "edited"
    assert "planted" in archmatrix(python, project, "develop", BUILD, expect=1)


@pytest.mark.parametrize(
    "origin", [None, '{"url": "file:///another/checkout", "dir_info": {"editable": true}}']
)
def test_a_build_leaves_a_normal_install_or_another_checkouts_alone(project, python, origin):
    (record := python.site_packages / "demo-0.5.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: demo\nVersion: 0.5\n")
    if origin:
        (record / "direct_url.json").write_text(origin)
    assert "demo" not in archmatrix(python, project, "build", BUILD)
    assert list(python.site_packages.glob("demo*")) == [record]
    assert (project.root / "build" / BUILD / "skips").read_text() == ""
