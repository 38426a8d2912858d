"""ATen's ops against NumPy, with static and with dynamic sizes, and their refusals.

`make test-torch-ops` is the broad comparison with PyTorch itself.
"""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from torch_text import Call, run

RANDOM = np.random.default_rng(0)
END = 2**63 - 1


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def f32(x):
    return np.asarray(x, np.float32)


def i32(x):
    return np.asarray(x, np.int32)


def i64(x):
    return np.asarray(x, np.int64)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def with_item(x, index, value, add=False):
    x = x.copy()
    if add:
        np.add.at(x, index, value)
    else:
        x[index] = value
    return x


def convolved(x, weights):
    """With stride 2 and padding 1."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = sliding_window_view(padded, weights.shape[2:], (2, 3))[:, :, ::2, ::2]
    return np.einsum("nchwij,fcij->nfhw", patches, weights)


X, Y, V, CUBE = floats(3, 4), floats(3, 4), floats(4), floats(2, 3, 4)
IMAGE, FILTER, CHANNELS = floats(2, 3, 5, 6), floats(4, 3, 3, 2), floats(3)
SQUARE, PAIR = floats(3, 3), floats(2, 4)
ROWS, COLUMNS = i64([2, 0, 2]), i64([-1, 1, 3])
CAUSAL = np.where(np.tri(3), 0, -np.inf).astype(np.float32)
LINE = f32([[[1, 5, 2, 4, 3]]])
BY_CHANNEL = CHANNELS[:, None, None]

# The op, its arguments, and then its results.
CASES = [
    ("add.Tensor", [X, V, 2], X + 2 * V),
    ("add.Tensor", [i32([1, 2]), f32([0.5, 0.25]), 1], f32([1.5, 2.25])),
    ("mul.Scalar", [np.float16([2**-14]), 2.0**17], np.float16([8])),
    ("div.Tensor", [i32([1, -3]), i32([2, 2])], f32([0.5, -1.5])),
    ("div.Tensor_mode", [i32([7, -7]), i32([2, 2]), "floor"], i32([3, -4])),
    ("div.Scalar_mode", [i32([7, -7]), 2, "trunc"], i32([3, -3])),
    ("remainder.Scalar", [f32([5.5, -5.5]), -2], f32([-0.5, -1.5])),
    ("lt.Scalar", [i32([0, 1]), 0.5], np.array([True, False])),
    ("eq.Tensor", [np.uint8([255, 1]), np.int8([-1, 1])], np.array([False, True])),
    ("eq.Tensor", [f32([0.1, 1]), np.array(0.1)], np.array([True, False])),
    ("clamp", [f32([np.nan, -2, 2]), None, 1], f32([np.nan, -2, 1])),
    ("log2", [f32([8, 2**-20])], f32([3, -20])),
    ("masked_fill.Scalar", [X, V > 0, -math.inf], np.where(V > 0, f32(-np.inf), X)),
    ("gelu", [V, "none"], f32([x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in V])),
    ("softmax.int", [X, -1, None], softmax(X)),
    ("_safe_softmax", [f32([[0, 0], [-np.inf] * 2]), 1, None], f32([[0.5, 0.5], [0, 0]])),
    ("arange.start_step", [7, 0, -3, None, None, None, None], i64([7, 4, 1])),
    ("arange.start_step", [0, 1.0, 0.375, None, None, None, None], f32([0, 0.375, 0.75])),
    ("full_like", [X, 7, 3, None, None, None, None], np.full((3, 4), 7, np.int32)),
    ("view", [CUBE, [4, -1]], CUBE.reshape(4, 6)),
    ("permute", [CUBE, [-1, 0, 1]], CUBE.transpose(2, 0, 1)),
    ("expand", [V[None], [2, 3, -1]], np.broadcast_to(V, (2, 3, 4))),
    ("squeeze.dims", [X[None, :, None], [0, 1, 2]], X),
    ("slice.Tensor", [X, 1, -3, END, 2], X[:, -3::2]),
    ("select.int", [CUBE, 1, -1], CUBE[:, -1]),
    ("slice_scatter", [X, Y[:, :2], 1, -3, END, 2], with_item(X, np.s_[:, 1::2], Y[:, :2])),
    ("cat", [[i32([[1]]), f32([[2.5, 3]])], -1], f32([[1, 2.5, 3]])),
    ("roll", [X, [-1], [1]], np.roll(X, -1, 1)),
    ("pad", [CUBE, [2, 1], "reflect", None], np.pad(CUBE, [(0, 0), (0, 0), (2, 1)], "reflect")),
    (
        "constant_pad_nd",
        [X, [-1, 0, 1, 0], 9],
        np.pad(X[:, 1:], [(1, 0), (0, 0)], constant_values=9),
    ),
    ("diagonal", [CUBE, 1, 2, 1], np.diagonal(CUBE, 1, 2, 1)),
    ("tril", [X, -1], np.tril(X, -1)),
    ("repeat_interleave.self_Tensor", [CHANNELS, ROWS, 0, None], np.repeat(CHANNELS, ROWS)),
    ("index.Tensor", [CUBE, [None, ROWS, COLUMNS]], CUBE[:, ROWS, COLUMNS]),
    ("index.Tensor", [CUBE, [ROWS // 2, None, COLUMNS]], CUBE[ROWS // 2, :, COLUMNS]),
    ("index.Tensor", [CUBE, [None, X > 0]], CUBE[:, X > 0]),
    ("index_put", [X, [ROWS], Y, True], with_item(X, ROWS, Y, add=True)),
    ("index_put", [X, [X > 0], f32(5), False], with_item(X, X > 0, 5)),
    (
        "_unsafe_masked_index",
        [f32([10, 20, 30]), i64([1, 1, 1, 1, 0, 1]) > 0, [i64([-1, 5, -7, 1, 99, 1])], -2],
        f32([30, 30, 10, 20, -2, 20]),
    ),
    (
        "_unsafe_masked_index_put_accumulate",
        [f32([10, 20, 30]), i64([1, 1, 0, 1]) > 0, [i64([-1, 5, 1, -7])], f32([1, 2, 4, 8])],
        f32([18, 20, 33]),
    ),
    (
        "scatter_reduce.two",
        [f32([9, 9, 9]), 0, ROWS, f32([1, 2, 4]), "mean", False],
        f32([2, 9, 2.5]),
    ),
    ("embedding", [X, ROWS[None], -1, False, False], X[ROWS[None]]),
    ("sum.dim_IntList", [X > 0, [-1], True, None], (X > 0).sum(-1, keepdims=True)),
    ("var_mean.correction", [X, [1], 1, False], X.var(1, ddof=1), X.mean(1)),
    ("max.dim", [X, 0, False], X.max(0), X.argmax(0)),
    ("cumsum", [X, 1, None], X.cumsum(1)),
    ("linalg_vector_norm", [X, 3, [1], False, None], np.linalg.norm(X, 3, 1)),
    ("sort", [X, -1, True], -np.sort(-X), np.argsort(-X)),
    ("bucketize.Tensor", [f32([1, 2, 5]), f32([1, 3]), False, True], i64([1, 1, 2])),
    ("linear", [CUBE, PAIR, V[:2]], CUBE @ PAIR.T + V[:2]),
    ("addmm", [V * np.nan, SQUARE, X, 0, 2], 2 * SQUARE @ X),
    ("linalg_solve", [SQUARE, X, True], np.linalg.solve(SQUARE, X)),
    (
        "scaled_dot_product_attention",
        [CUBE, CUBE, CUBE, None, 0.0, True, None, False],
        softmax(CUBE @ CUBE.mT / 2 + CAUSAL) @ CUBE,
    ),
    (
        "convolution",
        [IMAGE, FILTER, V, [2, 2], [1, 1], [1, 1], False, [0, 0], 1],
        convolved(IMAGE, FILTER) + V[:, None, None],
    ),
    (
        "conv_transpose1d",
        [LINE[..., :2], f32([[[1, 10]]]), None, [2], [0], [1], 1, [1]],
        f32([[[1, 10, 5, 50, 0]]]),
    ),
    (
        "max_pool1d_with_indices",
        [LINE, [2], [], [0], [1], True],
        f32([[[5, 4, 3]]]),
        i64([[[1, 3, 4]]]),
    ),
    ("avg_pool1d", [LINE, [3], [2], [1], False, False], f32([[[3, 11 / 3, 3.5]]])),
    ("adaptive_avg_pool1d", [LINE, [2]], f32([[[8 / 3, 3]]])),
    ("upsample_nearest1d", [LINE, [3], None], f32([[[1, 5, 4]]])),
    ("upsample_linear1d", [LINE[..., :2], [4], False, None], f32([[[1, 2, 4, 5]]])),
    ("layer_norm", [CUBE, [4], V, -V, 1e-5, True], normalized(CUBE, -1) * V - V),
    (
        "group_norm",
        [IMAGE, 1, CHANNELS, None, 1e-5, True],
        normalized(IMAGE, (1, 2, 3)) * BY_CHANNEL,
    ),
    (
        "batch_norm",
        [IMAGE, CHANNELS, None, -CHANNELS, CHANNELS**2, False, 0.1, 0.5, True],
        (IMAGE + BY_CHANNEL) / np.sqrt(BY_CHANNEL**2 + 0.5) * BY_CHANNEL,
    ),
    ("cross_entropy_loss", [X, ROWS, None, 1, 0, 0.0], f32(-np.log(softmax(X))[::2, 2].mean())),
    ("fft_rfft", [X, 6, -1, "ortho"], np.fft.rfft(X, 6, norm="ortho")),
    ("special_zeta", [f32([np.inf] * 3), f32([0.5, 1, 2])], f32([np.inf, 1, 0])),
]


@pytest.mark.parametrize(("device", "dynamic"), [("reference", False), ("cpu", True)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_matches_numpy(ingot, case, device, dynamic):
    op, arguments, *expected = case
    call = Call(f"aten.{op}", arguments, expected, dynamic)
    results = run(ingot, device, call.text, call.inputs, len(expected))
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5, strict=True)


TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
EXPONENTIAL = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt"]
COMPLEX_FUNCTIONS = {
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "silu": lambda z: z / (1 + np.exp(-z)),
    "rsqrt": lambda z: 1 / np.sqrt(z),
    "sinc": np.sinc,
    "sgn": lambda z: z / abs(z),
    **{f"a{name}": getattr(np, f"arc{name}") for name in TRIGONOMETRIC},
    **{name: getattr(np, name) for name in TRIGONOMETRIC + EXPONENTIAL},
}


@pytest.mark.parametrize("op", COMPLEX_FUNCTIONS)
def test_a_function_of_complex_numbers_is_right_in_each_quadrant(ingot, op):
    parts = np.array([-7.3, -1.4, -0.2, 0.3, 1.7, 6.1])
    z = (parts[:, None] + 1j * parts).astype(np.complex64)
    call = Call(f"aten.{op}", [z], [z])
    (actual,) = run(ingot, "cpu", call.text, call.inputs, 1)
    np.testing.assert_allclose(actual, COMPLEX_FUNCTIONS[op](z.astype(np.complex128)), rtol=1e-5)


# The first two overlap by exactly 0.3. What is kept is what torchvision keeps.
BOXES = np.array([[0, 0, 10, 1], [0, 0, 3, 1], [20, 20, 30, 30], [40, 40, 50, 50]])
SUPPRESSIONS = {
    "special scores": (f32(BOXES), f32([0.9, 0.8, -np.inf, np.nan]), [3, 0, 2]),
    "close scores": (BOXES * 1.0, 1 + np.arange(4) * 1e-12, [3, 2, 1, 0]),
    "far boxes": (BOXES[[0, 0, 2, 3]] + 1e10, np.zeros(4), [0, 2, 3]),
    "no boxes": (f32(BOXES[:0]), f32([]), []),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", SUPPRESSIONS)
def test_suppression_keeps_what_torchvision_keeps(ingot, name, dynamic):
    boxes, scores, kept = SUPPRESSIONS[name]
    call = Call("torchvision.nms", [boxes, scores, 0.3], [i64(kept)], dynamic)
    (actual,) = run(ingot, "cpu", call.text, call.inputs, 1)
    assert actual.tolist() == kept


COUNT = 4000
UNUSED = [None] * 4
# The op and its arguments, a value of the result's type, and the mean and the variance.
RANDOM_CASES = [
    ("rand", [[COUNT], *UNUSED], f32(0), 1 / 2, 1 / 12),
    ("randn", [[COUNT], *UNUSED], f32(0), 0, 1),
    ("randint.low", [-1, 2, [COUNT], *UNUSED], i64(0), 0, 2 / 3),
    ("bernoulli.p", [np.zeros(COUNT, "f4"), 0.2, None], f32(0), 0.2, 0.16),
    ("exponential", [np.zeros(COUNT, "f4"), 2.0, None], f32(0), 1 / 2, 1 / 4),
    ("dropout", [np.ones(COUNT, "f4"), 0.2, True], f32(0), 1, 1 / 4),
    ("multinomial", [f32([1, 3]), COUNT, True, None], i64(0), 3 / 4, 3 / 16),
]


@pytest.mark.parametrize("case", RANDOM_CASES, ids=lambda case: case[0])
def test_random_values_have_the_right_moments(ingot, case):
    op, arguments, element, mean, variance = case
    call = Call(f"aten.{op}", arguments, [np.resize(element, COUNT)])
    (values,) = run(ingot, "cpu", call.text, call.inputs, 1)
    assert values.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / COUNT))
    assert values.var() == pytest.approx(variance, rel=0.15)


REFUSED = [
    ("add.Tensor", [X, CHANNELS, 1], "4 and 3 must be equal"),
    ("add.Tensor", [X], "operand"),
    ("add.Tensor", [X, "one", 1], "must be a tensor or a number"),
    ("view", [X, [5, -1]], "shape"),
    ("permute", [X, [0, 0]], "axis"),
    ("transpose.int", [X, 0, 2], "axis 2"),
    ("slice.Tensor", [X, 0, 0, 3, 0], "step 0 must be positive"),
    ("cat", [[], 0], "at least one tensor"),
    ("gelu", [X, "cubic"], "'cubic' must be one of: none, tanh"),
    ("mm", [X, Y], "4 and 3"),
    ("conv2d", [X, FILTER, None, [1], [0], [1], 1], "too few axes"),
    ("conv2d", [IMAGE, FILTER, None, [1, 1, 1], [0], [1], 1], "3 elements, for 2 spatial axes"),
    ("index.Tensor", [V, [ROWS, ROWS]], "too many indices"),
    ("index.Tensor", [X, [V]], "integers or bools"),
    ("feature_dropout", [X, 0.5, True], "call eval()"),
    ("relu", [CUBE], "is declared as"),
    ("embedding", [X, i64([0, 1, 3]), -1, False, False], "index"),
]


@pytest.mark.parametrize(("op", "arguments", "reason"), REFUSED, ids=[row[0] for row in REFUSED])
def test_a_bad_call_is_refused_at_its_line(ingot, op, arguments, reason):
    call = Call(f"aten.{op}", arguments, [X])
    (ingot.folder / "model.mlir").write_text(call.text)
    for index, x in enumerate(call.inputs):
        np.save(ingot.folder / f"{index}.npy", x)
    inputs = [f"--input=@{index}.npy" for index in range(len(call.inputs))]
    message = ingot.error("run", "model.mlir", "--device=reference", *inputs)
    assert f"model.mlir:{len(call.text.splitlines()) - 2}:" in message
    assert reason in message
