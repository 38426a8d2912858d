"""`ingot parameters`, against the formats' own libraries."""

import itertools
import json
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy

ROOT = Path(__file__).parents[2]
TENSORS = {
    "odd bytes": np.int8([1, -2, 3]),
    "é/matrix": np.arange(6, dtype=np.float32).reshape(2, 3),
    "half": np.float16([[[0.5]]]),
    "empty": np.zeros((0, 4), np.int64),
}


@pytest.mark.parametrize("way", list(itertools.permutations(["gguf", "irpa"])))
def test_tensors_and_metadata_survive_each_format(ingot, way):
    safetensors.numpy.save_file(
        TENSORS, ingot.folder / "a.safetensors", {"format": "pt", "by": "☃"}
    )
    names = ["a.safetensors", *(f"b.{kind}" for kind in way), "c.safetensors"]
    for source, target in itertools.pairwise(names):
        ingot("parameters", "convert", source, "-o", target)
    with safetensors.safe_open(ingot.folder / "c.safetensors", "np") as file:
        assert file.metadata() == {"format": "pt", "by": "☃"} and set(file.keys()) == set(TENSORS)
        for name, tensor in TENSORS.items():
            np.testing.assert_array_equal(file.get_tensor(name), tensor, strict=True)
    reader = gguf.GGUFReader(ingot.folder / "b.gguf")
    assert reader.fields["by"].contents() == "☃"
    for tensor in reader.tensors:
        np.testing.assert_array_equal(tensor.data, TENSORS[tensor.name], strict=True)
    listed = json.loads(ingot("parameters", "list", "b.irpa", "--json"))
    assert {"name": "é/matrix", "type": "f32", "shape": [2, 3], "bytes": 24} in listed["tensors"]
    assert "29  bytes in 4 tensors, with 2 entries" in ingot("parameters", "list", "b.gguf")


def write_gguf(path, kind):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_array("sizes", [1, 2])
    writer.add_tensor("w", gguf.quantize(np.ones((2, 32), np.float32), kind), raw_dtype=kind)
    for step in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
    ):
        step()
    writer.close()


def test_what_would_be_lost_is_refused(ingot):
    def refusal(source, target):
        message = ingot.error("parameters", "convert", source, "-o", target)
        assert source == target or not (ingot.folder / target).exists()
        return message

    write_gguf(ingot.folder / "blocks.gguf", gguf.GGMLQuantizationType.Q4_0)
    ingot("parameters", "convert", "blocks.gguf", "-o", "same.gguf")
    assert (ingot.folder / "same.gguf").read_bytes() == (ingot.folder / "blocks.gguf").read_bytes()
    for target in ("x.safetensors", "x.irpa"):
        assert "'w' is quantized blocks" in refusal("blocks.gguf", target)
    write_gguf(ingot.folder / "plain.gguf", gguf.GGMLQuantizationType.F32)
    assert "only GGUF can hold the metadata 'sizes'" in refusal("plain.gguf", "x.safetensors")
    ingot("parameters", "convert", "plain.gguf", "-o", "y.safetensors", "--drop-metadata")
    assert "would destroy" in refusal("y.safetensors", "y.safetensors")
    assert "must end in" in refusal("y.safetensors", "x.bin")
    safetensors.numpy.save_file({"mask": np.array([True])}, ingot.folder / "y.safetensors")
    assert "which GGUF cannot hold" in refusal("y.safetensors", "x.gguf")
    assert "is not known" in refusal(ROOT / "tests/runtime/data/weights.irpa", "x.safetensors")


@pytest.mark.parametrize("kind", ["safetensors", "gguf", "irpa"])
def test_extracted_weights_serve_their_own_module_alone(ingot, kind):
    digits, flags = ROOT / "examples/digits.onnx", f"--flagfile={ROOT}/examples/digits.flags"
    ingot("compile", digits, "-o", "whole", "--target=cpu,vulkan")
    ingot("parameters", "extract", "whole", "-o", f"weights.{kind}", "--remainder=slim")
    assert (ingot.folder / "slim").stat().st_size < (ingot.folder / "whole").stat().st_size
    for device in ("--device=cpu", "--device=vulkan"):
        assert ingot("run", "slim", flags, device, f"--parameters=weights.{kind}") == ingot(
            "run", "whole", flags, device
        )
    assert "needs the parameter" in ingot.error("run", "slim", flags)
    other = ROOT / "tests/import/tflite/data/signature.tflite"
    ingot("parameters", "extract", other, "-o", f"other.{kind}", "--remainder=unused")
    assert "holds none of" in ingot.error("run", "slim", flags, f"--parameters=other.{kind}")
