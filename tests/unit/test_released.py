"""What the first release wrote must open, whole, in every later one."""

import json
import shutil

import pytest

import archmatrix
from support import REPO, Project


@pytest.fixture
def project(tmp_path):
    return Project(shutil.copytree(REPO / "tests/fixtures/released", tmp_path / "project"))


def test_its_matrix_gives_the_same_sessions(project):
    now = project.json("plan")["sessions"]
    for session in json.loads((project.root / "plan.json").read_text())["sessions"]:
        (same,) = [each for each in now if each["name"] == session["name"]]
        assert {**same, "description": ""}.items() >= {**session, "description": ""}.items()


def test_its_artifact_loads(project):
    artifact = archmatrix.load(project.root / "artifacts", "a1")
    assert artifact.manifest.items() >= project.manifest("a1").items()


def test_its_artifact_is_tested_without_a_build_until_a_source_changes(project):
    assert "1 passed" in project.archmatrix("test", "a1", ARCHMATRIX_NO_BUILD=1).text
    project.write("k.txt", "changed")
    assert "stale" in project.archmatrix("test", "a1", expect=1, ARCHMATRIX_NO_BUILD=1).text


def test_its_record_is_reported(project):
    project.archmatrix("report", "records")
    report = json.loads((project.root / "build/report/report.json").read_text())
    assert report["builds"][0]["build"]["status"] == "built"


def test_its_report_serves_as_a_baseline(project):
    assert "Nothing is worse" in project.archmatrix("report", "records", "--baseline", "report").text
