"""Installed versions, held against artifacts and features."""

import os
import shutil
from importlib import metadata

import pytest

import archmatrix
from support import Project

NEURONX_CC = """
    if [ "$1" = --version ]; then
        echo asked >> "$0.calls"
        printf 'NeuronX Compiler version %s\\n\\nPython version 3.10.12\\n' {version} >&2
    else
        while [ "$1" != --output ]; do shift; done
        echo neff > "$2"
    fi
"""


@pytest.fixture
def install(project, monkeypatch):
    def install(version):
        path = project.program("neuronx-cc", NEURONX_CC.format(version=version))
        monkeypatch.setenv("PATH", project.env["PATH"])
        return path

    return install


@pytest.fixture(scope="module")
def neuron_artifacts(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("neuron"))
    project.program("neuronx-cc", NEURONX_CC.format(version="2.14.213.0+013d129b"))
    project.write("graph.hlo", "graph")
    project.matrix(
        "backends: {neuron: {targets: [trn1]}}\nkernels: {graph: {sources: [graph.hlo]}}\n"
    )
    project.archmatrix("build", "trn1")
    return project.root / "artifacts"


def test_a_program_is_asked_for_its_version_once(install):
    program = install("2.14.213.0+013d129b")
    assert [archmatrix.installed_version("neuronx-cc") for _ in range(3)] == [
        "2.14.213.0+013d129b"
    ] * 3
    assert program.with_suffix(".calls").read_text() == "asked\n"


def test_a_package_gives_its_version_without_being_imported(project):
    script = (
        "import archmatrix, sys; "
        "print(archmatrix.installed_version('torch'), 'torch' in sys.modules)"
    )
    assert project.python("-c", script).stdout.split() == [metadata.version("torch"), "False"]


def test_an_absent_and_a_broken_compiler_are_told_apart(project, monkeypatch):
    project.program("brokencc", "echo 'no licence for 2.1' >&2; exit 3")
    monkeypatch.setenv("PATH", project.env["PATH"])
    with pytest.raises(
        archmatrix.Error, match="does not give its version: it exited with 3: no licence"
    ):
        archmatrix.installed_version("brokencc")
    with pytest.raises(ImportError, match="absentcc is not installed"):
        archmatrix.installed_version("absentcc")


@pytest.mark.parametrize(
    ("name", "version", "words"),
    [
        ("gcc", "12.2", "unknown compiler, 'gcc'"),
        ("neuron-cc", "1.0", "neuron-cc is not installed"),
        (
            "neuronx-cc",
            "2.100.0",
            r"neuronx-cc 2\.100\.0, which is newer than the installed 2\.14\.0",
        ),
        ("neuronx-cc", "", "does not say which version"),
    ],
)
def test_a_bare_name_and_version(install, name, version, words):
    install("2.14.0")
    archmatrix.check_compiler("neuronx-cc", "2.9.1")
    archmatrix.check_compiler("neuronx-cc", "2.14.0+abc")
    with pytest.raises(archmatrix.Error, match=words):
        archmatrix.check_compiler(name, version)


def test_a_feature_floor_names_the_feature_and_both_versions(install):
    install("2.14.0")
    archmatrix.require_feature("fp8", "neuronx-cc", "2.9")
    with pytest.raises(
        archmatrix.Error, match=r"fp8 needs neuronx-cc >=2\.15, and 2\.14\.0 is installed"
    ):
        archmatrix.require_feature("fp8", "neuronx-cc", "2.15")
    with pytest.raises(
        archmatrix.Error, match=r"fp8 needs absentcc >=1, and absentcc is not installed"
    ):
        archmatrix.require_feature("fp8", "absentcc", "1")
    with pytest.raises(archmatrix.Error, match="not a version"):
        archmatrix.require_feature("fp8", "neuronx-cc", "recent")


def test_load_takes_an_artifact_from_an_older_compiler(neuron_artifacts, install):
    install("2.15.1.0")
    manifest = archmatrix.load(neuron_artifacts, "trn1").manifest
    assert manifest["toolchain"]["version"] == "2.14.213.0+013d129b"


def test_load_refuses_an_artifact_from_a_newer_compiler(neuron_artifacts, install):
    install("2.9.0.0")
    with pytest.raises(archmatrix.Error, match=r"trn1: .* newer than the installed 2\.9\.0\.0"):
        archmatrix.load(neuron_artifacts, "trn1")


def test_load_refuses_a_missing_and_an_unknown_compiler(neuron_artifacts, project, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    with pytest.raises(archmatrix.Error, match="trn1: neuronx-cc is not installed"):
        archmatrix.load(neuron_artifacts, "trn1")
    shutil.copytree(neuron_artifacts, project.root / "artifacts")
    project.edit("artifacts/trn1/manifest.json", '"name": "neuronx-cc"', '"name": "othercc"')
    with pytest.raises(archmatrix.Error, match="unknown compiler, 'othercc'"):
        archmatrix.load(project.root / "artifacts", "trn1")
