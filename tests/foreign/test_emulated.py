"""Modules for other systems, run under QEMU and Wine. The models come from `make bench-models`."""

import subprocess
from pathlib import Path

import catalog
import numpy as np
import pytest

EMULATE = Path(__file__).resolve().parent / "emulate"
TARGETS = {
    "aarch64": ["--triple=aarch64", "--cpu=neoverse-v1"],
    "riscv64": ["--triple=riscv64"],
    "x86_64-windows": ["--triple=x86_64-windows"],
}


def emulate(architecture, *arguments, **options):
    process = subprocess.run([EMULATE, architecture, *arguments], capture_output=True, **options)
    assert process.returncode == 0, (process.stdout[-2000:], process.stderr)
    return process.stdout


@pytest.mark.parametrize("architecture", TARGETS)
def test_every_public_case_passes(ingot, shared, architecture):
    models = sorted(shared.glob("cases/*/*/model.*"))
    assert models
    module = ingot.folder / "module"
    for model in models:
        ingot("compile", model, "-o", module, *TARGETS[architecture])
        flags = ["run", module, "--flagfile=run_module_io_flags.txt"]
        assert b"[SUCCESS]" in emulate(architecture, "ingot", *flags, cwd=model.parent), model


@pytest.mark.parametrize("name", ["resnet18", "minilm"])
@pytest.mark.parametrize("architecture", TARGETS)
def test_a_model_matches_this_machine(ingot, architecture, name):
    model, folder = catalog.FOLDER / f"{name}.onnx", ingot.folder
    inputs = catalog.MODELS[name].inputs(*([2, 9] if name == "minilm" else []))
    for key, array in inputs.items():
        np.save(folder / f"{key}.npy", array)
    flags = [f"--input={key}=@{key}.npy" for key in inputs]
    ingot("run", model, *flags, "--output=@here.npy")
    ingot("compile", model, "-o", "module", *TARGETS[architecture])
    emulate(architecture, "ingot", "run", "module", *flags, "--output=@there.npy", cwd=folder)
    error = catalog.relative_error(np.load(folder / "there.npy"), np.load(folder / "here.npy"))
    assert error < 1e-4


def test_the_small_ingot_refuses_to_compile(ingot):
    model = Path(__file__).resolve().parents[2] / "examples/digits.onnx"
    process = subprocess.run([EMULATE, "aarch64", "ingot", "run", model], capture_output=True)
    assert process.returncode == 1
    assert b"has no compiler; make a module with `ingot compile --triple=aarch64`" in process.stderr
