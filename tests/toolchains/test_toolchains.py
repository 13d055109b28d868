"""Finding, judging and fetching compilers, and proving floors."""

import os
import shutil

import pytest

from building import answer, installed_cuda, simple, start
from servers import ACME_COMPILER, Channel
from support import GPU_SOURCE


@pytest.fixture
def channel(project, tmp_path):
    channel = Channel(tmp_path / "channel")
    project.env["ARCHMATRIX_CACHE"] = str(tmp_path / "the user's câche")
    project.write("k.cpp", 'extern "C" int answer() { return 42; }')
    project.matrix(f"""
        project: {{name: demo}}
        backends:
          acme:
            language: CXX
            targets: [t0, t1, t2, t3, t4, t5, t6, t7]
            floors: {{toolkit: "1.5"}}
            toolchain:
              compiler: acme-c++
              recipes: [{{version: "2.0", channel: "{channel.url}", conda: [acme==2.0]}}]
        kernels: {{k: {{sources: {{acme: k.cpp}}}}}}
    """)
    yield channel
    channel.close()


def test_a_fetch_is_announced_and_then_works_offline(project, channel):
    assert project.json("probe")["backends"]["acme"]["toolchain"] is None
    assert channel.downloads == 0
    said = project.archmatrix("build", "t0").text
    assert "Fetching acme-c++ 2.0" in said
    assert "MB to download" in said
    assert "Acme-EULA" in said
    assert "100%" in said
    assert project.manifest("t0")["toolchain"] == {
        "name": "acme-c++",
        "version": "2.0",
        "origin": "managed",
    }
    assert "fetched" in project.archmatrix("toolchain", "list", "acme").text

    shutil.rmtree(next((project.root.parent).glob("the user*/toolchains/*/bin")))
    project.archmatrix("build", "t0")
    assert channel.downloads == 2
    channel.close()
    project.archmatrix("build", "t1")
    assert answer(project, "t1") == 42
    project.archmatrix("toolchain", "remove", "acme")
    said = project.archmatrix("build", "t1", expect=3).text
    assert "acme-c++: not found" in said
    assert "fetching acme-c++ 2.0 failed" in said
    assert "Check the network" in said


def test_a_download_with_the_wrong_hash_is_refused(project, channel):
    channel.pack("acme", "2.0", {"bin/acme-c++": ACME_COMPILER + "# tampered\n"})
    said = project.archmatrix("toolchain", "install", "acme", expect=3).text
    assert "hash" in said.lower() or "sha256" in said.lower()
    assert "available" in project.archmatrix("toolchain", "list", "acme").text


def test_a_killed_fetch_never_looks_complete(project, channel):
    channel.open.clear()
    child = start(project, "build", "t0")
    assert channel.asked.wait(120)
    child.kill()
    child.communicate()
    assert "incomplete" in project.archmatrix("toolchain", "list", "acme").text
    channel.open.set()
    project.archmatrix("build", "t0")
    assert answer(project, "t0") == 42


def test_eight_builds_share_one_fetch(project, channel):
    channel.open.clear()
    children = [start(project, "build", "t0")]
    assert channel.asked.wait(120)
    children += [start(project, "build", f"t{index}") for index in range(1, 8)]
    assert all(
        "waiting for another build to finish fetching" in child.stdout.readline()
        for child in children[1:]
    )
    channel.open.set()
    said = [child.communicate()[0] for child in children]
    assert [child.returncode for child in children] == [0] * 8, said
    assert channel.downloads == 1


def test_each_refused_candidate_is_listed(project, channel):
    old = project.program("acme-c++", "echo acme 1.2")
    said = project.archmatrix("build", "t0", expect=3, ARCHMATRIX_TOOLCHAIN="system").text
    assert f"{old}: backends.acme.floors.toolkit needs >=1.5, found 1.2" in said
    assert "ARCHMATRIX_TOOLCHAIN is 'system'" in said
    assert "found 1.2" in project.archmatrix("build", "t0", "--toolchain", old, expect=3).text
    assert "found 1.2" in " ".join(project.json("probe")["backends"]["acme"]["problems"])
    project.edit("matrix.yaml", 'toolkit: "1.5"', 'cmake: "99"')
    assert "floors.cmake needs >=99, found 4." in project.archmatrix("build", "t0", expect=3).text


def test_a_floor_that_no_recipe_reaches_is_not_called_proved(project, channel):
    project.edit("matrix.yaml", "t0, t1, t2, t3, t4, t5, t6, t7", "t0")
    said = project.nox("-s", "floor-acme").text
    assert "NOT proved: no recipe or installed toolkit reaches 1.5" in said and "skipped" in said


def test_an_installed_toolkit_is_used_until_it_is_too_new(project):
    nvcc = installed_cuda(project, "13.0")
    simple(project, "cuda", targets=["sm_90", "sm_70"], settings='floors: {driver: "9999"}')
    said = project.archmatrix("build", "sm_70", expect=3, ARCHMATRIX_TOOLCHAIN="system").text
    assert f"{nvcc}: too new for sm_70" in said
    project.nox("-s", "build-all")
    assert project.manifest("sm_90")["toolchain"] == {
        "name": "nvcc",
        "version": "13.0.88",
        "origin": "system",
    }
    fetched = project.manifest("sm_70")["toolchain"]
    assert fetched["version"].startswith("12.") and fetched["origin"] == "managed"
    said = project.archmatrix("build", "sm_990", expect=3, ARCHMATRIX_TOOLCHAIN="system").text
    assert "does not know sm_990" in said
    project.program("nvidia-smi", "echo 'H100, 9.0, 580.65.06'")
    assert "needs driver >=9999" in project.archmatrix("test", "sm_90", expect=3).text


def test_a_host_gcc_that_is_too_new_is_caught_before_configuring(project):
    nvcc = installed_cuda(project, "12.4")
    gcc = project.program(
        "future-g++", "echo 'g++ (GCC) 14.2.0'; echo 'Copyright Free Software Foundation'"
    )
    simple(project, "cuda", settings=f"toolchain: {{host_compiler: {gcc}}}")
    said = project.archmatrix("build", "sm_90", "--toolchain", nvcc, expect=3).text
    assert "host gcc no newer than 13" in said and "14.2.0" in said
    assert not (project.root / "build/sm_90").exists()


def test_toolkits_and_a_kernels_floor(project):
    simple(project, "cuda", settings='toolkits: {old: "12.4", new: "13.0"}')
    project.write("src/recent.cu", GPU_SOURCE.replace("scale", "recent"))
    project.edit(
        "matrix.yaml",
        "kernels:\n",
        'kernels:\n  recent: {sources: {cuda: recent.cu}, floors: {cuda: {toolkit: "12.8"}}}\n',
    )
    said = project.nox("-s", "build-sm_90", "build-sm_90-new").text
    assert sorted(os.listdir(project.root / "artifacts")) == ["sm_90-new", "sm_90-old"]
    old, new = project.manifest("sm_90-old"), project.manifest("sm_90-new")
    assert (old["toolchain"]["version"], old["kernels"]) == ("12.4.131", ["k"])
    assert (new["toolchain"]["version"], new["kernels"]) == ("13.0.88", ["recent", "k"])
    assert "needs toolkit >=12.8" in old["excluded"][0]["reason"]
    assert old["excluded"][0]["reason"] in said


def test_a_floor_is_proved_by_building_against_it(project):
    simple(project, "cuda", targets=["sm_90", "sm_120"], settings='floors: {toolkit: "12.4"}')
    said = project.nox("-s", "floor-cuda").text
    assert "proved with nvcc 12.4.131, for 1 of 2 targets" in said
    assert "sm_120: not covered: too old" in said
    assert not (project.root / "artifacts").exists()
    # The built-in atomics with a memory order came with CUDA 12.8.
    project.write(
        "src/k.cu",
        "__global__ void add(int* x) "
        "{ __nv_atomic_fetch_add(x, 1, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE); }",
    )
    assert "__nv_atomic_fetch_add" in project.nox("-s", "floor-cuda", expect=1).text
    installed_cuda(project, "13.0")
    project.nox("-s", "build-sm_90")


def test_a_cross_compiler_is_fetched_too(project):
    simple(project, targets=["aarch64"])
    project.archmatrix("build", "aarch64", ARCHMATRIX_TOOLCHAIN="managed")
    manifest = project.manifest("aarch64")
    assert (manifest["machine"], manifest["audit"], manifest["toolchain"]["origin"]) == (
        "aarch64",
        "verified",
        "managed",
    )
