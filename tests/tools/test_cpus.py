"""Compiling for other CPUs than this one, and for several."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

DIGITS = Path(__file__).resolve().parents[2] / "examples/digits.onnx"


def test_the_best_variant_that_fits_is_run(ingot):
    ingot("compile", DIGITS, "-o", "m", "--cpu=generic,x86-64-v4,x86-64-v3")

    def lanes(without):
        flags = ["--runs=1", "--warmup=0", "--profile", "--json"]
        report = ingot("bench", "m", *flags, env=os.environ | {"INGOT_CPU_FEATURES": without})
        return max(map(int, re.findall(r"tile=\d+,\d+,(\d+)", report)))

    assert lanes("-avx512f") == 8
    assert lanes("-avx512f,-avx2") == 4
    assert len(json.loads(ingot("inspect", "m", "--json"))["targets"]) == 3


@pytest.mark.parametrize("triple", ["arm64-apple-darwin", "riscv64-linux-gnu", "wasm32"])
def test_a_module_for_another_architecture_is_refused_here(ingot, triple):
    ingot("compile", DIGITS, "-o", "m", f"--triple={triple}")
    assert "this machine is x86_64" in ingot.error("bench", "m")


def test_unknown_targets_are_named(ingot):
    def error(*flags):
        return ingot.error("compile", DIGITS, "-o", "m", *flags)

    assert "use x86_64, x86_64-windows, aarch64," in error("--triple=mips")
    assert "no code generator" in error("--triple=aarch64-pc-windows-msvc")
    assert "'znver4' is unknown for aarch64" in error("--triple=aarch64", "--cpu=znver4")
    assert "'+avx2' is unknown for riscv64" in error("--triple=riscv64", "--cpu-features=+avx2")


@pytest.mark.parametrize(
    ("op", "types", "product"),
    [
        ("MatMul", (np.float32, np.float32, np.float32), "fmla"),
        ("MatMulInteger", (np.uint8, np.int8, np.int32), "sudot"),
    ],
)
def test_arm_matmuls_have_no_spills_and_near_the_peak_by_llvm_mca(ingot, op, types, product):
    def port(name, kind, shape):
        number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        return [onnx.helper.make_tensor_value_info(name, number, shape)]

    weights = np.random.default_rng(0).integers(-128, 128, (768, 768)).astype(types[1])
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, ["x", "w"], ["y"])],
        "matmul",
        port("x", types[0], [126, 768]),
        port("y", types[2], [126, 768]),
        [onnx.numpy_helper.from_array(weights, "w")],
    )
    onnx.save(onnx.helper.make_model(graph), ingot.folder / "m.onnx")
    ingot("compile", "m.onnx", "-o", "m", "--triple=aarch64", "--cpu=neoverse-v1", "--dump-to=d")
    assembly = next(ingot.folder.glob("d/*contract*.s")).read_text()
    loops = re.finditer(r"^(\.LBB\w+):.*\n(?:(?!\.LBB).*\n)*?\tb\.\w+\t\1\n", assembly, re.M)
    loop = max((found[0] for found in loops), key=lambda text: text.count(product))
    assert "[sp" not in loop

    command = ["llvm-mca-22", "-mtriple=aarch64", "-mcpu=neoverse-v1", "-iterations=100"]
    report = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1]) / 100
    # It has four vector pipes.
    assert loop.count(product) / 4 / cycles >= 0.85
