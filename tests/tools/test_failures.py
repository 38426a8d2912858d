"""Each failure gets a short message and exit status 1, and leaves earlier output as it was."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import onnx
import pytest

ADD = Path(__file__).with_name("add.mlir")
DIGITS = Path(__file__).parents[2] / "examples/digits.onnx"
ONES = "--input=2x3xf32=1"


@pytest.fixture
def failure(ingot, tmp_path):
    """Runs a command that would write the file `out`, with and without an earlier one."""

    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def run(*arguments, **options):
        output = "--output=out" if arguments[0] == "compile" else "--output=@out"
        for _ in range(2):
            before = contents()
            message = ingot.error(*arguments, output, **options)
            assert contents() == before
            (tmp_path / "out").write_text("earlier")
        assert len(message) < 600
        return message

    return run


@pytest.mark.parametrize("command", ["compile", "run"])
def test_a_missing_or_empty_file(failure, tmp_path, command):
    (tmp_path / "empty").touch()
    assert "cannot open 'absent': No such file" in failure(command, "absent")
    assert "'empty' is empty" in failure(command, "empty")
    assert "is a folder" in failure(command, ".")


@pytest.mark.parametrize("model", [ADD, DIGITS], ids=lambda path: path.name)
def test_a_model_that_is_cut_short(failure, tmp_path, model):
    (tmp_path / model.name).write_bytes(model.read_bytes()[:-60])
    assert model.name in failure("compile", model.name)


def test_a_module_that_is_cut_short_or_damaged(ingot, failure, tmp_path):
    ingot("compile", ADD, "-o", "add.ingot")
    whole = (tmp_path / "add.ingot").read_bytes()
    (tmp_path / "short").write_bytes(whole[:-1])
    (tmp_path / "damaged").write_bytes(whole[:200] + bytes([whole[200] ^ 1]) + whole[201:])
    assert "'short' is cut short" in failure("run", "short", ONES, ONES)
    assert "'damaged' is damaged" in failure("run", "damaged", ONES, ONES)
    assert "already compiled" in failure("compile", "add.ingot")


def test_an_unknown_mlir_op(failure, tmp_path):
    (tmp_path / "m.mlir").write_text(ADD.read_text().replace("addf", "frobnicate"))
    message = failure("compile", "m.mlir")
    assert "m.mlir:2" in message
    assert "arith.frobnicate" in message


def test_unknown_onnx_ops(failure, tmp_path):
    model = onnx.load(DIGITS)
    model.graph.node[2].op_type = "Frobnicate"
    model.graph.node[4].op_type = "Twiddle"
    onnx.save(model, tmp_path / "m.onnx")
    message = failure("compile", "m.onnx")
    assert "Frobnicate" in message
    assert "Twiddle" in message


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "takes 2 inputs but was given 1"),
        ([ONES, ONES], "takes 2 inputs but was given 3"),
        (["--input=3x2xf32"], "wrong shape: expected 2x3xf32 but got 3x2xf32"),
        (["--input=6xf32"], "wrong rank: expected 2x3xf32 but got 6xf32"),
        (["--input=2x3xf64"], "wrong element type: expected 2x3xf32 but got 2x3xf64"),
        ([ONES, "--function=other"], "no function 'other'; it has: main"),
    ],
)
def test_inputs_that_do_not_fit(failure, device, inputs, message):
    assert message in failure("run", ADD, f"--device={device}", ONES, *inputs)


def test_an_index_out_of_range(failure):
    model = Path(__file__).parents[1] / "runtime/data/version1.mlir"
    assert "index 3 is outside" in failure("run", model, "--function=accumulate", "--input=i64=3")


def test_a_result_too_large_for_memory(failure):
    model = """
      func.func @main(%n: index, %x: f32) -> tensor<?xf32> {
        %y = tensor.splat %x[%n] : tensor<?xf32>
        return %y : tensor<?xf32>
      }"""
    assert "out of memory" in failure("run", "-", f"--input={2**50}", "--input=1", input=model)


def test_a_disk_that_fills_up(ingot, failure):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))

    assert "cannot write 'out'" in failure("run", ADD, ONES, ONES, preexec_fn=limit_file_size)
    assert "No space left" in ingot.error("compile", ADD, "-o", "/dev/full")
    with open("/dev/full", "w") as full:
        assert "No space left" in ingot.error("run", ADD, ONES, ONES, stdout=full)


def test_no_output_is_written_unless_all_can_be(ingot, tmp_path):
    outputs = ["--output=@first.npy", "--output=@absent/second.npy"]
    assert "absent/second.npy" in ingot.error("run", DIGITS, "--input=1x7x5xf32", *outputs)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt(ingot, tmp_path, number):
    os.mkfifo(tmp_path / "model")
    (tmp_path / "out").write_text("earlier")
    process = subprocess.Popen(
        [ingot.program, "compile", "model", "-o", "out"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    # This returns once the program has opened the other end, and so is under way.
    with open(tmp_path / "model", "w"):
        process.send_signal(number)
        assert process.communicate()[1] == b"error: interrupted\n"
    assert process.returncode == 1
    assert (tmp_path / "out").read_text() == "earlier"


def test_a_module_for_a_newer_cpu(ingot, tmp_path):
    ingot("compile", ADD, "-o", "new", "--cpu=x86-64-v3")
    ingot("compile", ADD, "-o", "old", "--cpu=generic")
    emulator = type(ingot)("qemu-x86_64", tmp_path)
    run = ["-cpu", "Nehalem", ingot.program, "run", ONES, ONES]
    message = emulator.error(*run, "new")
    assert "needs features that this one lacks" in message
    assert "avx2" in message
    assert "[2 2 2][2 2 2]" in emulator(*run, "old")


@pytest.mark.parametrize(
    "arguments",
    [
        ["frobnicate"],
        ["run"],
        ["compile", ADD],
        ["run", ADD, "--frobnicate"],
        ["run", ADD, "--threads=many"],
        ["run", ADD, "--dim", "batch"],
        ["bench", ADD, "--seconds=nan"],
    ],
)
def test_wrong_usage_has_status_2(ingot, arguments):
    assert "--help" in ingot.error(*arguments, status=2)


def test_an_unknown_device_target_or_cpu(failure):
    assert "'abacus' is not available" in failure("run", ADD, "--device=abacus")
    assert "'abacus' is not available" in failure("compile", ADD, "--target=abacus")
    assert "abacus" in failure("compile", ADD, "--cpu=abacus")
