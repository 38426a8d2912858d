"""`.tflite` files that Ingot reads itself match the reference kernels of TFLite's interpreter."""

import numpy as np
import pytest
import tensorflow as tf
import tflite_models
from test_tflite import (
    KERNEL,
    RANDOM,
    assert_close,
    assert_within_a_step,
    assorted_layers,
    both_results,
)

FILE = "model.tflite"
X = RANDOM.normal(size=(2, 8, 6, 4)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(48, 32)).astype(np.float32)


def test_mobilebert(ingot):
    positions = np.arange(384)[None]
    inputs = [RANDOM.integers(0, 30522, (1, 384)), positions < 300, positions > 40]
    assert_close(
        both_results(ingot, tflite_models.mobilebert(), [x.astype(np.int32) for x in inputs], FILE)
    )


def test_int8_mobilenet_to_the_bit(ingot):
    picture = RANDOM.integers(-128, 128, (1, 224, 224, 3), np.int8)
    logits, chances = sorted(
        both_results(ingot, tflite_models.mobilenet_int8(), [picture], FILE),
        key=lambda pair: -pair[1].mean(),
    )
    np.testing.assert_array_equal(*logits)
    assert_within_a_step([chances])


def integer_layers(x):
    y = tf.nn.relu6(tf.nn.conv2d(x, KERNEL, [1, 2, 1, 1], "SAME") + 0.5)
    return [
        y,
        y[:, :1] - x[:, 1:5],
        y * x[:, :4],
        tf.reduce_mean(y, [1, 2]),
        tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        tf.nn.depthwise_conv2d(x, KERNEL, [1, 2, 2, 1], "VALID"),
        tf.nn.conv2d_transpose(x, KERNEL, [2, 16, 11, 4], 2),
        tf.concat([x, y], 1),
        tf.pad(x, [[0, 1]] * 4),
    ]


def test_integer_layers_to_the_bit(ingot):
    model = tflite_models.to_tflite(integer_layers, X, integers=tf.int8)
    for pair in both_results(ingot, model, [RANDOM.integers(-128, 128, X.shape, np.int8)], FILE):
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize("integers", [tf.int8, tf.uint8])
def test_other_layers_to_a_step(ingot, integers):
    def layers(x):
        return [
            *assorted_layers(x),
            tf.reshape(x, [4, 48]) @ WEIGHTS,
            tf.matmul(x, x, transpose_b=True),
        ]

    model = tflite_models.to_tflite(layers, X[:1], integers=integers)
    x = RANDOM.integers(0, 256, X[:1].shape).astype(integers.as_numpy_dtype)
    assert_within_a_step(both_results(ingot, model, [x], FILE))


def arithmetic(x):
    y, whole = x[::-1], tf.cast(x * 20, tf.int32)
    unary = [
        tf.abs,
        tf.cos,
        tf.sin,
        tf.exp,
        tf.floor,
        tf.sign,
        tf.square,
    ]
    unary += [tf.nn.log_softmax, tf.nn.relu6, tf.negative, tf.nn.local_response_normalization]
    binary = [
        tf.maximum,
        tf.minimum,
        tf.divide,
        tf.atan2,
        tf.math.squared_difference,
        tf.math.floormod,
    ]
    binary += [tf.less, tf.greater_equal, tf.math.floordiv]
    reducers = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    return [
        *(f(x) for f in unary),
        *(f(x, y) for f in binary),
        *(f(x, [1, -1], keepdims=True) for f in reducers),
        tf.nn.gelu(x, approximate=True),
        tf.math.l2_normalize(x, -1),
        tf.pow(tf.abs(x), y),
        tf.math.log(tf.abs(x)),
        tf.math.rsqrt(tf.abs(x)),
        whole // 7,
        whole % 7,
        tf.add_n([x, y, x]),
        tf.argmax(x, 1),
        tf.argmin(x, -1, tf.int32),
        *tf.math.top_k(x, 2),
        tf.where(x > y, x, 0.0),
        tf.cumsum(x, 2, exclusive=True, reverse=True),
        tf.reduce_any((x > 1) & ~(y > 0), 3),
    ]


def movement(x):
    picks = tf.argmax(x[:, :3, 0], -1, tf.int32)
    blocks = tf.space_to_batch(x, [2, 3], [[1, 1], [0, 3]])
    return [
        x[1, ..., tf.newaxis, -1:0:-2],
        x[:, -3, 1:, 2],
        tf.slice(x, [0, 1, 2, 0], [-1, 3, -1, 2]),
        *tf.split(x, 2, 1),
        *tf.split(x, [1, -1, 2], 2),
        *tf.unstack(x[:, 0], axis=0),
        tf.stack([x, -x], 2),
        tf.transpose(x, [3, 0, 2, 1]),
        tf.tile(x, [1, 2, 1, 2]),
        tf.reverse(x, [1]),
        tf.one_hot(picks, 5, axis=1),
        tf.pad(x, [[0, 0], [2, 1], [1, 3], [0, 0]], "SYMMETRIC"),
        tf.pad(x, [[1, 0]] * 4, constant_values=3),
        blocks,
        tf.batch_to_space(blocks * 2, [2, 3], [[0, 1], [2, 0]]),
        tf.nn.space_to_depth(x, 2),
        tf.nn.depth_to_space(x, 2),
        tf.gather(x, picks, axis=2),
        tf.gather(x, picks, axis=2, batch_dims=1),
        tf.gather_nd(x, picks[:, :2] % 2),
        tf.scatter_nd(picks[0][:, None], x[0, :3], [4, 6, 4]),
        tf.where(x > 1.5),
        tf.range(picks[0, 0] + 3, 0, -2),
        tf.broadcast_to(x[:, :1], [3, 2, 5, 6, 4]),
    ]


def layers_and_control_flow(x):
    old = tf.compat.v1.image
    loop = tf.while_loop(lambda i, y: i < 5, lambda i, y: (i + 1, tf.tanh(y) + x), (0, x))
    return [
        *assorted_layers(x[:1]),
        loop[1],
        tf.cond(x[0, 0, 0, 0] > 0, lambda: x + 1, lambda: x * 3),
        tf.nn.conv3d(x[None], KERNEL[None], [1, 1, 2, 1, 1], "SAME"),
        tf.nn.conv2d(x, KERNEL[:, :, :2], 1, "VALID"),
        *(
            resize(x, [5, 13], align_corners=c)
            for c in (False, True)
            for resize in (old.resize_bilinear, old.resize_nearest_neighbor)
        ),
    ]


@pytest.mark.parametrize("function", [arithmetic, movement, layers_and_control_flow])
def test_float_ops(ingot, function):
    assert_close(both_results(ingot, tflite_models.to_tflite(function, X), [X], FILE))
