"""`ingot verify` and `ingot reduce`."""

import os
import signal
import subprocess

import numpy as np
import pytest

MODEL = """func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %negated = arith.negf %x : tensor<?xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%negated : tensor<?xf32>)
      outs(%zero : tensor<f32>) dimensions = [0]
  %root = math.sqrt %sum : tensor<f32>
  return %root : tensor<f32>
}
"""

SMEARED = """func.func @main(%x: tensor<1x24x24x32xf32>) -> tensor<1x22x22x32xf32> {
  %w = arith.constant dense<"0xWEIGHTS"> : tensor<3x3x32x32xf32>
  %negated = arith.negf %x : tensor<1x24x24x32xf32>
  %y = stablehlo.convolution(%negated, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x24x24x32xf32>, tensor<3x3x32x32xf32>) -> tensor<1x22x22x32xf32>
  %root = math.sqrt %y : tensor<1x22x22x32xf32>
  return %root : tensor<1x22x22x32xf32>
}
"""


@pytest.fixture
def model(tmp_path):
    """The root of a sum."""
    (tmp_path / "model.mlir").write_text(MODEL)
    return "model.mlir"


@pytest.fixture
def smeared(tmp_path):
    """Arguments with which a convolution spreads an infinity over its tile, as `fast` allows."""
    filters = np.random.default_rng(0).random((3, 3, 32, 32), np.float32)
    (tmp_path / "smeared.mlir").write_text(SMEARED.replace("WEIGHTS", filters.tobytes().hex()))
    picture = np.ones((1, 24, 24, 32), np.float32)
    picture[0, 3, 3, 0] = -np.inf
    np.save(tmp_path / "picture.npy", picture)
    return ["smeared.mlir", "--input=@picture.npy", "--precision=fast"]


def test_verify_passes_on_made_up_inputs_and_names_the_first_nan(ingot, model):
    output = ingot("verify", model, "--first-nan")
    assert "the first NaN is in model.mlir:6" in output
    assert "PASS @main" in output


def test_verify_allows_what_the_order_of_a_sum_explains(ingot, model, tmp_path):
    # In f32 the ones are lost, but not in the reference.
    np.save(tmp_path / "cancelling.npy", np.repeat(np.float32([2**40, -1, -(2**40)]), 256))
    assert "=0" in ingot("run", model, "--input=@cancelling.npy").replace("-0", "0")
    assert "PASS @main" in ingot("verify", model, "--input=@cancelling.npy")


def test_verify_names_the_op_and_kernel_that_differ(ingot, smeared):
    process = ingot.run("verify", *smeared)
    assert process.returncode == 1
    assert "the fault is in smeared.mlir:4" in process.stdout
    assert "nan and not " in process.stdout
    assert "kernels: k0" in process.stdout
    assert "PASS @main" in ingot("verify", *smeared[:-1])


def test_reduce_saves_a_case_that_fails_by_itself(ingot, smeared, tmp_path):
    ingot("reduce", *smeared, "-o", "case")
    folder = tmp_path / "case"
    assert "Sqrt" not in (folder / "program.txt").read_text()
    process = ingot.run("verify", "model.json", "--flagfile=flags.txt", cwd=folder)
    assert process.returncode == 1
    assert "nan and not " in process.stdout
    again = ["reduce", "model.json", "--flagfile=flags.txt", "-o", "."]
    assert "which this command reads" in ingot.error(*again, cwd=folder)
    assert "is a reproducer" in ingot.error("run", folder / "model.json")


def test_what_is_no_fault_of_a_kernel_is_a_plain_error(ingot, model, tmp_path):
    assert "nothing to reduce" in ingot.error("reduce", model)
    assert "'nonsense' is unknown" in ingot.error("reduce", model, "--cpu=nonsense")
    assert "wrong rank" in ingot.error("verify", model, "--input=2x2xf32=1")
    assert not (tmp_path / "reduced").exists()


def test_a_crash_of_the_compiler_leaves_a_reproducer(ingot, model, tmp_path):
    # The compiler waits at the first of these until it is read, and then at the second.
    (tmp_path / "dump").mkdir()
    for stage in ("1-imported", "2-raised"):
        os.mkfifo(tmp_path / f"dump/{stage}.ir")
    command = [ingot.program, "compile", model, "-o", "out", "--dump-to=dump"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    process = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE)
    (tmp_path / "dump/1-imported.ir").read_text()
    process.send_signal(signal.SIGSEGV)
    message = process.communicate()[1].decode()
    assert process.returncode == 1
    (folder,) = tmp_path.glob("ingot-fault-*")
    assert message.startswith("error: internal fault")
    assert f"a reproducer is in {folder}" in message
    assert "PASS @main" in ingot("verify", "model.json", "--flagfile=flags.txt", cwd=folder)
