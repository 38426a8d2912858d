"""No output destroys a file that the command reads, or another output."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from weight_files import returning, write_safetensors

ADD = Path(__file__).with_name("add.mlir")
DIGITS = Path(__file__).parents[2] / "examples/digits.onnx"
ONES = "--input=2x3xf32=1"


@pytest.fixture
def contents(ingot, tmp_path):
    """Makes one file of each kind that a command reads, and gives what the folder holds."""
    model = onnx.load(DIGITS)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, "f4"), "unused"))
    external = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", **external)
    (tmp_path / "add.mlir").write_text(ADD.read_text())
    (tmp_path / "w.mlir").write_text(returning("2xf32", scope="model"))
    write_safetensors(tmp_path / "shard", w=("F32", np.ones(2, "f4")))
    (tmp_path / "index").write_text(json.dumps({"weight_map": {"w": "shard"}}))
    (tmp_path / "flags").write_text(ONES)
    np.save(tmp_path / "x.npy", np.ones((2, 3), "f4"))
    (tmp_path / "soft").symlink_to("add.mlir")
    (tmp_path / "hard").hardlink_to(tmp_path / "add.mlir")
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/1-imported.ir").symlink_to("../x.npy")
    (tmp_path / "dump/2-raised.ir").symlink_to("../add.mlir")
    return lambda: {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "compile add.mlir -o ./add.mlir",
        "compile add.mlir -o soft",
        "compile soft -o hard",
        "compile m.onnx -o data",
        "compile w.mlir --parameters=model=shard -o shard",
        "compile w.mlir --parameters=model=index -o shard",
        "run w.mlir --parameters=model=index --output=@index",
        f"run add.mlir {ONES} {ONES} --output=+add.mlir",
        f"run add.mlir {ONES} --input=@x.npy --output=@x.npy",
        f"run add.mlir {ONES} --flagfile=flags --output=@flags",
        f"run add.mlir {ONES} --input=@x.npy --dump-to=dump",
        "bench m.onnx --runs=1 --trace=data",
        "inspect m.onnx --html -o data",
        "iree-compile m.onnx -o data",
        "iree-benchmark-module --module=add.mlir --input=@x.npy --input=@x.npy"
        " --benchmark_min_time=1x --benchmark_out=x.npy",
    ],
)
def test_an_input_is_never_overwritten(ingot, compat, contents, command):
    name, *arguments = command.split()
    before = contents()
    error = compat(name).error if name.startswith("iree-") else lambda *a: ingot.error(name, *a)
    assert "which this command reads" in error(*arguments)
    assert contents() == before


def test_neither_a_dump_nor_a_redirection_overwrites_the_model(ingot, contents, tmp_path):
    assert "'add.mlir'" in ingot.error("compile", "add.mlir", "-o", "out", "--dump-to=dump")
    with open(tmp_path / "add.mlir", "r+") as model:
        assert "standard input" in ingot.error("compile", "-", "-o", "add.mlir", stdin=model)
        assert "'add.mlir'" in ingot.error("compile", "add.mlir", "-o", "-", stdout=model)
    assert (tmp_path / "add.mlir").read_text() == ADD.read_text()


def test_one_result_does_not_replace_another(ingot, tmp_path):
    run = ["run", DIGITS, "--input=1x7x5xf32", "--output=@y.npy"]
    assert "replace each other" in ingot.error(*run, "--output=@./y.npy")
    assert "takes the place of --output" in ingot.run(*run, "--expected_output=f32=0").stderr
    assert list(tmp_path.iterdir()) == []


def test_parallel_appends_are_all_kept_and_in_one_order(ingot, tmp_path):
    kind = "tensor<?xi32>"
    body = f"func.func @main(%x: {kind}) -> ({kind}, {kind}) {{ return %x, %x : {kind}, {kind} }}"
    ingot("compile", "-", "-o", "twice", input=body)

    def append(number):
        outputs = ["--output=+a", "--output=+b"][:: 1 if number % 2 else -1]
        ingot("run", "twice", f"--input=200000xi32={number}", *outputs)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(24)))
    rows = np.fromfile(tmp_path / "a", np.int32).reshape(-1, 200000)
    assert sorted(rows[:, 0]) == list(range(24))
    assert (rows == rows[:, :1]).all()
    assert (tmp_path / "b").read_bytes() == rows.tobytes()


def test_an_append_that_fails_is_taken_back(ingot, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    (tmp_path / "old").write_text("earlier")
    for name in ("old", "new"):
        run = ["run", ADD, ONES, ONES, f"--output=+{name}"]
        assert f"cannot write '{name}'" in ingot.error(*run, preexec_fn=limit_file_size)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
