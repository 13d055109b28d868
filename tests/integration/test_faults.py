"""Kills, races, damage and hostile surroundings. The worst outcome allowed is a clear error."""

import json
import os
import signal
import sys
import time

import pytest

from archmatrix.runtime import integrity
from archmatrix.runtime import manifest as manifests
from building import answer, is_alive, library, simple, start, wait_for
from support import finished


def assert_whole(folder):
    integrity.verify_files(folder, manifests.read(folder)["files"])


def stalling(project, pattern):
    """A compiler that ignores signals and hangs on matching commands while `stall` exists."""
    compiler = project.program(
        "stalling-g++",
        f"""
        case "$*" in {pattern}) if [ -e "{project.root}/stall" ]; then
          trap '' INT TERM; echo $$ > "{project.root}/pid.new";
          mv "{project.root}/pid.new" "{project.root}/pid"; exec sleep 600
        fi;; esac
        exec g++ "$@"
    """,
    )
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}")
    return project.root / "stall", project.root / "pid"


@pytest.mark.parametrize(
    "pattern",
    ["*CompilerId*", '*"-c "*src/k.cpp*', "*-shared*"],
    ids=["configure", "compile", "link"],
)
def test_sigkill_ends_the_children_and_the_next_run_succeeds(project, pattern):
    stall, pid = stalling(project, pattern)
    stall.touch()
    child = start(project, "build")
    wait_for(pid.exists)
    child.kill()
    child.communicate()
    wait_for(lambda: not is_alive(int(pid.read_text())))
    stall.unlink()
    project.archmatrix("build")
    assert answer(project) == 42


def test_sigkill_at_any_moment_leaves_the_old_result_or_the_new(project):
    simple(project)
    project.archmatrix("build")
    began = time.monotonic()
    project.archmatrix("build", "--clean")
    span, steps = time.monotonic() - began, 16
    for step in range(steps):
        project.write("src/k.cpp", f'extern "C" int answer() {{ return {step}; }}')
        before = answer(project)
        child = start(project, "build", *["--clean"] * (step % 2))
        time.sleep(span * (0.3 + 0.8 * step / steps))
        child.kill()
        child.communicate()
        assert_whole(project.root / "artifacts/x86-64-v2")
        assert answer(project) in (before, step)
        project.archmatrix("build")
        assert answer(project) == step
    assert os.listdir(project.root / "artifacts") == ["x86-64-v2"]


@pytest.mark.parametrize(
    "command", [("archmatrix", "build"), ("nox", "-s", "build-all")], ids=["cli", "nox"]
)
def test_ctrl_c_ends_even_a_deaf_child(project, command):
    stall, pid = stalling(project, '*"-c "*src/k.cpp*')
    project.edit("matrix.yaml", "[x86-64-v2]", "[x86-64-v2, x86-64-v3]")
    stall.touch()
    child = start(project, *command[1:], module=command[0])
    wait_for(pid.exists)
    child.send_signal(signal.SIGINT)
    assert "Traceback" not in child.communicate(timeout=120)[0]
    assert child.returncode == 130
    assert not is_alive(int(pid.read_text()))


def test_a_failed_build_keeps_the_old_artifact_and_no_test_passes_it_off(project):
    simple(project, top='test: {run: [["true"]]}')
    project.archmatrix("test")
    project.edit("src/k.cpp", "42", "nonsense")
    project.archmatrix("build", expect=1)
    assert answer(project) == 42
    assert "nonsense" in project.archmatrix("test", expect=1).text
    assert "stale" in project.archmatrix("test", expect=1, ARCHMATRIX_NO_BUILD=1).text


def test_eight_runs_at_once_compile_once(project):
    stall, pid = stalling(project, '*"-c "*src/k.cpp*')
    project.edit(
        ".bin/stalling-g++",
        "exec sleep 600",
        f'echo x >> "{project.root}/count"; while [ -e "{stall}" ]; do sleep 0.05; done',
    )
    stall.touch()
    first = start(project, "build")
    wait_for(pid.exists)
    others = [start(project, "build") for _ in range(7)]
    assert all("waiting for another run" in child.stdout.readline() for child in others)
    stall.unlink()
    said = [child.communicate()[0] for child in (first, *others)]
    assert [child.returncode for child in (first, *others)] == [0] * 8, said
    assert sum("up to date" in text for text in said) == 7


@pytest.mark.parametrize(
    "pattern",
    [
        "CMakeCache.txt",
        "build.ninja",
        ".ninja_*",
        ".archmatrix",
        "**/*.o",
        "lib/*.so",
        "CMakeFiles/*/*.cmake",
        "compile_commands.json",
        ".cmake/**/*.json",
        "archmatrix/*",
    ],
)
def test_a_corrupt_tree_mends_itself(project, pattern):
    simple(project)
    project.write("src/other.cpp", "int other() { return 1; }")
    project.edit("matrix.yaml", "[k.cpp]", "[k.cpp, other.cpp]")
    project.archmatrix("build")
    damaged = [path for path in (project.root / "build/x86-64-v2").glob(pattern) if path.is_file()]
    assert damaged
    for path in damaged:
        path.write_bytes(
            path.read_bytes()[: path.stat().st_size // 2]
            if path.suffix in (".o", ".so")
            else b"\xff\0 rubbish ("
        )
    project.edit("src/other.cpp", "1", "2")
    project.archmatrix("build")
    assert answer(project) == 42


def test_corrupt_caches_a_damaged_artifact_and_a_moved_checkout(project, tmp_path):
    simple(project)
    project.env["ARCHMATRIX_CACHE"] = str(tmp_path / "cache")
    project.archmatrix("build")
    for path in (
        *(tmp_path / "cache").rglob("*"),
        *project.root.glob("build/_*/**/*"),
        library(project, "x86-64-v2"),
    ):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:-20] + b"?")
    project.archmatrix("build", "--clean")
    library(project, "x86-64-v2").write_bytes(b"")
    project.archmatrix("build")
    assert answer(project) == 42
    project.root = project.root.rename(tmp_path / "moved")
    project.edit("src/k.cpp", "42", "5")
    project.archmatrix("build")
    assert answer(project) == 5


@pytest.mark.parametrize("home", ["/proc/read-only", None])
def test_a_build_needs_no_home(project, home):
    simple(project)
    project.archmatrix(
        "build",
        HOME=home,
        XDG_CACHE_HOME=None,
        ARCHMATRIX_CACHE=None,
        ARCHMATRIX_COMPILER_CACHE="auto" if home else "none",
    )
    assert answer(project) == 42


@pytest.mark.parametrize("folder", ["build", "artifacts"])
@pytest.mark.parametrize("size", ["8k", "120k"])
def test_a_full_disk_is_named(project, folder, size):
    simple(project)
    project.write(
        "src/k.cpp", 'char big[300000] = {1};\nextern "C" int answer() { return big[0]; }'
    )
    (project.root / folder).mkdir()
    script = f'mount -t tmpfs -o size={size} small {folder} && exec "$0" -m archmatrix build'
    done = finished(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable],
        cwd=project.root,
        expect=3,
    )
    assert "No space left" in done.text
    assert "Free some space" in done.text
    assert "Traceback" not in done.text


def test_no_secret_reaches_a_manifest_or_a_record(project):
    secret = "hunter2-hunter2"
    simple(project, top='test: {run: [["true"]]}')
    project.env |= {
        "MY_API_TOKEN": secret,
        "CXXFLAGS": f"-DKEY={secret}",
        "CCACHE_REMOTE_STORAGE": f"redis://me:{secret}@127.0.0.1:1",
    }
    project.archmatrix("test")
    project.write("src/k.cpp", "int x = KEY;")
    project.env["CXXFLAGS"] = f'-DKEY=\\"{secret}\\"'
    project.archmatrix("build", expect=1)
    kept = [
        *project.root.glob("build/_records/*/*.json"),
        project.root / "artifacts/x86-64-v2/manifest.json",
    ]
    assert any("error" in json.loads(path.read_text()).get("message", "") for path in kept)
    assert not [path for path in kept if secret in path.read_text()]


def test_links_and_foreign_files_are_never_emptied(project, tmp_path):
    simple(project)
    precious = tmp_path / "precious" / "file"
    precious.parent.mkdir()
    precious.write_text("keep")
    for place in ("artifacts/x86-64-v2", "build/x86-64-v2"):
        (link := project.root / place).parent.mkdir(exist_ok=True)
        link.symlink_to(precious.parent)
        assert "did not put there" in project.archmatrix("build", "--clean", expect=2).text
        link.unlink()
    assert os.listdir(precious.parent) == ["file"]
