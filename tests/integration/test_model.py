"""The model of modelling.py, on the CPU."""

import pytest

from building import use_cache
from modelling import Model


@pytest.mark.parametrize("cache", ["none", "ccache"])
@pytest.mark.parametrize("cmake", ["supplied", "own"])
def test_the_artifacts_and_the_wheel_always_say_what_the_sources_do(
    project, tmp_path, request, cmake, cache
):
    use_cache(project, cache, tmp_path)
    seed = f"{request.config.getoption('--model-seed')} {cmake} {cache}"
    Model(project, "cpu", cmake == "own", seed).walk(request.config.getoption("--model-steps"))
