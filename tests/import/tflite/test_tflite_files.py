"""Small `.tflite` files, with the results that TFLite's reference kernels gave.

tests/models/tflite/small_files.py writes them.
"""

from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize(
    ("name", "device"),
    [(path.stem, "cpu") for path in sorted(DATA.glob("*.tflite"))] + [("integer_layers", "vulkan")],
)
def test_results_are_those_of_the_interpreter(ingot, name, device):
    x, *expected = np.load(DATA / f"{name}.npz").values()
    np.save(ingot.folder / "x.npy", x)
    outputs = [f"--output=@{index}.npy" for index in range(len(expected))]
    ingot("run", DATA / f"{name}.tflite", "--input=@x.npy", f"--device={device}", *outputs)
    for index, wanted in enumerate(expected):
        tolerance = 1e-5 if wanted.dtype.kind == "f" else 0
        actual = np.load(ingot.folder / f"{index}.npy")
        np.testing.assert_allclose(
            actual, wanted, tolerance, tolerance, err_msg=str(index), strict=True
        )


def test_a_signature_names_the_ports_and_has_dynamic_sizes(ingot):
    ingot("compile", DATA / "signature.tflite", "-o", "module")
    assert "main(features: [features.0]x48xf32) -> (scores: [features.0]x5xf32)" in ingot(
        "inspect", "module"
    )
    ingot("compile", DATA / "signature.tflite", "-o", "module", "--dim=features.0=3")
    assert "(scores: 3x5xf32)" in ingot("inspect", "module")
    assert "the model has features.0" in ingot.error(
        "compile", DATA / "signature.tflite", "-o", "module", "--dim=n=3"
    )


def test_a_damaged_file_gets_a_message_or_still_compiles(ingot):
    whole, random = (DATA / "signature.tflite").read_bytes(), np.random.default_rng(0)
    (ingot.folder / "model").write_bytes(whole[:-40])
    assert "damaged or cut short" in ingot.error("compile", "model", "-o", "module")
    for place in random.choice(len(whole) // 4, 40):
        damaged = np.frombuffer(whole, np.int32, len(whole) // 4).copy()
        damaged[place] = random.choice([-1, 0, 7, 1 << 30])
        (ingot.folder / "model").write_bytes(damaged.tobytes())
        process = ingot.run("compile", "model", "-o", "module")
        assert process.returncode in (0, 1) and "internal" not in process.stderr
