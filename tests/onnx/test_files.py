"""The ways that a file holds weights, and what damaged files and ill-formed nodes are told."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper
from small_models import Fed, f32, floats, i64, one_node, parse

RUN = ("run", "--device=reference")
ADD = ("--input=3xf32=1", "--expected_output=3xf32=2 3 4")


def adder():
    return one_node("Add", floats(3), f32(1, 2, 3))[0]


def save_external(folder, location):
    """Gives a model whose weights are 8 bytes into `location`, and the bytes of that file."""
    model = adder()
    weights = model.graph.initializer[0]
    data = bytes(8) + weights.raw_data
    onnx.external_data_helper.set_external_data(weights, str(location), offset=8, length=12)
    weights.ClearField("raw_data")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx", data


def test_external_data_is_read_beside_the_model(ingot, tmp_path):
    path, data = save_external(tmp_path / "modèle un", "weights/données.bin")
    assert "is missing" in ingot.error(*RUN, path, *ADD)
    (path.parent / "weights").mkdir()
    (path.parent / "weights/données.bin").write_bytes(data[:-1])
    assert "cut short" in ingot.error(*RUN, path, *ADD)
    (path.parent / "weights/données.bin").write_bytes(data)
    assert "[SUCCESS]" in ingot(*RUN, path, *ADD)


def test_external_data_works_in_a_hugging_face_cache(ingot, tmp_path):
    blob, data = save_external(tmp_path / "blobs", "model.onnx_data")
    (tmp_path / "blobs/3f9a").write_bytes(data)
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "model.onnx_data").symlink_to("../../blobs/3f9a")
    assert "[SUCCESS]" in ingot(*RUN, snapshot / "model.onnx", *ADD)


@pytest.mark.parametrize("way", ["../outside", "link", "absolute"])
def test_external_data_cannot_leave_the_folder(ingot, tmp_path, way):
    outside = tmp_path / "outside"
    path, data = save_external(tmp_path / "model", outside if way == "absolute" else way)
    outside.write_bytes(data)
    (path.parent / "link").symlink_to(outside)
    assert "inside the model's folder" in ingot.error(*RUN, path, *ADD)


@pytest.mark.parametrize("name", ["BOOL", "INT8", "UINT32", "INT64", "FLOAT16", "DOUBLE", "INT4"])
def test_weights_may_be_listed_as_numbers(check, name):
    model = parse("g () => (float[3] y) { y = Cast<to = 1>(w) }")
    values = [1, 0, 1] if name == "BOOL" else [1, 0, 7] if name == "UINT32" else [1, 0, -7]
    model.graph.initializer.append(
        helper.make_tensor("w", getattr(onnx.TensorProto, name), [3], values)
    )
    check(model, expected=[f32(*values)])


@pytest.mark.parametrize("indices", [i64(1, 5), i64([0, 1], [1, 2])])
def test_weights_may_be_sparse(check, indices):
    model = parse("g () => (float[2, 3] y) { y = Neg(w) }")
    parts = onnx.numpy_helper.from_array(f32(4, 5), "w"), onnx.numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    check(model, expected=[f32([0, -4, 0], [0, 0, -5])])


def test_a_file_that_is_cut_short_is_refused(ingot, tmp_path):
    whole = adder().SerializeToString()
    for size in range(1, whole.index(b"out0", whole.index(b"in1", 40)), 7):
        (tmp_path / "model.onnx").write_bytes(whole[:size])
        assert "model.onnx" in ingot.error(*RUN, "model.onnx", *ADD)


def test_damaged_bytes_never_crash(ingot, tmp_path):
    model, _ = one_node("Conv", floats(1, 1, 3), floats(1, 1, 2), pads=[1, 0], strides=[2], group=1)
    whole = model.SerializeToString()
    chance = random.Random(0)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        (tmp_path / "model.onnx").write_bytes(damaged)
        process = ingot.run(*RUN, "model.onnx", "--input=1x1x3xf32=1", errors="replace")
        assert process.returncode in (0, 1) and "internal fault" not in process.stderr, damaged


@pytest.fixture
def refusal(ingot, tmp_path):
    def message(model, *flags):
        onnx.save(model, tmp_path / "model.onnx")
        return ingot.error(*RUN, "model.onnx", *flags)

    return message


def test_all_unsupported_ops_are_listed_at_once(refusal):
    text = """g (bool c, float[2] x) => (float[2] z) {
      y = Frobnicate(x)
      z = If(c) <then_branch = a () => (float[2] t) { t = ai.onnx.ml.Twiddle(y) },
                 else_branch = b () => (float[2] e) { e = Frobnicate(y) }>
    }"""
    assert "not supported: Frobnicate, ai.onnx.ml.Twiddle\n" in refusal(parse(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g (float[2] x) => (float[2] z) { y = Add(x, z)  z = Neg(y) }", "cycle"),
        ("g (float[2] x) => (float[2] z) { z = Neg(y) }", '"y" is never defined'),
        ("g (float[2] x) => (float[2] z) { z = Neg(x)  z = Abs(x) }", "defined twice"),
        ("g (float[] x) => (float[] z) { z = Neg(x) }", "has no rank"),
        ("g (string[2] x) => (string[2] z) { z = Neg(x) }", "cannot take strings"),
        ("g (optional(float[2]) x) => (float[2] z) { z = Neg(x) }", "must be a tensor"),
        (
            """g (float[2] x) => (float[2] z) { z = local.F(x) }
            <domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }""",
            "nested over 64 deep",
        ),
    ],
)
def test_an_ill_formed_graph_is_refused(refusal, text, cause):
    assert cause in refusal(parse(text))


def test_an_unknown_opset_or_dimension_is_refused(refusal):
    text = "g (float[n] x) => (float[n] z) { z = Neg(x) }"
    assert "opset 99" in refusal(parse(text, opset=99))
    assert "the model has n" in refusal(parse(text), "--dim=m=3")


X = floats(2, 3)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (one_node("Add", X), "input 1 is missing"),
        (one_node("Neg", X, X), "at most 1 inputs"),
        (one_node("Neg", X, outputs=2), "gives 1 outputs"),
        (one_node("Neg", X, twice=1), "`twice` is not supported"),
        (one_node("Add", X, i64(1)), "f32 and i64"),
        (one_node("Add", X, floats(4)), "3 and 4"),
        (one_node("MatMul", X, X), "3 and 2"),
        (one_node("Concat", X, X), "`axis` is missing"),
        (one_node("Concat", X, X, axis="last"), "must be an integer"),
        (one_node("Softmax", X, axis=2), "axis 2"),
        (one_node("Unsqueeze", X, Fed(np.arange(320))), "rank of 322"),
        (one_node("Reshape", X, i64(4, 2)), "6 and 8"),
        (one_node("Pad", X, i64(0, 0, 0, 0), mode="mirror"), "must be one of"),
        (one_node("MaxPool", floats(1, 1, 4), kernel_shape=[2], strides=[0]), "`strides`"),
        (one_node("Cast", X, to=8), "string"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0].graph.node[0].op_type,
)
def test_an_ill_formed_node_is_named(refusal, model, cause):
    message = refusal(model[0])
    assert 'model.onnx: node "the node"' in message and cause in message


def test_an_index_out_of_range_fails_the_call(refusal):
    model, *_ = one_node("Gather", X, Fed(np.int64(0)))
    assert "the node" in refusal(model, "--input=2x3xf32=1", "--input=i64=2")
