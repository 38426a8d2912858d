"""An ordinary file loads, or the error says what it is."""

import gzip
import io
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from weight_files import returning

DIGITS = Path(__file__).parents[2] / "examples/digits.onnx"
X, Y = np.float32([5, 7]), np.float32([1, 2])
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 8\n".encode()


def parsed(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)


@pytest.fixture
def run(tmp_path):
    graph = "g (float[2] x, float[2] y) => (float[2] d, float[2] s) { d = Sub(x, y) s = Add(x, y) }"
    onnx.save(parsed(graph), tmp_path / "m.onnx")
    return ["run", "m.onnx", "--device=reference"]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_arrays_of_an_npz_go_by_name_or_in_order(ingot, run, tmp_path, save):
    save(tmp_path / "named.npz", y=Y, x=X)
    save(tmp_path / "ordered.npz", X, Y)
    save(tmp_path / "alone.npz", data=X)
    save(tmp_path / "expected.npz", s=X + Y, d=X - Y)
    for inputs in [
        ["@named.npz"],
        ["*ordered.npz"],
        ["@alone.npz", "2xf32=1 2"],
        ["y=@named.npz", "2xf32=@alone.npz"],
    ]:
        ingot(*run, *(f"--input={each}" for each in inputs), "--expected_output=@expected.npz")


def test_an_npz_that_does_not_fit_is_refused(ingot, run, tmp_path):
    np.savez(tmp_path / "typo.npz", x=X, z=Y)
    np.savez(tmp_path / "good.npz", x=X, y=Y)
    whole = (tmp_path / "good.npz").read_bytes()
    (tmp_path / "short.npz").write_bytes(whole[:-30])
    (tmp_path / "changed.npz").write_bytes(whole.replace(X.tobytes(), Y.tobytes()))
    assert "has an array 'z'" in ingot.error(*run, "--input=@typo.npz")
    assert "none is named 'y'" in ingot.error(*run, "--input=y=@typo.npz")
    assert "'x' is given twice" in ingot.error(*run, "--input=@good.npz", "--input=x=2xf32")
    assert "the file holds 2xf32" in ingot.error(*run, "--input=2xi32=@good.npz")
    assert "cut short" in ingot.error(*run, "--input=@short.npz")
    assert "'x' of the .npz archive is damaged" in ingot.error(*run, "--input=@changed.npz")


def test_results_are_saved_as_an_npz(ingot, run, tmp_path):
    run += ["--input=2xf32=5 7", "--input=2xf32=1 2", "--output=@out.npz"]
    ingot(*run, "--output=@out.npz")
    with np.load(tmp_path / "out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"d": [4, 5], "s": [6, 9]}
    assert "cannot be appended to" in ingot.error(*run, "--output=+out.npz")


def test_raw_bytes_are_not_taken_from_text_or_left_over_unnoticed(ingot, run, tmp_path):
    run += ["--input=2xf32=@x", "--input=2xf32"]
    (tmp_path / "x").write_text("5.0,7.0\n")
    assert "it is text" in ingot.error(*run)
    X.astype(np.float64).tofile(tmp_path / "x")
    assert "has 16 bytes, and only the first 8 are read" in ingot.run(*run).stderr
    X.tofile(tmp_path / "x")
    assert ingot.run(*run).stderr == ""


@pytest.mark.parametrize("form", ["textproto", "json"])
def test_onnx_loads_from_text(ingot, tmp_path, form):
    onnx.save(onnx.load(DIGITS), tmp_path / "text", format=form)
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((2, 7, 5), np.float32))
    expected = onnxruntime.InferenceSession(DIGITS).run(
        None, {"pixels": np.load(tmp_path / "x.npy")}
    )
    np.savez(tmp_path / "expected.npz", *expected)
    run = ["run", "text", "--device=reference", "--input=@x.npy", "--expected_output=@expected.npz"]
    ingot(*run)
    text = (tmp_path / "text").read_text()
    (tmp_path / "text").write_text(text.replace("attribute", "atribute"))
    assert "atribute" in ingot.error(*run)


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", "weights")
    return file.getvalue()


def tarred():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.add(DIGITS, "model.onnx")
    return file.getvalue()


KINDS = {
    "Git LFS pointer": POINTER,
    "HTML page": b"<!DOCTYPE html>\n<html><title>Not found</title></html>",
    "gzip": gzip.compress(b"model"),
    "ZIP archive": zipped(),
    "tar archive": tarred(),
    "pickle": pickle.dumps(X),
    "TensorProto": onnx.numpy_helper.from_array(X, "x").SerializeToString(),
    "ONNX's own text syntax": onnx.printer.to_text(onnx.load(DIGITS)).encode(),
    "HLO text": b"HloModule jit_sin, entry_computation_layout={(f32[3]{0})->f32[3]{0}}\n",
    "JSON": b'{\n  "model_type": "bert"\n}',
    "jax.export": b"\x28\0\0\0" + bytes(60) + b"ML\xefR\rStableHLO_v1.9.0\0",
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_reader_names_a_file_that_it_cannot_use(ingot, run, tmp_path, kind):
    (tmp_path / "file").write_bytes(KINDS[kind])
    assert kind in ingot.error("run", "file")
    assert kind in ingot.error("run", "-", "--parameters=file", input=returning("2xf32"))
    for value in ("@file", "2xf32=@file"):
        assert kind in ingot.error(*run, f"--input={value}", "--input=2xf32")


def test_a_model_in_ort_format_is_named(ingot, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.InferenceSession(DIGITS, options)
    assert "ORT format" in ingot.error("run", "m.ort")


def test_a_git_lfs_pointer_is_not_read_as_external_data(ingot, tmp_path):
    model = parsed("g () => (float[2] y) { y = Neg(w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    external = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", **external)
    (tmp_path / "data").write_bytes(POINTER)
    assert '"data" is a Git LFS pointer' in ingot.error("run", "m.onnx")
