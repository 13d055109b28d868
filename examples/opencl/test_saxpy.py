import pytest
from clc import Device


@pytest.mark.kernel("saxpy")
def test_saxpy(artifact):
    binary = (artifact.path / "kernels/saxpy/saxpy.clbin").read_bytes()
    x = range(100)
    y = range(100, 200)
    expected = [0.5 * a + b for a, b in zip(x, y, strict=True)]
    assert Device().run(binary, "saxpy", 0.5, x, y) == expected
