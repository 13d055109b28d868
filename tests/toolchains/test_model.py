"""A short run of the model of modelling.py, with nvcc and HIP. Only host code is called."""

import pytest

from building import use_cache
from modelling import Model


@pytest.mark.parametrize(("backend", "cmake"), [("cuda", "supplied"), ("rocm", "own")])
def test_the_artifacts_and_the_wheel_always_say_what_the_sources_do(
    project, tmp_path, request, backend, cmake
):
    use_cache(project, "ccache", tmp_path)
    seed = f"{request.config.getoption('--model-seed')} {backend}"
    Model(project, backend, cmake == "own", seed).walk(
        request.config.getoption("--model-steps") // 3
    )
