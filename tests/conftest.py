import os
import sys

import pytest

from support import Project

# Tests share the user's cache of toolchains, which are large.
# All else that could steer a build is cleared.
_STEERING = (
    "ARCHMATRIX_",
    "GITHUB_",
    "CCACHE_",
    "SCCACHE_",
    "CUDA",
    "HIP",
    "ROCM",
    "ROCR",
    "HSA_",
    "CMAKE_",
)
_ALSO = (
    "TORCH_CUDA_ARCH_LIST",
    "PYTORCH_ROCM_ARCH",
    "GPU_TARGETS",
    "MAX_JOBS",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
)
for _name in list(os.environ):
    if (_name.startswith(_STEERING) or _name in _ALSO) and _name not in (
        "ARCHMATRIX_CACHE",
        "ARCHMATRIX_CONDA_CHANNEL",
    ):
        del os.environ[_name]
os.environ["ARCHMATRIX_COMPILER_CACHE"] = "none"
os.environ["ARCHMATRIX_TORCH_INDEX"] = "file:///nowhere"
os.environ["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"


def pytest_addoption(parser):
    parser.addoption(
        "--model-steps", type=int, default=12, help="steps of each run in test_model.py"
    )
    parser.addoption("--model-seed", type=int, default=0, help="the seed of test_model.py")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
