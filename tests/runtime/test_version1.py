"""A module of format version 1 keeps running on each GPU. version1_test.cpp has the CPU's."""

import math
from pathlib import Path

import pytest

MODULE = Path(__file__).parent / "data/version1-gpu.ingot"


@pytest.mark.parametrize("device", ["vulkan", "webgpu", "metal", "cuda"])
def test_every_function_runs(ingot, device):
    def flags(function, *inputs):
        chosen = [f"--device={device}", f"--function={function}"]
        return ["run", MODULE, *chosen, *(f"--input={each}" for each in inputs)]

    # Each row (a, 0, 1) becomes (a + 7, -a).
    ingot(*flags("affine", "2x3xf32=2,0,1,5,0,1"), "--expected_output=2x2xf32=9,-2,12,-5")
    ingot(*flags("accumulate", "i64=2"), "--expected_output=i64=50")
    assert "version1.mlir:21" in ingot.error(*flags("accumulate", "i64=3"))
    thrice = math.sin(math.sin(math.sin(1)))
    ingot(*flags("repeat_sine", "f32=1", "3"), f"--expected_output=f32={thrice}")
