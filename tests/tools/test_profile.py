"""What a profile says of the code that ran: its version, and whether it fell back."""

import json

import numpy as np
import onnx
import pytest


@pytest.fixture
def save(tmp_path):
    def save(text, **weights):
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + text)
        for name, shape in weights.items():
            array = np.ones(shape, np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        onnx.save(model, tmp_path / "model.onnx")

    return save


def profile(ingot, *flags):
    return json.loads(ingot("bench", *flags, "--runs=1", "--warmup=0", "--profile", "--json"))[
        "profile"
    ]


def test_only_plain_code_is_marked_and_has_its_reason(ingot, save):
    save("g (float[64, 64] x) => (y) <int64 a = {1}> { p = MatMul(x, x) y = CumSum(p, a) }")
    reasons = {
        row["sources"][0].split("(")[1]: row["fallback"] for row in profile(ingot, "model.onnx")
    }
    assert not reasons["MatMul)"]
    assert reasons["CumSum)"].startswith("no vectors")
    assert reasons["CumSum)"] in ingot("bench", "model.onnx", "--runs=1", "--warmup=0", "--profile")


def test_typical_sizes_choose_the_versions_and_other_sizes_still_run(ingot, save):
    save("g (float[rows, 64] x) => (y) { y = MatMul(x, w) }", w=(64, 96))

    def tile_heights(*flags):
        ingot("compile", "model.onnx", "-o", "m", *flags)
        for rows in (1, 3, 100):
            ingot("run", "m", f"--input={rows}x64xf32=2", f"--expected_output={rows}x96xf32=128")
        kernels = json.loads(ingot("inspect", "m", "--json"))["targets"][0]["kernels"]
        return [int(each["schedule"].removeprefix("tile=").split(",")[0]) for each in kernels]

    assert tile_heights("--typical", "rows=1") == [1]
    assert tile_heights("--typical", "rows=1,3") == [1, 3]
    assert min(tile_heights()) == 1 < 3 < max(tile_heights())


@pytest.mark.parametrize(
    "value, message", [("other=1", '"other"'), ("rows=", "--typical"), ("rows=-2", "--typical")]
)
def test_a_wrong_typical_size_is_refused(ingot, save, value, message):
    save("g (float[rows] x) => (y) { y = Relu(x) }")
    process = ingot.run("compile", "model.onnx", "-o", "m", "--typical", value)
    assert process.returncode in (1, 2)
    assert message in process.stderr
