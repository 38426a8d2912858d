"""Users' functions, from each front end that needs no framework."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ingot
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

ROOT = Path(__file__).parents[2]
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def onnx_model(declared="<float[n, 3] b, int64[n] c>"):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "shop": 1]>
    g (float[n, 3] x) => (float[] y, int64[] z) {declared} {{
      a = Neg(x)
      b, c = shop.Scale<factor = 2.5, label = "é\\"", counts = [1, 2]>(a)
      y = Add(b, x)
      z = Neg(c)
    }}""")


def scale(x, factor, label, counts):
    assert (label, counts) == ('é"', [1, 2])
    return x * np.float32(factor), x.argmin(1)


@pytest.fixture(autouse=True)
def forget():
    yield
    for name in ("shop.Scale", "soft_threshold", "columns", "note"):
        ingot.register_custom_op(name, None)


@pytest.mark.parametrize("device", ["cpu", "vulkan", "webgpu", "metal", "cuda", "hip"])
def test_a_node_of_another_domain_calls_python_wherever_the_model_runs(device):
    ingot.register_custom_op("shop.Scale", scale)
    model = ingot.compile(onnx_model(), device=device)
    for x in (X, X[:1], X[:0]):
        y, z = model(x)
        assert_array_equal(y, -1.5 * x)
        assert_array_equal(z, [-2] * len(x))


def test_threads_call_it_at_once_and_it_may_keep_and_change_its_arguments():
    kept = []

    def greedy(x, **_):
        kept.append(x)
        x += 1
        return x, np.zeros(len(x), np.int64)

    ingot.register_custom_op("shop.Scale", greedy)
    model = ingot.compile(onnx_model())
    with ThreadPoolExecutor(4) as pool:
        assert all((y == 1).all() for y, _ in pool.map(model, [X + i for i in range(40)]))
    assert sorted(x[0, 0] for x in kept) == list(range(-38, 2))


def test_a_module_names_what_it_needs_when_it_is_loaded():
    ingot.compile(onnx_model()).save("module")
    with pytest.raises(ingot.Error, match=r"needs the custom op shop\.Scale"):
        ingot.load("module")
    with pytest.raises(ingot.Error, match='value_info must give "b" a shape'):
        ingot.compile(onnx_model(""))
    with pytest.raises(ingot.Error, match='axis 0 of "c" needs a size'):
        ingot.compile(onnx_model("<float[n, 3] b, int64[other] c>"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, **_: 1 / 0, "ZeroDivisionError"),
        (lambda x, **_: x, "gave 1 results"),
        (lambda x, **_: (x[0], x.argmin(1)), r"result 0 is float32\[3\]"),
        (lambda x, **_: (x.astype(float), x.argmin(1)), "result 0 is float64"),
    ],
)
def test_a_function_that_fails_or_gives_the_wrong_thing_fails_the_call(function, message):
    ingot.register_custom_op("shop.Scale", function)
    model = ingot.compile(onnx_model())
    with pytest.raises(ingot.Error, match=message):
        model(X)
    ingot.register_custom_op("shop.Scale", scale)
    assert_array_equal(model(X)[0], -1.5 * X)


def test_stablehlo_keeps_layouts_and_the_order_of_effects():
    notes = []
    ingot.register_custom_op("note", lambda x, config: notes.append((config, x.sum())))
    ingot.register_custom_op(
        "columns", lambda x, step: x + np.float32(step) * np.arange(2, dtype="f")
    )
    model = ingot.compile("""func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
      stablehlo.custom_call @note(%x) {backend_config = "before", has_side_effect = true}
        : (tensor<2x3xf32>) -> ()
      %y = stablehlo.custom_call @columns(%x) {mhlo.backend_config = {step = 10.0 : f32},
        operand_layouts = [dense<[0, 1]> : tensor<2xindex>],
        result_layouts = [dense<[0, 1]> : tensor<2xindex>]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
      stablehlo.custom_call @note(%y) {backend_config = "after", has_side_effect = true}
        : (tensor<2x3xf32>) -> ()
      return %y : tensor<2x3xf32>
    }""")
    assert_array_equal(model(X), X + np.array([[0], [10]]))
    assert notes == [(b"before", 15), (b"after", 45)]


def test_the_example_in_c_serves_python_and_the_command(request):
    folder = ROOT / "examples/custom_ops"
    build = ["clang-22", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{ROOT}/include"]
    subprocess.run([*build, folder / "soft_threshold.c", "-o", "op.so"], check=True)
    ingot.load_custom_ops("op.so")
    assert_array_equal(ingot.compile(folder / "model.mlir")([-2, 0.25, 3]), [2.25, 0, 6.25])
    command = request.getfixturevalue("ingot")
    flags = [folder / "model.mlir", "--custom-ops=./op.so", "--input=3xf32=-2 0 3"]
    for device in ("cpu", "reference"):
        assert "2.25 0 6.25" in command("run", *flags, f"--device={device}")
    with pytest.raises(ingot.Error, match="cannot take custom ops"):
        ingot.load_custom_ops(folder / "model.mlir")


def test_the_manual(run_snippets):
    run_snippets("docs/custom-ops.md", first=1)
