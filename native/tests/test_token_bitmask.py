import numpy as np
import pytest

pytestmark = pytest.mark.kernel("token_bitmask")

INVALID_ARGUMENT = -1
UNSUPPORTED = -2
ALL_ROWS = -1

# Logits are compared as bits: a kept one must not change at all, be it a NaN, a denormal or -0.
DTYPES = {
    "float32": (0, np.uint32, 0xFF800000),
    "float16": (1, np.uint16, 0xFC00),
    "bfloat16": (2, np.uint16, 0xFF80),
}


@pytest.fixture
def check(device, random):
    def check(rows, vocab, *, dtype="float32", masked=0.5, indices=None, pad=0, skew=0):
        code, bits, minus_infinity = DTYPES[dtype]
        before = random.integers(0, np.iinfo(bits).max, (rows, vocab), bits)
        words = (vocab + 31) // 32
        kept = random.random((rows, words * 32)) >= masked
        logits = device.buffer(before, pad=pad, skew=skew, written=True)
        packed = np.packbits(kept, axis=1, bitorder="little").view(np.int32)
        mask = device.buffer(packed, pad=pad, skew=skew, guard=0)
        if indices is None:
            listed = (None, ALL_ROWS)
        else:
            listed = (device.buffer(np.int64(indices), guard=0), len(indices))
        status = device.status(
            "ek_token_bitmask", logits, code, rows, vocab, logits.stride, mask, mask.stride, *listed
        )
        if indices is not None:
            kept[~np.isin(np.arange(rows), indices)] = True
        refused = dtype != "float32" and device.artifact.manifest["backend"] == "cpu"
        assert status == (UNSUPPORTED if refused else 0)
        expected = np.where(kept[:, :vocab] | refused, before, minus_infinity)
        np.testing.assert_array_equal(logits.values, expected)

    return check


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("vocab", [1, 7, 32, 33, 511, 1024, 2049, 50257])
def test_any_vocabulary(check, vocab, dtype):
    check(3, vocab, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("masked", [0, 0.01, 0.035, 0.99, 1])
def test_any_share_of_tokens_masked(check, masked, dtype):
    check(2, 40001, masked=masked, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("pad", "skew"), [(1, 0), (0, 1), (3, 3), (64, 7)])
def test_strided_and_misaligned_rows(check, pad, skew, dtype):
    check(9, 1024, dtype=dtype, pad=pad, skew=skew)


@pytest.mark.parametrize(
    "indices", [[], [4], [3, 0], [1, 1, 2, 1, 1, 1, 4], [-1, 2, 5, 2**32, -(2**63)]], ids=str
)
def test_only_listed_rows_that_exist_change(check, indices):
    check(5, 777, indices=indices, pad=2)


@pytest.mark.parametrize(("rows", "vocab"), [(0, 64), (3, 0), (0, 0)])
def test_empty_input(check, rows, vocab):
    check(rows, vocab)


def test_more_rows_than_a_grid_has_blocks(check):
    check(66000, 3)


@pytest.mark.parametrize(
    "wrong",
    [
        {"dtype": 3},
        {"rows": -1},
        {"vocab": -1},
        {"stride": 39},
        {"mask": None},
        {"count": 1},
        {"count": -2},
    ],
    ids=str,
)
def test_bad_arguments_are_refused_and_nothing_is_written(device, wrong):
    logits = device.buffer(np.ones((2, 40), np.float32))
    mask = device.buffer(np.zeros((2, 2), np.int32))
    valid = {
        "logits": logits,
        "dtype": 0,
        "rows": 2,
        "vocab": 40,
        "stride": 40,
        "mask": mask,
        "mask_stride": 2,
        "indices": None,
        "count": ALL_ROWS,
    }
    arguments = valid | wrong
    assert device.status("ek_token_bitmask", *arguments.values()) == INVALID_ARGUMENT
