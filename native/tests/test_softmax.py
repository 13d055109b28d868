import pytest

pytestmark = pytest.mark.kernel("softmax")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("columns", [1, 1000, 32001])
def test_it_agrees_with_torch(dtype, columns):
    torch = pytest.importorskip("torch")
    pytest.importorskip("triton")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no GPU")
    from example_kernels.softmax import softmax_into

    x = torch.randn(5, columns, dtype=getattr(torch, dtype), device="cuda")
    x[0, 1:] = -torch.inf
    out = torch.empty_like(x)
    softmax_into(x, out)
    torch.testing.assert_close(out, torch.softmax(x.float(), 1).to(x.dtype))
