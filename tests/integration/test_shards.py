"""One build, compiled by several jobs."""

import hashlib
import re
import shutil

import pytest
import yaml

from adopting import CPU
from support import Project, finished, git

SOURCES = 7
MATRIX = f"""
    project: {{name: demo}}
    cmake: {{shards: 3}}
    backends: {{cpu: {{targets: [{CPU}]}}}}
    kernels: {{all: {{sources: ["k*.cpp"]}}}}
"""


@pytest.fixture
def project(project, tmp_path):
    project.matrix(MATRIX)
    for number in range(SOURCES):
        project.write(f"k{number}.cpp", f"int k{number}() {{ return {number}; }}")
    project.env["ARCHMATRIX_COMPILER_CACHE"] = None
    project.env["CCACHE_STATSLOG"] = tmp_path / "statistics"
    return project


def compiles(tmp_path):
    """Return how many sources ccache has compiled, and how many it had."""
    lines = (tmp_path / "statistics").read_text().splitlines()
    return lines.count("cache_miss"), sum(line.endswith("_cache_hit") for line in lines)


def library_hash(project):
    return hashlib.sha256((project.root / f"artifacts/{CPU}/lib/libdemo.so").read_bytes()).digest()


def test_the_last_job_compiles_nothing_and_gives_the_bytes_of_one_machine(project, tmp_path):
    def checkout(name, cache):
        copy = Project(shutil.copytree(project.root, tmp_path / name))
        copy.env = project.env | {"CCACHE_DIR": tmp_path / cache}
        return copy

    shares = []
    for number in (1, 2, 3):
        shard = checkout(f"runner {number}", f"cache {number}")
        said = shard.nox("-s", f"build-{CPU}", "--", f"--shard={number}/3").text
        shares += re.findall(rf"shard {number}/3 has (\d) of the {SOURCES} compiles", said)
        assert not (shard.root / "artifacts" / CPU).exists()
        shutil.copytree(tmp_path / f"cache {number}", tmp_path / "joined", dirs_exist_ok=True)
    assert shares == ["3", "2", "2"]
    last = checkout("last", "joined")
    last.archmatrix("build", CPU)
    assert compiles(tmp_path) == (SOURCES, SOURCES)

    project.archmatrix("build", CPU, ARCHMATRIX_COMPILER_CACHE="none")
    assert library_hash(last) == library_hash(project)
    shard.write("k2.cpp", "int k2() { return 9; }")  # a tree that a shard began can be finished
    shard.archmatrix("build", CPU)
    assert library_hash(shard) != library_hash(project)


def test_a_shard_needs_a_cache_and_a_place_among_the_others(project):
    said = project.archmatrix(
        "build", CPU, "--shard=1/2", ARCHMATRIX_COMPILER_CACHE="none", expect=3
    )
    assert "through a compiler cache, and this build has none" in said.text
    assert "from 1/N to N/N" in project.archmatrix("build", CPU, "--shard=0/2", expect=2).text


def test_the_gitlab_pipeline_hands_the_shards_work_on(project, tmp_path):
    project.archmatrix("ci", "gitlab", "--preinstalled", "--output", ".gitlab-ci.yml")
    git(project.root, "init", "-q")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "all")
    log = f"CCACHE_STATSLOG={tmp_path / 'statistics'}"
    command = ["gitlab-ci-local", "--shell-isolation", "--force-shell-executor", "--variable", log]
    # A job that ends is copied back into a folder above the others. To them that looks like a
    # moved checkout, and they would cache nothing.
    command.append("--concurrency=1")
    finished(command, cwd=project.root, env=project.env)
    assert compiles(tmp_path) == (SOURCES, SOURCES)


def test_on_github_a_job_that_is_cut_off_still_saves_what_it_compiled(project):
    planned = project.archmatrix("ci", "github", "--outputs").stdout
    assert re.findall(r'"shard": "(.*?)"', planned) == ["1/3", "2/3", "3/3"]
    keys = ",".join(f"shard-{number}-build-{CPU}" for number in (1, 2, 3))
    assert f'"download": "compiled-{{{keys}}}"' in planned

    workflow = project.archmatrix("ci", "github", "--workflow", "--preinstalled").stdout
    steps = {step.get("name"): step for step in yaml.safe_load(workflow)["jobs"]["shard"]["steps"]}
    assert steps["Run the session"]["timeout-minutes"] < 360
    assert steps["Save compiled code"]["if"] == "always()"
