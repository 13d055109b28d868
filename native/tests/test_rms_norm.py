import numpy as np
import pytest

pytestmark = pytest.mark.kernel("rms_norm")

INVALID_ARGUMENT = -1


@pytest.fixture
def check(device, random):
    def check(rows, columns, *, size=1.0, epsilon=1e-6, pad=0, skews=(0, 0, 0), in_place=False):
        x_skew, weight_skew, out_skew = skews
        values = (random.standard_normal((rows, columns)) * size).astype(np.float32)
        x = device.buffer(values, pad=pad, skew=x_skew, written=in_place)
        weight = device.buffer(random.standard_normal(columns, np.float32), skew=weight_skew)
        if in_place:
            out = x
        else:
            unwritten = np.full_like(values, np.nan)
            out = device.buffer(unwritten, pad=2 * pad, skew=out_skew, written=True)
        device.call("ek_rms_norm", out, out.stride, x, x.stride, weight, rows, columns, epsilon)
        mean = np.square(values, dtype=np.float64).sum(axis=1, keepdims=True) / max(columns, 1)
        expected = values / np.sqrt(mean + epsilon) * weight.values
        np.testing.assert_allclose(out.values, expected, rtol=1e-5)

    return check


@pytest.mark.parametrize("columns", [1, 3, 31, 64, 255, 1024, 1027, 4096, 70001])
def test_any_width(check, columns):
    check(3, columns)


@pytest.mark.parametrize(
    ("pad", "skews"), [(1, (0, 0, 0)), (0, (1, 0, 0)), (0, (0, 2, 0)), (4, (0, 0, 3))], ids=str
)
def test_strided_and_misaligned_rows(check, pad, skews):
    check(5, 1032, pad=pad, skews=skews)


def test_in_place(check):
    check(4, 2051, pad=1, in_place=True)


@pytest.mark.parametrize(("size", "epsilon"), [(0.0, 1e-6), (1e-3, 1e-5), (1e12, 0.0)])
def test_epsilon_and_extreme_values(check, size, epsilon):
    check(2, 100, size=size, epsilon=epsilon)


@pytest.mark.parametrize(("rows", "columns"), [(0, 8), (3, 0), (0, 0)])
def test_empty_input(check, rows, columns):
    check(rows, columns)


def test_more_rows_than_a_grid_has_blocks(check):
    check(66000, 3)


@pytest.mark.parametrize(
    "wrong",
    [{"out_stride": 3}, {"x_stride": -4}, {"weight": None}, {"rows": -1}, {"epsilon": -1.0}],
    ids=str,
)
def test_bad_arguments_are_refused_and_nothing_is_written(device, wrong):
    out, x, weight = (device.buffer(np.full((2, 4), 3, np.float32)) for _ in range(3))
    valid = {
        "out": out,
        "out_stride": 4,
        "x": x,
        "x_stride": 4,
        "weight": weight,
        "rows": 2,
        "columns": 4,
        "epsilon": 0.5,
    }
    arguments = valid | wrong
    assert device.status("ek_rms_norm", *arguments.values()) == INVALID_ARGUMENT
