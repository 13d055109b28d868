import gated
import pytest
import torch

pytestmark = pytest.mark.kernel("silu_mul")


@pytest.fixture
def device(artifact):
    return "cpu" if artifact.manifest["backend"] == "cpu" else "cuda"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rows", [0, 1, 37])
def test_it_agrees_with_torch(device, dtype, rows):
    both = torch.randn(rows, 2 * 130, dtype=dtype, device=device)
    expected = torch.nn.functional.silu(both[:, :130].double()) * both[:, 130:].double()
    torch.testing.assert_close(gated.silu_and_mul(both), expected.to(dtype))


def test_shapes_must_agree(device):
    with pytest.raises(ValueError, match=r"gate is \[2\], and value is \[3\]"):
        torch.ops.gated.silu_mul(torch.ones(2, device=device), torch.ones(3, device=device))


def test_it_runs_under_the_torch_that_it_was_built_for(artifact):
    assert artifact.module.built_for().split(".")[:2] == torch.__version__.split(".")[:2]
