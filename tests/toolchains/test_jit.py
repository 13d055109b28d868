"""archmatrix.jit, for GPUs."""

import shutil
import uuid
from pathlib import Path

import pytest

from archmatrix.audit.read import inspect
from archmatrix.system import cache
from support import GPU_SOURCE


@pytest.fixture
def gpu_name(project, monkeypatch):
    """GPU builds need the toolchains in the user's cache, so they take a unique name there."""
    monkeypatch.chdir(project.root)
    name = f"gpu{uuid.uuid4().hex}"
    yield name
    for folder in cache.root().glob(f"jit/{name}-*"):
        shutil.rmtree(folder)


def test_the_detected_gpu_is_the_target(project, gpu_name):
    project.program("nvidia-smi", "echo 'NVIDIA L4, 8.9, 580.65.06'")
    call = f"jit({gpu_name!r}, {GPU_SOURCE!r}, host_flags=['-Wall'], download=True)"
    script = f"import archmatrix; print(archmatrix.{call}.cdll._name)"
    assert inspect(Path(project.python("-c", script).stdout.strip()))["targets"] == ["sm_89"]
    said = project.python("-c", script, expect=1, CUDA_VISIBLE_DEVICES="").stderr
    assert "hides every device" in said


def test_a_named_gpu_needs_no_device(project, gpu_name):
    source = GPU_SOURCE + 'extern "C" int count() { int n; return hipGetDeviceCount(&n); }'
    call = f"jit({gpu_name!r}, {source!r}, 'GFX90A:xnack+', host_flags=['-fno-plt'], download=True)"
    library = project.python(
        "-c", f"import archmatrix; print(archmatrix.{call}.cdll._name)"
    ).stdout.strip()
    assert inspect(Path(library))["targets"] == ["gfx90a:xnack+"]
