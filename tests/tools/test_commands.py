"""What each of `ingot`'s commands does when all goes well."""

import json
import os
import stat
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).parents[2]
ADD = Path(__file__).with_name("add.mlir")
DIGITS = ROOT / "examples/digits.onnx"


def test_a_compiled_module_matches_onnx_runtime_the_same_way_every_time(ingot, tmp_path):
    pixels = np.random.default_rng(0).random((301, 7, 5), np.float32)
    np.save(tmp_path / "x.npy", pixels)
    ingot("compile", DIGITS, "-o", "chiffres à lire.ingot")
    runs = set()
    for threads in [1, 2, 2, 5]:
        flags = ["--input", "pixels=@x.npy", "--output=@digit.npy", "--output=@confidence.npy"]
        ingot("run", "chiffres à lire.ingot", f"--threads={threads}", *flags)
        runs.add((tmp_path / "confidence.npy").read_bytes())
    assert len(runs) == 1
    digit, confidence = onnxruntime.InferenceSession(DIGITS).run(None, {"pixels": pixels})
    np.testing.assert_array_equal(np.load(tmp_path / "digit.npy"), digit)
    np.testing.assert_allclose(np.load(tmp_path / "confidence.npy"), confidence, rtol=1e-4)


def test_compiling_is_repeatable_and_works_in_a_pipe(ingot, tmp_path):
    module = ingot("compile", "-", "-o", "-", input=ADD.read_bytes(), encoding=None)
    assert module == ingot("compile", "-", "-o", "-", input=ADD.read_bytes(), encoding=None)
    inputs = ["--input=2x3xf32=1", "--input=2x3xf32=2"]
    assert b"[3 3 3][3 3 3]" in ingot("run", "-", *inputs, input=module, encoding=None)


def test_an_output_keeps_its_link_and_its_permissions(ingot, tmp_path):
    (tmp_path / "real").touch(0o600)
    os.symlink("real", tmp_path / "link")
    ingot("compile", ADD, "-o", "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes().startswith(b"\x89INGOT")
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600


def test_inspect_describes_a_module(ingot):
    ingot("compile", DIGITS, "-o", "m", "--cpu=generic")
    assert "(pixels: [batch]x7x5xf32) -> (digit: [batch]xi64" in ingot("inspect", "m")
    report = json.loads(ingot("inspect", "m", "--json"))
    pixels = {"name": "pixels", "type": "f32", "shape": ["batch", 7, 5]}
    assert report["functions"][0]["inputs"] == [pixels]
    assert report["weights"]["bytes"] >= 4 * (35 * 64 + 64 * 10)
    assert report["targets"][0]["cpu"]["features"] == []
    assert report["targets"][0]["kernels"]


def test_a_dimension_can_be_fixed(ingot):
    assert "pixels: 4x7x5xf32" in ingot("inspect", DIGITS, "--dim", "batch=4")
    assert "size" in ingot.error("inspect", DIGITS, "--dim", "size=4")


def test_bench_makes_up_inputs_and_profiles(ingot):
    ingot("compile", DIGITS, "-o", "m")
    bench = ["bench", "m", "--runs=7", "--warmup=0", "--profile"]
    report = json.loads(ingot(*bench, "--dim=batch=3", "--json"))
    assert report["inputs"] == ["3x7x5xf32"]
    assert report["runs"] == 7
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert sum(row["share"] for row in report["profile"]) == pytest.approx(1)
    assert any(row["gflops"] > 0 and row["sources"] for row in report["profile"])
    assert 0 < report["limits"]["sustained_gbps"] <= report["limits"]["gbps"]
    for row in report["profile"]:
        assert row["share_of_peak"] == pytest.approx(row["gflops"] / report["limits"]["gflops"])
        assert row["share_of_bandwidth"] == pytest.approx(row["gbps"] / report["limits"]["gbps"])
    assert "GB/s from memory" in ingot(*bench)
    assert "no input of 'm' has a dynamic dimension 'size'" in ingot.error(*bench, "--dim=size=3")


def test_bench_traces_a_call_with_a_growing_dimension(ingot, tmp_path):
    ingot("compile", DIGITS, "-o", "m")
    report = json.loads(ingot("bench", "m", "--grow=batch", "--runs=4", "--trace=t.json", "--json"))
    assert report["inputs"] == ["5x7x5xf32"]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    spans = [event for event in events if event["ph"] == "X"]
    dispatches = {span["name"]: span for span in spans if tracks[span["tid"]] == "dispatches"}
    tasks = [span for span in spans if tracks[span["tid"]].startswith("thread")]
    assert {task["name"] for task in tasks} == set(dispatches) != set()
    for task in tasks:
        whole = dispatches[task["name"]]
        assert whole["args"]["sources"]
        assert whole["ts"] <= task["ts"] <= task["ts"] + task["dur"] <= whole["ts"] + whole["dur"]
    assert "no input has a dynamic dimension 'size'" in ingot.error("bench", "m", "--grow=size")


def test_devices_says_what_can_run(ingot):
    states = dict(line.split()[:2] for line in ingot("devices").splitlines())
    assert states["cpu"] == states["reference"] == "available"
    assert "vulkan" in states


def check_file(expected):
    return f"""func.func @doubles() {{
      %x = util.unfoldable_constant dense<[1, 2]> : tensor<2xi32>
      %y = arith.addi %x, %x : tensor<2xi32>
      check.expect_eq_const(%y, dense<{expected}> : tensor<2xi32>) : tensor<2xi32>
      return
    }}"""


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_check_gives_a_verdict_on_each_file(ingot, tmp_path, device):
    (tmp_path / "right.mlir").write_text(check_file([2, 4]))
    (tmp_path / "wrong.mlir").write_text(check_file([2, 5]))
    assert "1 passed, 0 failed" in ingot("check", "right.mlir", f"--device={device}")
    process = ingot.run("check", "wrong.mlir", ADD, "right.mlir", f"--device={device}")
    wrong, empty, right, total = process.stdout.splitlines()
    assert process.returncode == 1
    assert wrong.startswith("FAIL wrong.mlir: @doubles: wrong.mlir:4")
    assert "index 1 (4) does not match the expected (5)" in wrong
    assert "no assertion" in empty
    assert right == "PASS right.mlir (1 assertion)"
    assert total == "1 passed, 2 failed"


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_parameters_come_from_files(ingot, device):
    model = """
      util.global private @w = #flow.parameter.named<"model"::"matrix"> : tensor<2x3xf32>
      func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
        %w = util.global.load @w : tensor<2x3xf32>
        %y = arith.mulf %x, %w : tensor<2x3xf32>
        return %y : tensor<2x3xf32>
      }"""
    run = ["run", "-", "--input=2x3xf32=2", f"--device={device}"]
    for kind in ["safetensors", "gguf", "irpa"]:
        weights = f"--parameters=model={ROOT}/tests/runtime/data/weights.{kind}"
        assert "[2 4 6][8 10 12]" in ingot(*run, weights, input=model)
    assert "--parameters=model=FILE" in ingot.error(*run, input=model)


def test_the_version_is_the_changelogs_first(ingot):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert ingot("--version") == f"ingot {changelog.split('## ')[1].splitlines()[0]}\n"
