"""What the user cache frees, and what it keeps."""

import json
import os
import subprocess
import sys
import time

import pytest

from adopting import CPU
from building import answer
from support import CPU_SOURCE, Project, git

DAY = 24 * 60 * 60
JIT = "import archmatrix, sys; archmatrix.jit(sys.argv[1], 'k.cpp'); input('\\n')"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def with_a_dependency(folder, cache, name):
    """Return a built project, for which something was fetched."""
    project = Project(folder / name)
    project.env["ARCHMATRIX_CACHE"] = str(cache)
    upstream = project.write("upstream/value.h", "#define VALUE 5").parent
    git(upstream, "init", "-q")
    git(upstream, "add", ".")
    git(upstream, "commit", "-qm", name)
    commit = git(upstream, "rev-parse", "HEAD").stdout.strip()
    project.write("k.cpp", '#include <value.h>\nextern "C" int answer() { return VALUE; }')
    project.matrix(f"""
        project: {{name: demo}}
        backends: {{cpu: {{targets: [{CPU}]}}}}
        kernels: {{k: {{sources: [k.cpp]}}}}
        dependencies: {{{name}: {{git: upstream, commit: {commit}, include_dirs: [.]}}}}
    """)
    project.archmatrix("build", CPU)
    return project


def let_pass(cache, days, working_days=0):
    """Date the cache's entries back, with so many days since on which it was used for others."""
    then = time.time() - days * DAY
    for path in [*cache.glob("*/*"), *cache.glob("usage/*/*"), *cache.glob("simulator/*/*/*")]:
        os.utime(path, (then, then))
    for day in cache.glob("usage/days/*"):
        day.unlink()
    for day in range(working_days):
        (cache / f"usage/days/2000-01-{day + 10}").touch()


def fetched(cache):
    return sorted(path.name.split("-")[1] for path in cache.glob("toolchains/*") if path.is_dir())


def test_a_build_frees_what_was_unused_for_a_month_of_work(tmp_path, cache):
    used = with_a_dependency(tmp_path, cache, "used")
    unused = with_a_dependency(tmp_path, cache, "unused")
    for days, working_days, setting in [(29, 20, None), (300, 2, None), (300, 20, 0)]:
        let_pass(cache, days, working_days)
        used.archmatrix("build", CPU, ARCHMATRIX_CACHE_DAYS=setting)
        assert fetched(cache) == ["unused", "used"]

    let_pass(cache, 31, working_days=20)
    assert "building" not in used.archmatrix("build", CPU).text  # and yet that counts as a use
    assert fetched(cache) == ["used"]
    assert "Fetching dependency unused" in unused.archmatrix("build", CPU).text
    assert answer(unused) == 5
    said = used.archmatrix("build", CPU, ARCHMATRIX_CACHE_DAYS="never", expect=2).text
    assert "or to 0 to keep everything" in said


def test_what_a_running_process_uses_is_never_freed(project, cache):
    project.env["ARCHMATRIX_CACHE"] = str(cache)
    project.write("k.cpp", CPU_SOURCE)

    def start(name):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-c", JIT, name]
        process = subprocess.Popen(command, cwd=project.root, env=os.environ | project.env, **pipes)
        assert process.stdout.readline() == b"\n"
        return process

    start("ended").communicate(b"\n")
    running = start("running")
    let_pass(cache, 6)
    project.archmatrix("cache", "--prune")
    assert len(list(cache.glob("jit/*"))) == 2
    shown = project.archmatrix("cache", "--prune", "--days", "0").text
    assert [path.name.split("-")[0] for path in cache.glob("jit/*")] == ["running"]
    assert next(line for line in shown.splitlines() if "jit results (1)" in line).endswith("in use")
    running.communicate(b"\n")
    project.archmatrix("cache", "--prune", "--days", "0")
    assert not [*cache.glob("jit/*"), *cache.glob("usage/trash/*"), *cache.glob("usage/jit/*")]


def test_only_our_own_entries_go_and_none_that_another_needs(project, cache):
    project.env["ARCHMATRIX_CACHE"] = str(cache)
    old_kernel, new_kernel = (f"simulator/{'a' * 16}/compiled/{digit * 24}" for digit in "12")
    part, lone_part = (f"toolchains/{name}-{'b' * 12}" for name in ("part", "lone"))
    toolkit = f"toolkits/part-{'b' * 12}-{'c' * 8}"
    users_own = ["downloads/report-2026", "toolchains/gcc-14", f"photos/{'d' * 32}"]
    for folder in (old_kernel, new_kernel, part, lone_part, toolkit, *users_own):
        (cache / folder).mkdir(parents=True)
    marker = cache / toolkit / "archmatrix-toolchain.json"
    marker.write_text(json.dumps({"parts": [str(cache / part)]}))
    let_pass(cache, 8)
    for folder in (toolkit, new_kernel, f"simulator/{'a' * 16}"):
        os.utime(cache / folder)

    project.archmatrix("cache", "--prune")
    assert not any((cache / folder).exists() for folder in (old_kernel, lone_part))
    assert all((cache / folder).exists() for folder in (new_kernel, part, toolkit, *users_own))
