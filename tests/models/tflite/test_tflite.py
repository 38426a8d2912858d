"""Models that tosa-converter-for-tflite has converted match TFLite's own interpreter."""

import numpy as np
import pytest
import tensorflow as tf
import tflite_models

RANDOM = np.random.default_rng(1)


def interpret(model, inputs):
    """TFLite's results, from its reference kernels, which define the integer arithmetic."""
    kernels = tf.lite.experimental.OpResolverType.BUILTIN_REF
    interpreter = tf.lite.Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def both_results(ingot, model, arrays, file="model.mlirbc"):
    """Pairs of Ingot's result and TFLite's."""
    inputs = {f"input_{i}": array for i, array in enumerate(arrays)}
    expected = interpret(model, inputs)
    if file.endswith(".tflite"):
        (ingot.folder / file).write_bytes(model)
    else:
        tflite_models.to_tosa(model, ingot.folder / file)
    for name, array in inputs.items():
        np.save(ingot.folder / f"{name}.npy", array)
    flags = [f"--input={name}=@{name}.npy" for name in inputs]
    ingot("run", file, *flags, *[f"--output=@out{i}.npy" for i in range(len(expected))])
    (ingot.folder / file).unlink()
    for i, wanted in enumerate(expected):
        actual = np.load(ingot.folder / f"out{i}.npy")
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        assert np.ptp(wanted.astype(float)) > 0, "the model's result says nothing"
        yield actual.astype(float), wanted.astype(float)


def assert_close(pairs):
    for actual, wanted in pairs:
        assert np.abs(actual - wanted).max() <= 1e-3 * np.abs(wanted).max()


def assert_within_a_step(pairs):
    """The converter's bilinear resize rounds in another place than TFLite's kernel does."""
    for actual, wanted in pairs:
        assert np.abs(actual - wanted).max() <= 1


def test_mobilebert(ingot):
    positions = np.arange(384)[None]
    tokens = RANDOM.integers(0, 30522, (1, 384))
    inputs = [x.astype(np.int32) for x in (tokens, positions < 300, positions > 40)]
    assert_close(both_results(ingot, tflite_models.mobilebert(), inputs))


def test_int8_mobilenet_to_the_bit(ingot):
    picture = RANDOM.integers(-128, 128, (1, 224, 224, 3), np.int8)
    for actual, wanted in both_results(ingot, tflite_models.mobilenet_int8(), [picture]):
        np.testing.assert_array_equal(actual, wanted)


def test_resnet18_as_text(ingot):
    picture = RANDOM.normal(size=(1, 3, 224, 224)).astype(np.float32)
    assert_close(both_results(ingot, tflite_models.resnet18(), [picture], "model.mlir"))


KERNEL = RANDOM.normal(size=(3, 3, 4, 4)).astype(np.float32)


def assorted_layers(x):
    return [
        tf.nn.conv2d_transpose(x, KERNEL, [1, 16, 12, 4], 2),
        tf.nn.depthwise_conv2d(x, KERNEL, [1, 1, 1, 1], "SAME", dilations=[2, 1]),
        tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        tf.image.resize(x, [13, 9], "bilinear"),
        tf.image.resize(x, [13, 9], "nearest"),
        tf.nn.leaky_relu(x) * tf.sigmoid(x),
        tf.tanh(x[:, ::2, ::-1]),
        tf.nn.softmax(x),
        tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]], "REFLECT"),
    ]


@pytest.mark.parametrize("file", ["model.mlir", "model.mlirbc"])
@pytest.mark.parametrize("integers", [None, tf.int8, tf.uint8])
def test_assorted_layers(ingot, integers, file):
    x = RANDOM.normal(size=(1, 8, 6, 4)).astype(np.float32)
    model = tflite_models.to_tflite(assorted_layers, x, integers=integers)
    if integers is None:
        assert_close(both_results(ingot, model, [x], file))
    else:
        x = RANDOM.integers(0, 256, x.shape).astype(integers.as_numpy_dtype)
        assert_within_a_step(both_results(ingot, model, [x], file))
