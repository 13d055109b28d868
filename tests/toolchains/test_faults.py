"""Awkward paths and caches, with fetched toolchains."""

import shutil

import pytest

from archmatrix.system import cache
from building import simple
from support import Project, finished


def test_a_fetch_into_a_read_only_cache_names_the_remedy(project):
    simple(project, "rocm")
    said = project.archmatrix(
        "build",
        "gfx942",
        expect=3,
        ARCHMATRIX_CACHE="/proc/read-only",
        ARCHMATRIX_TOOLCHAIN="managed",
    ).text
    assert "/proc/read-only" in said and "ARCHMATRIX_CACHE" in said


@pytest.mark.parametrize("backend", ["cpu", "cuda", "rocm"])
def test_spaces_and_accents_in_the_project_and_the_cache(tmp_path, backend):
    project = Project(tmp_path / "my prôject")
    target = simple(project, backend, kernel="include_dirs: [.]")
    project.env["ARCHMATRIX_CACHE"] = str(odd := tmp_path / "my câche")
    if backend != "cpu":
        project.env["ARCHMATRIX_TOOLCHAIN"] = "managed"
        root = (
            Project(tmp_path / "plain")
            .archmatrix("toolchain", "install", backend)
            .stdout.strip()
            .rpartition(" is in ")[2]
        )
        (odd / "toolchains").mkdir(parents=True)
        # A hard link would set each file's ctime, and other tests would see their compiler change.
        finished(["cp", "--archive", "--reflink=auto", root, odd / "toolchains"])
        for solved in cache.toolchains().glob("*.solved"):
            shutil.copy(solved, odd / "toolchains")
        assert cache.toolchains() != odd / "toolchains"
    project.archmatrix("build", target)
    assert project.manifest(target)["audit"] == "verified"
    assert "up to date" in project.archmatrix("build", target).text
    shutil.rmtree(odd)


@pytest.mark.parametrize(
    ("backend", "name", "works"),
    [
        ("cpu", "it's", True),
        ("rocm", "it's", True),
        ("cuda", "it's", True),
        ("cpu", "a$b", True),
        ("cuda", "a,b", False),
        ("cpu", 'a "b"', False),
    ],
)
def test_quotes_in_a_path_work_or_are_refused_beforehand(tmp_path, backend, name, works):
    project = Project(tmp_path / name)
    target = simple(project, backend)
    said = project.archmatrix("build", target, expect=0 if works else 3).text
    assert ("verified" if works else "cannot cope with") in said
