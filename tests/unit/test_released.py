"""What a release wrote must open, whole, in every later one."""

import json
import shutil

import pytest

import archmatrix
from archmatrix.matrix.loader import load
from archmatrix.toolchain import lockfile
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


def test_its_artifact_cannot_be_judged_and_is_built_again(project):
    assert "cannot judge" in project.archmatrix("test", "a1", expect=1, ARCHMATRIX_NO_BUILD=1).text
    said = project.archmatrix("test", "a1").text
    assert "rebuilding, as another release" in said and "1 passed" in said


def test_its_record_is_reported_with_all_that_it_says(project):
    project.archmatrix("report", "records")
    now, then = (
        json.loads((project.root / folder / "report.json").read_text())["builds"][0]
        for folder in ("build/report", "report")
    )
    assert now["build"]["status"] == "stale" and "cannot judge" in now["build"]["message"]
    for key in ("toolchain", "source_digest", "audit", "functions", "unverified"):
        assert now[key] == then[key]


@pytest.mark.parametrize("baseline", ["report", "records"])
def test_its_results_serve_as_a_baseline(project, baseline):
    project.archmatrix("build", "a1")
    assert "Nothing is worse" in project.archmatrix("report", "--baseline", baseline).text


def test_its_lock_is_read_whole(tmp_path):
    project = Project(shutil.copytree(REPO / "tests/fixtures/released_lock", tmp_path / "project"))
    lock = lockfile.read(load(project.root / "matrix.yaml"))
    assert lockfile.render(lock) == (project.root / "matrix.lock").read_text()
    assert "fits the matrix" in project.archmatrix("lock", "--check").text
