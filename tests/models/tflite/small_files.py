"""Writes the small models of tests/import/tflite/data, with the results of TFLite's interpreter."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import test_direct
import tflite_models

FOLDER = Path(__file__).parents[2] / "import/tflite/data"
RANDOM = np.random.default_rng(0)


def keyword_spotter():
    """DS-CNN, as in MLPerf Tiny, on 49 frames of 10 coefficients. Its weights are seeded."""
    keras.utils.set_random_seed(0)
    make = {"activation": "relu", "padding": "same", "bias_initializer": "random_normal"}
    layers = [keras.layers.Conv2D(64, (10, 4), 2, kernel_initializer="he_normal", **make)]
    for _ in range(4):
        layers.append(keras.layers.DepthwiseConv2D(3, depthwise_initializer="he_normal", **make))
        layers.append(keras.layers.Conv2D(64, 1, kernel_initializer="he_normal", **make))
    network = keras.Sequential(
        [*layers, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(12)]
    )
    example = RANDOM.normal(size=(1, 49, 10, 1)).astype(np.float32)
    network(example)
    return tflite_models.to_tflite(network, example, integers=tf.int8)


def with_signature():
    spec = tf.TensorSpec([None, 48], tf.float32, "features")
    module = tf.Module()
    module.run = tf.function(
        lambda features: {"scores": tf.nn.softmax(features @ test_direct.WEIGHTS[:, :5])}
    )
    return tf.lite.TFLiteConverter.from_concrete_functions(
        [module.run.get_concrete_function(spec)], module
    ).convert()


def save(name, model, x):
    kernels = tf.lite.experimental.OpResolverType.BUILTIN_REF
    interpreter = tf.lite.Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    results = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
    (FOLDER / f"{name}.tflite").write_bytes(model)
    np.savez_compressed(FOLDER / f"{name}.npz", x, *results)


if __name__ == "__main__":
    X = test_direct.X
    save("keywords", keyword_spotter(), RANDOM.integers(-128, 128, (1, 49, 10, 1), np.int8))
    save("signature", with_signature(), X.reshape(8, 48))
    integers = tflite_models.to_tflite(test_direct.integer_layers, X, integers=tf.int8)
    save("integer_layers", integers, RANDOM.integers(-128, 128, X.shape, np.int8))
    for each in (test_direct.arithmetic, test_direct.movement, test_direct.layers_and_control_flow):
        save(each.__name__, tflite_models.to_tflite(each, X), X)
