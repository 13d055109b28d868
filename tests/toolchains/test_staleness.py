"""After an edit, a GPU artifact equals a clean build's, with each compiler cache."""

import json
import shutil
import socket
import subprocess

import pytest

from building import TARGETS, answer, fingerprint, simple, use_cache, wait_for
from support import Project, finished

SPLIT_SOURCE = """\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include "device.h"
#else
#include "host.h"
#endif
__global__ void scale(float* x) { x[threadIdx.x] *= VALUE; }
extern "C" int answer() { return VALUE; }
extern "C" const char* where() { return __FILE__; }
"""
SPILLING_SOURCE = """
__global__ void __launch_bounds__(1024, 2) heavy(float* p) {
  __shared__ float tile[100];
  float a[64];
  _Pragma("unroll") for (int i = 0; i < 64; i++) a[i] = p[i * threadIdx.x];
  tile[threadIdx.x] = a[0];
  __syncthreads();
  _Pragma("unroll") for (int i = 0; i < 64; i++)
    p[i + threadIdx.x] = a[63 - i] * a[i / 2] + tile[5];
}
"""


def statistics(project):
    lines = finished(["ccache", "--print-stats"], env=project.env).stdout.splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


def twin(project, name):
    other = Project(project.root.parent / name)
    shutil.copytree(project.root / "src", other.root / "src")
    shutil.copy(project.root / "matrix.yaml", other.root)
    other.env = dict(project.env)
    return other


@pytest.mark.parametrize("cache", ["none", "ccache"])
@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_headers_that_only_one_side_includes(project, backend, cache, tmp_path):
    target = simple(project, backend)
    use_cache(project, cache, tmp_path)
    project.write("src/k.cu", SPLIT_SOURCE)
    seen = []
    for name, value in (("host.h", 2), ("device.h", 2), ("device.h", 3), ("host.h", 5)):
        project.write(f"src/{name}", f"#define VALUE {value}\n")
        if (project.root / "src/device.h").exists():
            project.archmatrix("build", target)
            seen.append(fingerprint(project, target))
    assert len(set(seen)) == 3
    clean = twin(project, "another folder é")
    clean.archmatrix("build", target, ARCHMATRIX_COMPILER_CACHE="none")
    assert fingerprint(clean, target) == seen[-1]
    assert clean.manifest(target)["source_digest"] == project.manifest(target)["source_digest"]


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_a_new_header_that_hides_one_which_the_toolkit_includes_unasked(project, backend, tmp_path):
    """The folder is a system one outside the checkout, and no source names the header."""
    (tmp_path / "system").mkdir()
    target = simple(project, backend, top=f"cmake: {{flags: [-isystem, {tmp_path}/system]}}")
    use_cache(project, "ccache", tmp_path)
    project.archmatrix("build", target)
    (tmp_path / "system/stdlib.h").write_text("#error the new header")
    assert "the new header" in project.archmatrix("build", target, expect=1).text


@pytest.fixture
def redis(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
    )
    wait_for(
        lambda: finished(["redis-cli", "-p", port, "ping"], expect=None).stdout.strip() == "PONG"
    )
    yield server, f"redis://127.0.0.1:{port}"
    server.kill()
    server.wait()


def test_another_checkout_hits_a_shared_cache_and_a_dead_one_only_slows_it(
    project, redis, tmp_path
):
    server, url = redis
    project.write(
        "src/k.cu", "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n" + SPILLING_SOURCE
    )
    project.write("src/k.cpp", 'extern "C" int answer() { return 1; }')
    project.matrix("""
        project: {name: demo, source: src}
        backends: {cuda: {targets: sm_90}, rocm: {targets: gfx942}, cpu: {targets: x86-64-v2}}
        kernels: {k: {sources: {cuda: k.cu, rocm: k.cu, cpu: k.cpp}, budget: {spills: 100000}}}
    """)
    project.env["CCACHE_REMOTE_STORAGE"] = url
    use_cache(project, "ccache", tmp_path / "one")
    project.nox("-s", "build-all")

    other = twin(project, "deeper/checkout")
    use_cache(other, "ccache", tmp_path / "two")
    other.nox("-s", "build-all")
    counts = statistics(other)
    assert (counts["direct_cache_hit"], counts["cache_miss"]) == (3, 0)
    for target in TARGETS.values():
        assert fingerprint(other, target) == fingerprint(project, target)
        assert other.manifest(target)["functions"] == project.manifest(target)["functions"]
    (function,) = other.manifest("sm_90")["functions"]
    assert function["spills"] > 0
    assert function["registers"] <= 32
    assert (function["kernel"], function["shared_bytes"]) == ("k", 400)

    other.edit("matrix.yaml", "spills: 100000", "spills: 0, shared_bytes: 399")
    said = other.archmatrix("build", "sm_90", "gfx942", expect=1).text
    assert f"on sm_90 has spills = {function['spills']}, over its budget of 0" in said
    assert "on gfx942 has shared_bytes = 400, over its budget of 399" in said

    server.kill()
    server.wait()
    other.write("src/k.cpp", 'extern "C" int answer() { return 2; }')
    other.archmatrix("build", "x86-64-v2")
    assert answer(other) == 2 and statistics(other)["remote_storage_error"] > 0
    other.write("src/k.cpp", 'extern "C" int answer() { return 3; }')
    other.archmatrix("build", "x86-64-v2", CCACHE_DIR="/proc/unwritable")
    assert answer(other) == 3


@pytest.mark.parametrize(("backend", "language"), [("cpu", "C/C++"), ("cuda", "CUDA")])
def test_sccache_is_used_and_is_not_stale(project, tmp_path, backend, language):
    target = simple(project, backend)
    project.write("src/k.cu", SPLIT_SOURCE)
    project.write("src/k.cpp", '#include "host.h"\nextern "C" int answer() { return VALUE; }')
    project.write("src/host.h", "#define VALUE 2\n")
    project.write("src/device.h", "#define VALUE 2\n")
    use_cache(project, "sccache", tmp_path)
    project.env |= {
        "SCCACHE_DIR": str(tmp_path / "cache"),
        "SCCACHE_SERVER_UDS": str(tmp_path / "socket"),
    }
    try:
        project.archmatrix("build", target)
        project.archmatrix("build", target, "--clean")
        report = finished(
            ["sccache", "--show-stats", "--stats-format=json"], env=project.env
        ).stdout
        assert json.loads(report)["stats"]["cache_hits"]["counts"][language] == 1
        project.write("src/host.h", "#define VALUE 7\n")
        project.archmatrix("build", target)
        assert answer(project, target) == 7
    finally:
        finished(["sccache", "--stop-server"], env=project.env, expect=None)
