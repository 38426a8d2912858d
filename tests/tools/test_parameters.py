"""Files of weights are read as what they are, and none is ignored."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from weight_files import returning, write_gguf, write_safetensors

ADD = Path(__file__).with_name("add.mlir")
PAIR = np.float32([1, 2])
COMMANDS = [["run"], ["run", "--device=reference"], ["compile", "-o", "out"], ["verify"]]


@pytest.fixture
def model(tmp_path):
    def write(kind="2xf32", scope=""):
        (tmp_path / "m.mlir").write_text(returning(kind, scope))
        return "m.mlir"

    write_safetensors(tmp_path / "base", w=("F32", PAIR), spare=("F32", PAIR))
    return write


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_key_may_be_in_two_files_only_with_one_value(ingot, model, tmp_path, command):
    write_safetensors(tmp_path / "same", w=("F32", PAIR), spare=("F32", -PAIR))
    write_safetensors(tmp_path / "tuned", w=("F32", -PAIR))
    run = [*command, model(), "--parameters=base"]
    ingot(*run, "--parameters=same")
    assert "one value in 'base' and another in 'tuned'" in ingot.error(*run, "--parameters=tuned")


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_file_that_supplies_nothing_is_refused(ingot, model, tmp_path, command):
    write_safetensors(tmp_path / "adapter", other=("F32", PAIR))
    assert "takes no parameters" in ingot.error(*command, ADD, "--parameters=base")
    run = [*command, model(), "--parameters=base"]
    assert "'adapter', given with no scope" in ingot.error(*run, "--parameters=adapter")
    assert "in the scope 'typo'" in ingot.error(*run, "--parameters=typo=base")
    assert not (tmp_path / "out").exists()


def test_weights_that_were_compiled_in_cannot_be_replaced(ingot, model):
    ingot("compile", model(), "--parameters=base", "-o", "whole")
    assert "takes no parameters" in ingot.error("run", "whole", "--parameters=base")


@pytest.mark.parametrize("name", ["E4M3FNUZ", "E5M2FNUZ"])
def test_an_8_bit_float_is_read_only_as_its_own_type(ingot, model, tmp_path, name):
    values = PAIR.astype(getattr(ml_dtypes, f"float8_{name.lower()}"))
    write_safetensors(tmp_path / "w", w=(f"F8_{name}", values))
    assert f"2xf8{name}=1 2" in ingot("run", model(f"2xf8{name}"), "--parameters=w")
    assert f"is 2xf8{name} in its file" in ingot.error("run", model("2xf8E5M2"), "--parameters=w")


def test_a_type_that_ingot_lacks_is_read_only_as_integers(ingot, model, tmp_path):
    write_safetensors(tmp_path / "w", w=("F8_E3M4", np.uint8([1, 2])))
    assert "2xui8=1 2" in ingot("run", model("2xui8"), "--parameters=w")
    assert "of type F8_E3M4" in ingot.error("run", model("2xf8E5M2"), "--parameters=w")
    write_gguf(tmp_path / "w", w=(8, 32, bytes(34)))
    assert "quantized blocks" in ingot.error("run", model("17xf16"), "--parameters=w")


def test_another_rank_may_not_hide_a_transpose(ingot, model, tmp_path):
    write_safetensors(tmp_path / "w", w=("I32", np.arange(6, dtype="i4").reshape(2, 3)))
    assert "6xi32=0 1 2 3 4 5" in ingot("run", model("6xi32"), "--parameters=w")
    assert "is 2x3xi32 in its file" in ingot.error("run", model("1x3x2xi32"), "--parameters=w")


def test_an_unknown_gguf_type_spoils_only_its_own_tensor(ingot, model, tmp_path):
    write_gguf(tmp_path / "w", future=(999, 7, b"?"), w=(0, 2, PAIR.tobytes()))
    assert "2xf32=1 2" in ingot("run", model(), "--parameters=w")
    write_gguf(tmp_path / "w", w=(999, 2, PAIR.tobytes()))
    assert "GGUF type 999" in ingot.error("run", model(), "--parameters=w")


def test_an_index_says_which_shard_holds_a_weight(ingot, model, tmp_path):
    folder = tmp_path / "modèle"
    folder.mkdir()
    write_safetensors(folder / "one", spare=("F32", PAIR), w=("F32", -PAIR))
    write_safetensors(folder / "two", w=("F32", PAIR))
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")

    def run(**shards):
        (folder / "index").write_text(json.dumps({"metadata": {}, "weight_map": shards}, indent=2))
        return ["run", model(), "--parameters=modèle/index"]

    assert "2xf32=1 2" in ingot(*run(spare="one", w="two"))
    assert "the shard 'two': it lacks 'spare'" in ingot.error(*run(spare="two", w="two"))
    assert "cannot open 'modèle/three'" in ingot.error(*run(w="three"))
    assert "Git LFS" in ingot.error(*run(w="pointer"))
    assert "inside the folder" in ingot.error(*run(w="../base"))
    assert "no file name" in ingot.error(*run(w=1))
