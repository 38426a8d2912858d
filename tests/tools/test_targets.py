"""The commands, with targets and devices other than the CPU."""

import json
from pathlib import Path

import pytest

ADD = Path(__file__).with_name("add.mlir")
CHECKS = Path(__file__).parents[1] / "import/mlir/checked/flow.mlir"
INPUTS = ["--input=2x3xf32=1", "--input=2x3xf32=2"]
GPUS = ["vulkan", "webgpu", "metal", "cuda", "hip"]


def test_one_module_holds_several_targets_and_their_weights_once(ingot, tmp_path):
    model = Path(__file__).parents[2] / "examples/digits.onnx"
    reports = []
    for targets in (["vulkan"], GPUS):
        ingot("compile", model, f"--target={','.join(targets)}", "-o", "m.ingot", "--dump-to=dump")
        reports.append(json.loads(ingot("inspect", "m.ingot", "--json")))
    assert list(dict.fromkeys(each["target"] for each in reports[1]["targets"])) == GPUS
    assert reports[0]["weights"] == reports[1]["weights"]
    for pattern in (
        "*.spv",
        "vulkan/*.spv",
        "webgpu/*.wgsl",
        "metal/*.metal",
        "cuda/*.cu",
        "hip/*.hip",
    ):
        assert list((tmp_path / "dump").glob(pattern))
    assert "--target=cpu" in ingot.error("run", "m.ingot", "--device=cpu")


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_every_command_takes_a_device(ingot, device):
    assert "PASS" in ingot("check", CHECKS, f"--device={device}")
    assert f"{device} agrees" in ingot("verify", ADD, f"--device={device}")
    assert "k0_map_6" in ingot("bench", ADD, f"--device={device}", "--runs=2", "--profile")


@pytest.mark.parametrize("device", ["webgpu", "metal"])
def test_f64_is_narrowed_only_when_asked_where_the_target_has_none(ingot, tmp_path, device):
    (tmp_path / "m.mlir").write_text(ADD.read_text().replace("f32", "f64"))
    run = ["run", "m.mlir", f"--device={device}"]
    assert "--demote-f64" in ingot.error(*run)
    assert "2x3xf32=[3 3 3]" in ingot(*run, "--demote-f64", *INPUTS)


def test_a_tensor_beyond_a_gpus_limit_is_refused(ingot, tmp_path):
    (tmp_path / "m.mlir").write_text(ADD.read_text().replace("2x3", "65536x65536"))
    message = ingot.error("compile", "m.mlir", "--target=cuda", "-o", "m.ingot")
    assert "m.mlir:2" in message
    assert "beyond a GPU's limit" in message
