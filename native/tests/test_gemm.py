import numpy as np
import pytest

pytestmark = pytest.mark.kernel("gemm")

INVALID_ARGUMENT = -1


@pytest.fixture
def multiply(device):
    def multiply(left, right, *, pad=0, skew=0):
        m, k = left.shape
        n = right.shape[1]
        a = device.buffer(left, pad=pad, skew=skew)
        b = device.buffer(right, pad=2 * pad, skew=2 * skew)
        unwritten = np.full((m, n), np.nan, np.float32)
        c = device.buffer(unwritten, pad=3 * pad, skew=3 * skew, written=True)
        device.call("ek_gemm", c, c.stride, a, a.stride, b, b.stride, m, n, k)
        return c.values

    return multiply


@pytest.fixture
def check(multiply, random):
    def check(m, n, k, **layout):
        # Sums of small integers are exact in any order, so one missing term shows.
        a = random.integers(-8, 9, (m, k)).astype(np.float32)
        b = random.integers(-8, 9, (k, n)).astype(np.float32)
        expected = a.astype(np.int64) @ b.astype(np.int64)
        np.testing.assert_array_equal(multiply(a, b, **layout), expected)

    return check


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (5, 3, 7),
        (1, 200, 17),
        (200, 1, 33),
        (64, 64, 16),
        (65, 63, 15),
        (193, 131, 20),
        (7, 17, 515),
    ],
    ids=str,
)
def test_any_shape(check, shape):
    check(*shape)


@pytest.mark.parametrize(("pad", "skew"), [(1, 0), (0, 1), (4, 0), (5, 3)])
def test_strided_and_misaligned_rows(check, pad, skew):
    check(37, 68, 40, pad=pad, skew=skew)


@pytest.mark.parametrize("shape", [(0, 4, 4), (4, 0, 4), (4, 5, 0), (0, 0, 0)], ids=str)
def test_empty_input(check, shape):
    check(*shape)


def test_more_rows_than_a_grid_has_blocks(check):
    check(65536 * 64 + 1, 1, 1)


def test_precision_is_full_float32(multiply, random):
    a = random.random((20, 100), np.float32)
    b = random.random((100, 30), np.float32)
    np.testing.assert_allclose(multiply(a, b), a.astype(np.float64) @ b, rtol=2e-6)


def test_an_infinity_stays_in_its_row(multiply):
    a = np.ones((7, 5), np.float32)
    b = np.ones((5, 3), np.float32)
    a[6, 4] = np.inf
    np.testing.assert_array_equal(multiply(a, b), [[5] * 3] * 6 + [[np.inf] * 3])


@pytest.mark.parametrize(
    "wrong", [{"c_stride": 1}, {"a": None}, {"b_stride": -2}, {"m": -1}, {"k": -1}], ids=str
)
def test_bad_arguments_are_refused_and_nothing_is_written(device, wrong):
    c, a, b = (device.buffer(np.ones((2, 2), np.float32)) for _ in range(3))
    valid = {
        "c": c,
        "c_stride": 2,
        "a": a,
        "a_stride": 2,
        "b": b,
        "b_stride": 2,
        "m": 2,
        "n": 2,
        "k": 2,
    }
    arguments = valid | wrong
    assert device.status("ek_gemm", *arguments.values()) == INVALID_ARGUMENT
