"""Tests that test_torch.py runs in the simulator, under a CUDA build of torch."""

import pytest
import torch
import triton
import triton.language as tl


def training_step(device):
    torch.manual_seed(0)
    layers = [torch.nn.Conv1d(4, 4, 3, groups=4), torch.nn.BatchNorm1d(4), torch.nn.RMSNorm(6)]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(6, 6)).to(device)
    optimiser = torch.optim.AdamW(model.parameters())
    x = model(torch.randn(2, 4, 8).to(device))
    attended = torch.nn.functional.scaled_dot_product_attention(x, x, x)
    attended.half().log_softmax(-1, dtype=torch.float32)[:, [1, 3]].sum().backward()
    optimiser.step()
    return model[3].weight.grad.cpu(), model[1].running_mean.cpu()


def test_torchs_own_operators_agree_with_the_cpu():
    torch.testing.assert_close(training_step("cuda"), training_step("cpu"), atol=1e-2, rtol=1e-2)
    out = torch.empty(0, device="cuda")
    torch.add(torch.arange(3, device="cuda"), 0.5, out=out)
    assert out.tolist() == [0.5, 1.5, 2.5]
    with torch.autocast("cuda", torch.bfloat16):
        assert (out[:, None] @ out[None]).dtype == torch.bfloat16
    with pytest.raises(RuntimeError, match="same device"):
        out + torch.ones(3)


def test_random_numbers_follow_the_seed():
    torch.manual_seed(1)
    first, second = torch.rand(4, device="cuda"), torch.rand(4, device="cuda")
    torch.manual_seed(1)
    assert torch.equal(torch.rand(4, device="cuda"), first)
    assert not torch.equal(first, second)


@triton.jit
def matmul(a, b, c, a_m, a_k, b_k, b_n, SIZE: tl.constexpr, BLOCK: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, SIZE, K):
        k = start + tl.arange(0, K)
        left = tl.load(a + rows * a_m + k[None, :] * a_k)
        sums = tl.dot(left, tl.load(b + k[:, None] * b_k + columns * b_n), sums)
    tl.store(c + rows * SIZE + columns, sums)


@pytest.mark.parametrize(
    ("dtype", "transposed", "block", "k", "instruction"),
    [
        (torch.float16, "", 64, 32, "wgmma"),
        (torch.bfloat16, "ab", 64, 64, "wgmma"),
        (torch.float8_e4m3fn, "b", 64, 32, "wgmma"),
        (torch.float16, "", 32, 32, "ldmatrix"),
        (torch.float32, "a", 32, 16, "mma.sync"),
    ],
)
def test_tritons_matmul(dtype, transposed, block, k, instruction):
    a, b = torch.randint(-4, 5, (2, 128, 128), device="cuda").to(dtype)
    a = a.T if "a" in transposed else a
    b = b.T if "b" in transposed else b
    c = torch.empty(128, 128, device="cuda")
    grid = (128 // block, 128 // block)
    compiled = matmul[grid](a, b, c, *a.stride(), *b.stride(), 128, block, k)
    assert instruction in compiled.asm["ptx"]
    assert torch.equal(c.cpu(), a.cpu().float() @ b.cpu().float())


@triton.jit
def sum_of_squares(x, out):
    values = tl.load(x + tl.program_id(0) * 128 + tl.arange(0, 128))
    tl.store(out + tl.program_id(0), tl.sum(values * values))


def test_lanes_that_round_one_sum_differently_do_not_race():
    x = torch.randn(64, 128, device="cuda")
    out = torch.empty(64, device="cuda")
    sum_of_squares[(64,)](x, out)
    torch.testing.assert_close(out, x.square().sum(1))


@triton.jit
def copy_without_a_mask(x, out, count):
    places = tl.arange(0, 128)
    values = tl.load(x + places)  # the fault
    tl.store(out + places, values, mask=places < count)


def test_a_missing_mask():
    x = torch.ones(100, device="cuda")
    out = torch.empty_like(x)
    copy_without_a_mask[(1,)](x, out, 100)
    assert torch.equal(out, x)


def test_a_graph():
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.ones(1, device="cuda")
