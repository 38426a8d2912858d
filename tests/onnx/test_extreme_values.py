"""Norms, means and activations of values near the ends of their types, against NumPy in f64."""

import math

import numpy as np
import pytest
from conftest import DEVICES
from small_models import f32, floats, i64, one_node

WIDTH = 200
NOISE = floats(WIDTH)
ROWS = np.stack(
    [
        NOISE,
        *(np.full(WIDTH, value) for value in (0, 0.3, -12345.678, 3e38)),
        NOISE + 1e6,
        NOISE * 1e30,
        NOISE * 1e-30,
        np.sign(NOISE) * 3e38,
        np.append(1e9, NOISE[1:]),
        np.append(NOISE[1:] - 1e5, 0),
    ]
).astype(np.float32)
WIDE = ROWS.astype(np.float64)
ONES, ZEROS = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)
ROW_ONES, ROW_ZEROS = ONES[: len(ROWS)], ZEROS[: len(ROWS)]


@pytest.fixture
def expect(run):
    def compare(case, expected, atol=0):
        model, *inputs = case
        with np.errstate(over="ignore"):
            expected = np.asarray(expected).astype(inputs[0].dtype)
        for device in DEVICES:
            (actual,) = run(model, inputs, device=device)
            np.testing.assert_allclose(
                actual.reshape(expected.shape), expected, 2e-5, atol, True, device
            )

    return compare


def standardized(epsilon):
    deviations = WIDE - WIDE.mean(1, keepdims=True)
    return deviations / np.sqrt((deviations**2).mean(1, keepdims=True) + epsilon)


@pytest.mark.parametrize(
    "case",
    [
        one_node("LayerNormalization", ROWS, ONES),
        one_node("InstanceNormalization", ROWS.reshape(1, -1, 10, 20), ROW_ONES, ROW_ZEROS),
        one_node("GroupNormalization", ROWS.reshape(-1, 4, 50), ONES[:4], ZEROS[:4], num_groups=1),
        one_node("BatchNormalization", ROWS[None], *[ROW_ONES, ROW_ZEROS] * 2, training_mode=1),
    ],
    ids=["layer", "instance", "group", "batch"],
)
def test_rows_of_any_offset_and_scale_are_normalized(expect, case):
    expect(case, standardized(1e-5), atol=1e-6)


def test_tiny_rows_are_normalized_without_epsilon(expect):
    with np.errstate(invalid="ignore"):
        expect(one_node("LayerNormalization", ROWS, ONES, epsilon=0.0), standardized(0), atol=1e-6)


def test_rows_of_any_scale_are_divided_by_their_root_mean_square(expect):
    expected = WIDE / np.sqrt((WIDE**2).mean(1, keepdims=True) + 1e-5)
    expect(one_node("RMSNormalization", ROWS, ONES, opset=23), expected)


@pytest.mark.parametrize("order", [1, 2])
def test_rows_of_any_scale_get_unit_length(expect, order):
    lengths = np.linalg.norm(WIDE, order, axis=1, keepdims=True)
    expect(one_node("LpNormalization", ROWS, p=order), WIDE / np.maximum(lengths, 1e-300))


def test_norms_overflow_only_if_their_values_do(expect):
    expect(one_node("ReduceL2", ROWS, i64(1)), np.linalg.norm(WIDE, axis=1))
    expect(one_node("GlobalLpPool", ROWS[None], p=5), np.linalg.norm(WIDE, 5, axis=1))


@pytest.mark.parametrize("length", [1 << 17, 3 * 50_000, 131_101])
def test_long_rows_whose_parts_differ_in_scale_have_their_norms(expect, length):
    x = floats(6, length) * f32([1], [1e30], [1e-30], [0], [1], [1])
    x[0, : length // 3] *= 1e-25
    x[1, -1] = 1e37
    x[4, 7] = -np.inf
    x[5, [7, -7]] = np.inf, np.nan
    wide = x.astype(np.float64)
    expect(one_node("ReduceL2", x, i64(1)), np.linalg.norm(wide, axis=1))
    expect(one_node("ReduceL2", x[None, :3], i64(2, 1)), np.linalg.norm(wide[:3]))
    expect(one_node("ReduceL2", x[:0], i64(1)), [])


def test_an_infinity_or_a_nan_spoils_only_its_row(expect):
    x = f32([3, 4], [np.inf, 1], [1, np.nan], [1, -np.inf])
    expect(one_node("ReduceL2", x, i64(1)), [5, np.inf, np.nan, np.inf])
    expected = [[-1, 1], *[[np.nan] * 2] * 3]
    expect(one_node("LayerNormalization", x, ONES[:2], epsilon=0.0), expected)


def test_a_batch_norm_keeps_the_digits_of_values_near_its_mean(expect):
    case = one_node("BatchNormalization", f32([1e6], [1e6 + 1]), f32(3), f32(0.1), f32(1e6), f32(7))
    expect(case, [0.1, 0.1 + 3 / math.sqrt(7 + 1e-5)])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_a_mean_of_integers_does_not_overflow(run, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = [[high, high, high - 4], [low, low + 4, low], [high, high, low], [low, low, high]]
    expected = [abs(sum(row)) // 3 * (-1 if sum(row) < 0 else 1) for row in rows]
    model, x = one_node("ReduceMean", np.array(rows, dtype), i64(1), keepdims=0)
    for device in DEVICES:
        assert run(model, [x], device=device)[0].tolist() == expected


def test_a_mean_of_f16_tensors_does_not_overflow(expect):
    x = np.array([60000], np.float16)
    expect(one_node("Mean", x, x, x), x)


def test_resizing_spreads_an_infinity_only_to_pixels_that_weigh_it(expect):
    options = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    case = one_node("Resize", f32(1, np.inf, 3, 5), None, None, i64(7), **options)
    expect(case, [1, np.inf, np.inf, np.inf, 3, 4, 5])


@pytest.mark.parametrize(
    ("alignment", "place"),
    [
        ("align_corners", lambda i, old, new: i * (old - 1) / (new - 1)),
        ("asymmetric", lambda i, old, new: i * old / new),
        ("half_pixel", lambda i, old, new: (i + 0.5) * old / new - 0.5),
    ],
)
def test_resizing_a_long_signal_is_as_exact_at_its_end(expect, alignment, place):
    old, new = 100_003, 70_001
    x = 1 + np.arange(old, dtype=np.float32) % 2
    options = {"mode": "linear", "coordinate_transformation_mode": alignment}
    expected = np.interp(place(np.arange(new), old, new), np.arange(old), x)
    expect(one_node("Resize", x, None, None, i64(new), **options), expected)


def logistic(x):
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    "Sigmoid": logistic,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    ".QuickGelu": lambda x: x * logistic(1.702 * x),
    ".FastGelu": lambda x: x * logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_an_activation_is_right_at_its_limits(expect, op):
    sizes = f32(0, 1e-30, 1e-8, 1, 20, 80, 200, 1e10, 1e20, 3e38, np.inf, np.nan)
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = ACTIVATIONS[op](x.astype(np.float64))
    expect(one_node(op, x), expected, atol=1e-36)
