"""`--quantize`, against ONNX Runtime on the model's own floats."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from small_models import floats, i64, parse

NETWORK = """
network (float[batch, 32, 6, 6] x, int64[batch] token) => (float[] y) {
  a = Conv<pads = [1, 1, 1, 1]>(x, filter)
  b = Relu(a)
  c = Flatten(b)
  d = Gemm<transB = 1>(c, wide)
  e = Gather(table, token)
  f = Add(d, e)
  y = MatMul(f, last)
}"""
SHAPES = {"filter": (64, 32, 3, 3), "wide": (256, 2304), "table": (1000, 256), "last": (256, 70)}
WEIGHTS = sum(np.prod(shape) for shape in SHAPES.values())


def sample(seed):
    return {"x": floats(3, 32, 6, 6, seed=seed), "token": i64(seed, 999, -2)}


@pytest.fixture
def network(tmp_path):
    model = parse(NETWORK)
    for name, shape in SHAPES.items():
        weights = floats(*shape) / np.float32(1 if name == "table" else 20)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **sample(0))
    return model


def error_of(ingot, network, *flags):
    """As a percentage, and what the compiler has said."""
    process = ingot.run("compile", "model.onnx", "-o", "module", *flags)
    assert process.returncode == 0, process.stderr
    device = next((x.replace("target", "device") for x in flags if "target" in x), "--device=cpu")
    ingot("run", "module", "--input=@inputs.npz", "--output=@y.npy", device)
    (expected,) = onnxruntime.InferenceSession(network.SerializeToString()).run(None, sample(0))
    difference = np.load(ingot.folder / "y.npy") - expected
    return 100 * np.linalg.norm(difference) / np.linalg.norm(expected), process.stderr


# Uniform steps of s have an error of s / sqrt(12), and normal weights reach 3.5 deviations in a
# channel or 2.3 in a block. Three layers add up to sqrt(3) times as much.
@pytest.mark.parametrize("target", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    ("kind", "bits", "in_weights", "in_result"),
    [("int8", 8, 0.9, 1.8), ("int4", 4.5, 8.6, 17), ("w8a8", 8, 0.9, 3)],
)
def test_weights_get_small_and_the_error_is_reported(
    ingot, network, target, kind, bits, in_weights, in_result
):
    error, report = error_of(ingot, network, f"--quantize={kind}", f"--target={target}")
    assert in_result / 4 < error < in_result
    reported = float(re.search(r"quantized 4 tensors .* error is ([\d.]+)%", report)[1])
    assert in_weights * 0.7 < reported < in_weights
    room = 1.3 if target == "cpu" else 2
    assert (ingot.folder / "module").stat().st_size < WEIGHTS * bits / 8 * room + 100_000


def test_calibration_reads_archives_and_folders_and_reports_the_results_error(
    ingot, network, tmp_path
):
    (tmp_path / "samples/third").mkdir(parents=True)
    (tmp_path / "samples/._0.npz").write_text("left by another system")
    for seed in range(2):
        np.savez(tmp_path / f"samples/{seed}.npz", **sample(seed))
    for name, array in sample(2).items():
        np.save(tmp_path / f"samples/third/{name}.npy", array)
    error, report = error_of(ingot, network, "--quantize=w8a8", "--calibration=samples")
    reported = float(
        re.search(r"3 calibration samples, the error of result 0 \(y\) is ([\d.]+)%", report)[1]
    )
    assert error < 3 and reported == pytest.approx(error, rel=0.2)


def test_flags_that_cannot_work_are_errors(ingot, network, tmp_path):
    compile_it = ["compile", "model.onnx", "-o", "module"]
    (tmp_path / "samples").mkdir()
    calibrated = [*compile_it, "--quantize=w8a8", "--calibration=samples"]
    assert "has no samples" in ingot.error(*calibrated)
    np.savez(tmp_path / "samples/a.npz", **sample(0) | {"x": np.full((3, 32, 6, 6), np.nan, "f")})
    assert "sample 1 makes an infinity or a NaN" in ingot.error(*calibrated)
    np.save(tmp_path / "samples/b.npy", floats(2))
    assert "b.npy' cannot be used" in ingot.error(*calibrated)
    assert "requires --quantize" in ingot.error(*compile_it, "--calibration=samples", status=2)
    onnx.save(parse("g (float[4] x) => (float[4] y) { y = Relu(x) }"), tmp_path / "model.onnx")
    assert "no weights to quantize" in ingot.error(*compile_it, "--quantize=int8")


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_zeros_stay_zeros_and_weights_that_are_not_finite_stay_as_they_are(run, kind, dtype):
    word = {np.float32: "float", np.float16: "float16"}[dtype]
    model = parse(
        f"g ({word}[2, 64] x) => ({word}[] y, {word}[] z) {{ y = MatMul(x, a) z = MatMul(x, b) }}"
    )
    a, b = floats(64, 8).astype(dtype), np.ones((64, 8), dtype)
    a[:, 3], b[5, 2] = 0, np.inf
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (a, b), "ab"))
    y, z = run(model, [np.ones((2, 64), dtype)], f"--quantize={kind}", device="cpu")
    assert (y[:, 3] == 0).all() and np.abs(y - a.astype(float).sum(0)).max() < 2.5
    np.testing.assert_array_equal(z[0], b.sum(0))
