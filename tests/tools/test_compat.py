"""IREE's command lines, through the names in build/bin/compat."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ADD = Path(__file__).with_name("add.mlir")
INPUTS = ["--input=2x3xf32=1", "--input=2x3xf32=2"]

BEHIND_FENCES = """
util.func public @main(%view: !hal.buffer_view, %ready: !hal.fence, %done: !hal.fence)
    -> !hal.buffer_view attributes {iree.abi.model = "coarse-fences", iree.abi.stub} {
  %x = hal.tensor.import wait(%ready) => %view : !hal.buffer_view -> tensor<10x10xf32>
  %zeros = arith.constant dense<0.0> : tensor<10x10xf32>
  %square = linalg.matmul ins(%x, %x : tensor<10x10xf32>, tensor<10x10xf32>)
                          outs(%zeros : tensor<10x10xf32>) -> tensor<10x10xf32>
  %joined = hal.tensor.barrier join(%square : tensor<10x10xf32>) => %done : !hal.fence
  %result = hal.tensor.export %joined : tensor<10x10xf32> -> !hal.buffer_view
  util.return %result : !hal.buffer_view
}
"""

SCRIPT = """
iree-compile --iree-input-type=auto --iree-hal-target-backends={} model.mlir -o model.vmfb
iree-run-module --module=model.vmfb --input=10x10xf32=0.42 --function="main" --device={}
"""


@pytest.mark.parametrize(
    ("source", "backend", "device"),
    [
        ("bundled", "llvm-cpu", "local-sync"),
        ("reported", "llvm-cpu", "local-sync"),
        ("reported", "metal-spirv", "metal"),
        ("bundled", "vulkan-spirv", "vulkan://0"),
        ("bundled", "webgpu-spirv,llvm-cpu,cuda", "cuda"),
        ("bundled", "webgpu-spirv,llvm-cpu,cuda", "webgpu"),
    ],
)
def test_a_script_for_iree_works_with_compat_on_path(
    build, tmp_path, request, source, backend, device
):
    model = BEHIND_FENCES
    if source == "reported":
        case = request.getfixturevalue("shared") / "cases/founding/matmul-behind-fences"
        model = (case / "model.mlir").read_text()
    (tmp_path / "model.mlir").write_text(model)
    environment = os.environ | {"PATH": f"{build}/bin/compat:{os.environ['PATH']}"}
    script = SCRIPT.format(backend, device)
    output = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=environment)
    rows = f"[{' '.join(['1.764'] * 10)}]" * 10
    assert output.decode() == f"EXEC @main\nresult[0]: hal.buffer_view\n10x10xf32={rows}\n"


def test_tuning_flags_get_one_note(compat):
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-level=O2",
        "-iree-opt-data-tiling",
    ]
    process = compat("iree-compile").run(ADD, *flags, encoding=None)
    assert process.stderr.count(b"\n") == 1
    assert b"ignores --iree-opt-level --iree-opt-data-tiling" in process.stderr
    run = compat("iree-run-module")
    assert b"[3 3 3][3 3 3]" in run("--module=-", *INPUTS, input=process.stdout, encoding=None)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--iree-frobnicate", "--iree-frobnicate"),
        ("--output-format=vm-c", "vm-c"),
        ("--iree-hal-target-backends=amd-aie", "'amd-aie' is not available"),
    ],
)
def test_other_flags_are_errors(compat, flag, message):
    assert message in compat("iree-compile").error(ADD, flag, "-o", "m.vmfb")


def test_a_type_is_narrowed_only_when_asked(compat, ingot, tmp_path):
    (tmp_path / "m.mlir").write_text(ADD.read_text().replace("f32", "f64"))
    for flags, expected in [([], "f64"), (["--iree-input-demote-f64-to-f32"], "f32")]:
        compat("iree-compile")("m.mlir", *flags, "-o", "m.vmfb")
        assert f"-> (2x3x{expected})" in ingot("inspect", "m.vmfb")


def test_older_names_of_flags_work(compat):
    inputs = [text.replace("input", "function_input") for text in INPUTS]
    flags = [f"--module_file={ADD}", "--entry_function=main", "--driver=dylib", *inputs]
    assert "[3 3 3][3 3 3]" in compat("iree-run-module")(*flags)


def test_a_module_made_by_iree_must_be_recompiled(compat, tmp_path):
    (tmp_path / "m.vmfb").write_bytes(b"\x40\0\0\0\x10\0\0\0IREE" + bytes(60))
    assert "recompile" in compat("iree-run-module").error("--module=m.vmfb")


def test_benchmarks_print_as_google_benchmark_does(compat, tmp_path):
    flags = ["--benchmark_min_time=3x", "--benchmark_repetitions=2", "--benchmark_out=out.json"]
    table = compat("iree-benchmark-module")(f"--module={ADD}", *INPUTS, *flags).splitlines()
    name = "BM_main/process_time/real_time"
    names = [name, name, f"{name}_mean", f"{name}_median", f"{name}_stddev"]
    assert [row.split()[0] for row in table[3:]] == names
    rows = json.loads((tmp_path / "out.json").read_text())["benchmarks"]
    assert [row["name"] for row in rows] == names
    assert rows[0]["iterations"] == 3


def test_checks_print_as_googletest_does(compat, tmp_path):
    test = """func.func @{}() {{
      %x = util.unfoldable_constant {} : i32
      check.expect_true(%x) : i32
      return
    }}
    """
    (tmp_path / "m.mlir").write_text(test.format("holds", 1) + test.format("breaks", 0))
    compat("iree-compile")("m.mlir", "-o", "m.vmfb")
    check = compat("iree-check-module")
    process = check.run("--module=m.vmfb")
    assert process.returncode == 1
    assert "[       OK ] module.holds" in process.stdout
    assert "[  FAILED  ] module.breaks" in process.stdout
    assert "[  PASSED  ] 1 test." in check("--module=m.vmfb", "--gtest_filter=-*.breaks")
    assert "FAILED" in check("--module=m.vmfb", "--expect_failure")
