"""The example library, built and tested through its own matrix.yaml.

native/tests holds the kernels' tests.
"""

import importlib
import mmap
import re
import shutil

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

from packing import installed, wheel_of
from support import REPO, Project

KERNELS = ["token_bitmask", "rms_norm", "gemm"]
SOFTMAX_TESTS = 6  # of a Triton kernel, which need a CUDA build of torch
LIBRARY = "lib/libexample_kernels.so"


def copy_of_example(root):
    project = Project(root)
    shutil.copytree(
        REPO / "native",
        root / "native",
        ignore=shutil.ignore_patterns("__pycache__", "build", "artifacts"),
    )
    for name in ("matrix.yaml", "pyproject.toml"):
        shutil.copy(REPO / name, root)
    # The same result on a machine that has a GPU.
    project.env = {
        "CUDA_VISIBLE_DEVICES": "",
        "ROCR_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "",
    }
    return project


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return copy_of_example(tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="module")
def bare_nox(example):
    return example.nox()


def assert_suite_passed(done):
    summaries = re.findall(r"(\d+) passed(.*) in [\d.]+s", done.text)
    assert len(summaries) == 1, done.text
    skipped = f", {SOFTMAX_TESTS} skipped"
    assert all(int(count) > 100 and rest.startswith(skipped) for count, rest in summaries), (
        done.text
    )


def assert_holds_every_kernel(project, target):
    manifest = project.manifest(target)
    assert (manifest["targets"], manifest["audit"], manifest["excluded"]) == (
        [target],
        "verified",
        [],
    )
    assert sorted(manifest["kernels"]) == sorted([*KERNELS, "softmax"])
    found = project.json("inspect", f"artifacts/{target}/{LIBRARY}")
    assert found["targets"] == [target]
    for kernel in KERNELS:
        assert any(kernel in function["name"] for function in found["functions"]), found
    return found["functions"]


@pytest.mark.parametrize("target", ["gfx942", "sm_90"])
def test_a_gpu_build_holds_every_kernel_and_no_spills(example, target):
    example.nox("-s", f"build-{target}")
    functions = assert_holds_every_kernel(example, target)
    assert all(function["registers"] and not function["spills"] for function in functions)


def test_adding_a_target_to_the_list_gives_working_sessions(tmp_path):
    project = copy_of_example(tmp_path)
    assert "gfx1100" not in project.nox("-l").text
    project.edit("matrix.yaml", "gfx942, ", "gfx942, gfx1100, ")
    done = project.nox("-s", "build-gfx1100", "test-gfx1100")
    assert_suite_passed(done)
    assert "; simulated, as gfx1100" in done.text
    assert [function["spills"] for function in assert_holds_every_kernel(project, "gfx1100")] == [
        0
    ] * 4


def test_bare_nox_builds_for_this_cpu_and_tests_the_library(example, bare_nox):
    assert_suite_passed(bare_nox)
    built = [folder.name for folder in (example.root / "artifacts").glob("x86-64-v?")]
    assert len(built) == 1
    assert sorted(example.manifest(built[0])["kernels"]) == sorted(KERNELS)


@pytest.mark.parametrize("target", ["spir64", "aarch64"])
def test_the_same_suite_passes_under_emulation(example, target):
    done = example.nox("-s", f"test-{target}")
    assert_suite_passed(done)
    assert "emulated" in done.text
    # SPIR-V holds no count of spills. All else must have been read back.
    manifest = example.manifest(target)
    assert not manifest.get("unverified")
    unchecked = manifest.get("unchecked_budgets", [])
    assert bool(unchecked) == (target == "spir64")
    assert all("spills" in reason for reason in unchecked)


def test_the_narrow_vectors_pass_under_asan(example):
    assert_suite_passed(example.nox("-s", "test-x86-64-v2-asan"))


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_same_suite_passes_in_the_simulator(example, target):
    done = example.nox("-s", f"test-{target}")
    assert_suite_passed(done)
    assert f"; simulated, as {target}" in done.text


def test_its_wheel_runs_with_neither_archmatrix_nor_a_compiler(tmp_path):
    project = copy_of_example(tmp_path / "project")
    project.edit(
        "matrix.yaml",
        "source: native/python}",
        "source: native/python, builds: [sm_90, gfx942, x86-64-*]}",
    )
    assert "108 passed and 6 skipped, on its build x86-64-v" in project.nox("-s", "test-wheel").text
    script = """if True:
        import numpy as np, example_kernels as kernels
        product = kernels.gemm(np.ones((1, 3), "f"), np.ones((3, 1), "f"))
        print(product, kernels._kernels.load("sm_90").target)
    """
    assert installed(tmp_path / "empty", wheel_of(project))(script).stdout == "[[3.]] sm_90\n"


@pytest.fixture(scope="module")
def kernels(example, bare_nox):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(REPO / "native/python")
        patch.setenv("EXAMPLE_KERNELS_ARTIFACTS", str(example.root / "artifacts"))
        yield importlib.import_module("example_kernels")


@pytest.fixture(params=["numpy", "torch"])
def given(request):
    """Shares memory with the array that it is given."""
    return torch.from_numpy if request.param == "torch" else np.asarray


def bitmask_case(rows=4, vocab=70, indices=None):
    random = np.random.default_rng(0)
    logits = random.standard_normal((rows, vocab), np.float32)
    kept = random.random((rows, -(-vocab // 32) * 32)) < 0.5
    bitmask = np.packbits(kept, axis=1, bitorder="little").view(np.int32)
    if indices is not None:
        kept[~np.isin(np.arange(rows), indices)] = True
    return logits, bitmask, np.where(kept[:, :vocab], logits, -np.inf)


@pytest.mark.parametrize(
    "indices",
    [
        None,
        [],
        [3, 1, 3],
        (2,),
        np.uint8([0]),
        torch.tensor([1, 2], dtype=torch.int32),
        torch.arange(4)[::2],
    ],
    ids=str,
)
def test_bitmask_changes_the_listed_rows(kernels, given, indices):
    logits, bitmask, expected = bitmask_case(indices=indices)
    assert kernels.apply_token_bitmask_inplace(given(logits), given(bitmask), indices) is None
    np.testing.assert_array_equal(logits, expected)


def test_bitmask_takes_views_single_rows_and_empty_batches(kernels, given):
    logits, bitmask, expected = bitmask_case()
    wide = np.zeros((8, 80), np.float32)
    wide[::2, 3:73] = logits
    kernels.apply_token_bitmask_inplace(given(wide)[::2, 3:73], given(np.asfortranarray(bitmask)))
    np.testing.assert_array_equal(wide[::2, 3:73], expected)
    assert np.count_nonzero(wide) == expected.size
    kernels.apply_token_bitmask_inplace(given(logits)[:0], given(bitmask)[:0])
    kernels.apply_token_bitmask_inplace(given(logits)[2], given(bitmask)[2])
    np.testing.assert_array_equal(logits[2], expected[2])
    assert np.isfinite(logits[[0, 1, 3]]).all()


WRONG = {
    "float64 logits": (TypeError, "logits must be float32", lambda x, m: (x.astype(np.float64), m)),
    "float16 on the CPU": (
        TypeError,
        "logits must be float32",
        lambda x, m: (x.astype(np.float16), m),
    ),
    "int64 mask": (TypeError, "bitmask must be int32", lambda x, m: (x, m.astype(np.int64))),
    "narrow mask": (ValueError, r"shape \(4, 3\)", lambda x, m: (x, m[:, :2])),
    "short mask": (ValueError, r"shape \(4, 3\)", lambda x, m: (x, m[:3])),
    "three dimensions": (ValueError, "1 or 2 dimensions", lambda x, m: (x[None], m)),
    "gaps in a row": (ValueError, "contiguous", lambda x, m: (x[:, ::2], m[:, :2])),
    "overlapping rows": (ValueError, "apart", lambda x, m: (as_strided(x, strides=(8, 4)), m)),
    "index too large": (IndexError, "index 4", lambda x, m: (x, m, [0, 4])),
    "index wraps in 32 bits": (IndexError, "index 4294967296", lambda x, m: (x, m, [2**32])),
    "negative index": (IndexError, "index -1", lambda x, m: (x, m, [1, -1])),
    "float index": (TypeError, "integers", lambda x, m: (x, m, [1.0])),
    "boolean index": (TypeError, "integers", lambda x, m: (x, m, [True])),
    "nested indices": (ValueError, "1 dimension", lambda x, m: (x, m, [[1]])),
}


@pytest.mark.parametrize(("error", "message", "spoil"), WRONG.values(), ids=WRONG)
def test_bitmask_refuses_wrong_operands_and_writes_nothing(kernels, given, error, message, spoil):
    logits, bitmask, *indices = spoil(*bitmask_case()[:2])
    with pytest.raises(error, match=message):
        kernels.apply_token_bitmask_inplace(given(logits), given(bitmask), *indices)
    assert np.isfinite(logits).all()


def test_bitmask_refuses_mixed_devices_mixed_kinds_and_read_only_logits(kernels):
    logits, bitmask, _ = bitmask_case()
    x, m = torch.from_numpy(logits), torch.from_numpy(bitmask)
    for operands in [
        (x, m.to("meta")),
        (x.to("meta"), m),
        (x, m, torch.tensor([0], device="meta")),
    ]:
        with pytest.raises(ValueError, match="Move them to one"):
            kernels.apply_token_bitmask_inplace(*operands)
    for operands in [(x, bitmask), (logits, m), (logits.tolist(), bitmask)]:
        with pytest.raises(TypeError, match=r"tensor|array"):
            kernels.apply_token_bitmask_inplace(*operands)
    logits.flags.writeable = False
    with pytest.raises(ValueError, match="writable"):
        kernels.apply_token_bitmask_inplace(logits, bitmask)
    assert np.isfinite(logits).all()


def test_rows_further_apart_than_32_bits_can_count(kernels):
    logits, bitmask, expected = bitmask_case(rows=2)
    no_reserve = 0x4000  # MAP_NORESERVE: only the two pages in use take memory
    memory = mmap.mmap(-1, 2**34 + 4096, flags=mmap.MAP_PRIVATE | no_reserve)
    apart = np.ndarray(logits.shape, np.float32, memory, strides=(2**34 + 4, 4))
    apart[...] = logits
    kernels.apply_token_bitmask_inplace(apart, bitmask)
    np.testing.assert_array_equal(apart, expected)


def test_rms_norm_and_gemm(kernels, given):
    x = bitmask_case()[0]
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 0.5) * x[0]
    np.testing.assert_allclose(kernels.rms_norm(given(x), given(x[0]), 0.5), expected, rtol=1e-5)
    np.testing.assert_allclose(kernels.gemm(given(x), given(x.T)), x @ x.T, atol=1e-4)
    with pytest.raises(ValueError, match="needs a weight"):
        kernels.rms_norm(given(x), given(x[0, 1:]))
    with pytest.raises(ValueError, match="cannot be multiplied"):
        kernels.gemm(given(x), given(x))


def test_the_operators_pass_opcheck(kernels):
    importlib.import_module("example_kernels.tensors")
    x, bitmask, _ = map(torch.from_numpy, bitmask_case())
    operators = torch.ops.example_kernels
    for operator, arguments in [
        (operators.apply_token_bitmask_inplace, (x, bitmask)),
        (operators.apply_token_bitmask_inplace, (x, bitmask, torch.tensor([2, 0]))),
        (operators.rms_norm, (x, x[0].clone(), 1e-6)),
        (operators.gemm, (x, x.T.clone())),
    ]:
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


def test_torch_compile_makes_one_graph_from_the_very_first_call(example, bare_nox):
    script = example.write(
        "compiled.py",
        """
        import sys
        from example_kernels import apply_token_bitmask_inplace
        assert "torch" not in sys.modules
        import pytest, torch

        @torch.compile(fullgraph=True, backend="aot_eager")
        def step(logits, bitmask, indices):
            apply_token_bitmask_inplace(logits, bitmask, indices)
            return logits.argmax(dim=1)

        bitmask = torch.tensor([[0, 1], [8, 0]], dtype=torch.int32)
        for indices in (None, [0], torch.tensor([1])):
            logits = torch.arange(40.0).repeat(2, 1)
            print(step(logits, bitmask, indices).tolist(), int(logits.isinf().sum()))
        with pytest.raises(IndexError):
            step(logits, bitmask, torch.tensor([2]))
        """,
    )
    done = example.python(
        script, PYTHONPATH=example.root / "native/python", EXAMPLE_KERNELS_ARTIFACTS=None
    )
    assert done.stdout.splitlines() == ["[32, 3] 78", "[32, 39] 39", "[39, 3] 39"]
