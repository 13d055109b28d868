"""What a launch of a Triton kernel is refused for, and what it is given, as on a GPU.

Each project catches the errors of its launches, so that one build shows many of them.
"""

import re

import pytest

OLDEST, NEWEST = "3.1", "3.9"
REFUSED = """
    import contextlib
    import torch, triton, triton.language as tl

    @triton.jit
    def fill(out, value: tl.int32):
        tl.store(out, value)

    @triton.jit
    def odd(out):
        tl.arange(0, 3)

    @triton.jit
    def hungry(out, BLOCK: tl.constexpr):
        places = out + tl.arange(0, BLOCK)
        values = tl.load(places)
        tl.store(places, values - tl.sum(values))

    @triton.jit
    def described(out):
        tile = tl.make_tensor_descriptor(out, [16, 16], [16, 1], [16, 16])
        tile.store([0, 0], tl.zeros((16, 16), tl.float32))

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("moved", torch.arange(8.0))
            self.forgotten = torch.arange(8.0)

    class OnSecond(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x.clone()
        @staticmethod
        def backward(context, gradient):
            assert gradient.get_device() == 1
            fill[(1,)](*context.saved_tensors, 2)  # torch has switched to its GPU
            return gradient

    def attempt(launch, *arguments, **keywords):
        with contextlib.suppress(Exception):
            launch(*arguments, **keywords)

    def launch():
        layer = Layer().to(device="cuda")
        x = layer.moved
        for grid in [(1, 65535, 3), (0, 100_000), (torch.tensor(2),), lambda it: (it["value"],)]:
            fill[grid](x, 2)
        on_cpu = layer.forgotten
        for tensor in (on_cpu.type_as(x), x.cpu().cuda(), x.cpu().pin_memory(), torch.empty(0)):
            fill[(1,)](tensor, 2)
        torch.full((64,), 100_000, device="cuda")  # freed at once, for the next line to be given
        fill[(1, 1 + torch.empty(64, dtype=torch.int64, device="cuda").max().item())](x, 2)

        second = x.to("cuda:1") * 2
        with torch.cuda.device_of(second):
            assert torch.empty(8, device="cuda").device == second.device != x.device
            fill[(1,)](second, 2)
        with torch.accelerator.device_index(1):
            fill[(1,)](second, 2)
        OnSecond.apply(second.requires_grad_()).sum().backward()

        attempt(fill[(1, 1, 65536)], x, 2)
        attempt(fill[(1, 65537)], x, 2)
        attempt(fill[(1 << 24,)], x, 2)
        attempt(fill[(1 << 31,)], x, 2)
        attempt(fill[(8 / 2,)], x, 2)
        attempt(fill[lambda given: (given["BLOCK"],)], x, 2)
        attempt(fill[(1,)], on_cpu[4:], 2)
        attempt(fill[(1,)], torch.empty_like(second), 2)
        attempt(fill[(1,)], x, 2.5)
        attempt(odd[(1,)], x)
        configs = [triton.Config({}, num_warps=warps) for warps in (4, 32)]
        attempt(triton.autotune(configs, key=[], restore_value=["out"])(fill)[(1,)], x, 2)
        if torch.version.hip:
            return
        attempt(hungry[(1,)], x, BLOCK=1 << 16, num_warps=32, maxnreg=128)
        if hasattr(triton, "set_allocator"):
            fill[(132 * 16,)](x, 2, launch_cooperative_grid=True)
            attempt(fill[(132 * 16 + 1,)], x, 2, launch_cooperative_grid=True)
            attempt(described[(1,)], x)
            triton.set_allocator(lambda size, *_: torch.empty(size, device="cuda"))
            described[(1,)](x)
"""
ON_EVERY_CHIP = [
    "axis 0 of the grid is 2,147,483,648, outside",
    "axis 0 of the grid must be an integer, not float",
    "KeyError: 'BLOCK'",
    "argument out is a CPU tensor",
    "argument out is on cuda:1, and Triton launches on the current device, cuda:0",
    "argument value must be an integer, not float",
    r"^odd\(float32\): launches.py:\d+: .*power of 2",
]
ON_NVIDIA = [
    "65,536 blocks along axis 2, and the chip takes 1 to 65,535",
    "65,537 blocks along axis 1, and the chip takes 1 to 65,535",
    *ON_EVERY_CHIP,
]
ON_AMD = [
    "65,537 blocks along axis 1, and the chip takes 1 to 65,536",
    "16,777,216 blocks along axis 0, and the chip takes 1 to 16,777,215",
    *ON_EVERY_CHIP,
]
REGISTERS = r"^hungry.*needs [\d,]+ registers, and the chip has 65,536"
THREADS = "num_warps=32.*needs 2,048 threads, and the chip has 1,024"
NEWER = ["cooperative grid has 2,113 blocks.* at most 2,112", "^described.*no allocator was set"]


def write_project(project, source, version=NEWEST):
    project.write("launches.py", source)
    project.matrix(
        f"triton: {{version: '{version}'}}\n"
        "backends: {cuda: {targets: [sm_90]}, rocm: {targets: [gfx942]}}\n"
        "kernels: {demo: {triton: 'launches.py:launch'}}\n"
    )


def assert_listed(entries, patterns):
    texts = [f"{each['specialisation']}: {each['reason']}" for each in entries]
    assert len(texts) == len(patterns), texts
    for text, pattern in zip(texts, patterns, strict=True):
        assert re.search(pattern, text), texts


@pytest.mark.parametrize(
    ("version", "chip", "caught", "misfits"),
    [
        # This Triton's autotuner does not pass over a config with too many threads.
        (OLDEST, "gfx942", [*ON_AMD, THREADS], []),
        (NEWEST, "gfx942", ON_AMD, [THREADS]),
        (OLDEST, "sm_90", [*ON_NVIDIA, REGISTERS], []),
        (NEWEST, "sm_90", ON_NVIDIA + NEWER, [REGISTERS]),
    ],
)
def test_launches_that_a_gpu_would_refuse_raise_and_are_listed_when_caught(
    project, version, chip, caught, misfits
):
    write_project(project, REFUSED, version)
    said = project.archmatrix("build", chip).text
    assert f"fails on {chip}, and the error is caught: odd(float32)" in said
    listed = project.manifest(chip)["triton"]
    assert_listed(listed["caught"], caught)
    assert_listed(listed["misfits"], misfits)
    project.archmatrix("report")
    assert "the error is caught: odd" in (project.root / "build/report/report.md").read_text()


HIDE_TORCH = """
    from importlib.machinery import PathFinder

    find = PathFinder.find_spec
    PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""


def test_a_refused_launch_fails_the_build_and_so_does_catching_the_only_one(project):
    source = """
        import triton

        @triton.jit
        def nothing(count):
            pass

        def launch():
            try:
                nothing[(1, 100_000)](2)
            except RuntimeError:
                raise
    """
    write_project(project, source)
    # With torch out of the way, this also shows that a launch needs none.
    project.write("site/sitecustomize.py", HIDE_TORCH)
    without_torch = {"PYTHONPATH": project.root / "site"}
    said = project.archmatrix("build", "sm_90", expect=1, **without_torch).text
    assert "launches.py:5: error: nothing(): its grid has 100,000 blocks along axis 1" in said
    assert "Put the largest count on axis 0" in said
    assert "launched from launches.py:10" in said

    project.edit("launches.py", "raise", "pass")
    said = project.archmatrix("build", "sm_90", expect=1, **without_torch).text
    assert "caught the failure of nothing(): launches.py:5: its grid has 100,000 blocks" in said


GIVEN = """
    import torch, triton, triton.language as tl
    from torch.nn import functional
    from torch.utils.checkpoint import checkpoint

    @triton.jit
    def see(x, AT: tl.constexpr):
        tl.store(x, 0)

    def seen(x, at):
        assert x.is_cuda
        out = torch.zeros(x.shape, dtype=x.dtype, device="cuda")
        see[(1,)](out, AT=at)
        return out

    @torch.library.custom_op("demo::for_cuda", mutates_args=(), device_types="cuda")
    def for_cuda(x: torch.Tensor) -> torch.Tensor:
        return seen(x, "custom_op")
    for_cuda.register_autograd(lambda context, gradient: seen(gradient, "its backward"))
    for_cuda.register_autocast("cuda", torch.float16)

    @torch.library.triton_op("demo::wrapped", mutates_args=())
    def wrapped(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        out = torch.empty_like(x)
        torch.library.wrap_triton(see)[(1,)](out, AT="triton_op")
        return out
    wrapped.register_kernel("cpu", lambda x: x + 1)

    library = torch.library.Library("demo", "FRAGMENT")
    library.define("plain(Tensor x) -> Tensor")
    library.impl("plain", lambda x: seen(x, "Library"), "CUDA")
    library.impl("plain", lambda x: x + 2, "CPU")

    class InFloat32(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(context, x):
            return seen(x, "custom_fwd")

    def launch():
        layer = torch.nn.Linear(8, 8).cuda()
        with torch.device("cuda"):
            x = torch.randn(4, 8)
        with torch.autocast("cuda", dtype=torch.bfloat16):
            y = layer(x)
            seen(y, "linear")
            seen(y.softmax(-1), "softmax")
            seen(functional.layer_norm(y, (8,)), "layer_norm")
            seen((x.cpu() @ x.cpu().T).cuda(), "product on the CPU")
            with torch.autocast("cuda", enabled=False):
                seen(layer(x), "disabled")
            total = torch.mm(y.detach(), y.detach().T, out_dtype=torch.float32)
            torch.addmm(total, y.detach(), y.detach().T, out_dtype=torch.float32, out=total)
            seen(total, "no code for the CPU")
            InFloat32.apply(y)
            loss = for_cuda(y).sum()
        y.register_hook(lambda gradient: seen(gradient, "hook"))
        loss.backward()
        seen(layer(x), "afterwards")
        layer.to("cuda:1")
        with torch.autocast("cuda"):
            block = lambda x: seen(layer(x), "checkpoint").cuda(1) * layer(x)
            again = checkpoint(block, x.cuda(1), use_reentrant=False)
        again.cuda(0).sum().backward()
        wrapped(x)
        torch.ops.demo.plain(x)
        assert torch.ops.demo.plain(wrapped(torch.zeros(1))).item() == 3
"""


def test_autocast_and_operators_give_a_kernel_the_types_that_a_gpu_would(project):
    write_project(project, GIVEN)
    project.archmatrix("build", "sm_90")
    assert [each["specialisation"] for each in project.manifest("sm_90")["functions"]] == [
        "see(bfloat16, AT=linear)",
        "see(float32, AT=softmax)",  # the CPU's autocast would leave these two in bfloat16
        "see(float32, AT=layer_norm)",
        "see(float32, AT=product on the CPU)",
        "see(float32, AT=disabled)",
        "see(float32, AT=no code for the CPU)",
        "see(float32, AT=custom_fwd)",
        "see(float16, AT=custom_op)",
        "see(float16, AT=its backward)",
        "see(bfloat16, AT=hook)",
        "see(float32, AT=afterwards)",
        "see(float16, AT=checkpoint)",
        "see(float32, AT=triton_op)",
        "see(float32, AT=Library)",
    ]
