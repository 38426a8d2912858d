"""Real models give the CPU's results on each GPU. Run with `-s` to see the errors."""

import catalog
import numpy as np
import pytest


def questions():
    positions = np.arange(384)[None]
    arrays = np.random.default_rng(1).integers(0, 30522, (1, 384)), positions < 300, positions > 40
    return {f"input_{i}": array.astype(np.int32) for i, array in enumerate(arrays)}


INPUTS = {
    "resnet18.onnx": [catalog.picture()],
    "minilm.onnx": [catalog.sentences(*sizes) for sizes in [(1, 7), (1, 128), (3, 33)]],
    "mobilebert.tosa.mlirbc": [questions()],
}


@pytest.mark.parametrize("device", ["vulkan", "webgpu", "metal", "cuda", "hip"])
@pytest.mark.parametrize("file", INPUTS)
def test_matches_the_cpu(ingot, file, device):
    ingot("compile", catalog.FOLDER / file, f"--target=cpu,{device}", "-o", "m.ingot")
    outputs = ["start.npy", "end.npy"] if "mobilebert" in file else ["y.npy"]
    for inputs in INPUTS[file]:
        for name, array in inputs.items():
            np.save(ingot.folder / f"{name}.npy", array)
        flags = [f"--input={name}=@{name}.npy" for name in inputs]
        flags += [f"--output=@{name}" for name in outputs]
        results = []
        for each in (device, "cpu"):
            ingot("run", "m.ingot", f"--device={each}", *flags)
            results.append(np.concatenate([np.load(ingot.folder / name) for name in outputs]))
        error = catalog.relative_error(*results)
        print(f"\n{file} on {device}, {results[0].shape}: {error:.1e}")
        assert error <= catalog.TOLERANCE
    (ingot.folder / "m.ingot").unlink()
