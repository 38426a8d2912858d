"""`--emit=object`: linked into plain C, it gives the bits that the module gives."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(0)
# Fills the arena with rubbish, runs the workers backwards, and checks that nothing else is written.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

static _Alignas(64) unsigned char arena[MODEL_ARENA_BYTES(3) + 64];

static void backwards(void* context, void (*work)(void*, int32_t), void* job, int32_t count) {
  ++*(int*)context;
  while (count-- > 0) work(job, count);
}

static void* load(const char* name) {
  FILE* file = fopen(name, "rb");
  void* data = malloc(1 << 22);
  fread(data, 1, 1 << 22, file);
  fclose(file);
  return data;
}

int main(void) {
  static float y[MODEL_MAIN_RESULT0_LENGTH];
  int shared = 0;
  int64_t shape[8] = {0};
  const ingot_workers workers = {backwards, &shared, 3};
  memset(arena, 0xA5, sizeof arena);
  if (model_init(arena + 8, NULL) == 0 || model_init(arena, NULL) != 0) return 1;
  %s
  fprintf(stderr, "%%d", shared);
  return arena[sizeof arena - 64] != 0xA5 || shape[7];
}
"""
CALL = r"""{
    const int32_t status = model_main(arena, &workers, %s);
    FILE* file = fopen("%s", "wb");
    status ? fputs(model_message(status), file) : fwrite(y, 1, sizeof y, file);
    fclose(file);
    printf("%%d %%d %%d\n", status, (int)shape[0], (int)shape[1]);
  }"""


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def save(ingot, text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "own": 1]>{text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name) for name, x in weights.items()
    )
    onnx.save(model, ingot.folder / "model.onnx")
    return "model.onnx"


def run_object(ingot, source, calls, *flags):
    """A call is its sizes and arrays. Gives the results or messages, and the shared dispatches."""
    ingot("compile", source, "--emit=object", "-o", "model.o", *flags)
    is_dynamic = "shape0" in (ingot.folder / "model.h").read_text()
    lines = []
    for number, call in enumerate(calls):
        arguments = []
        for index, value in enumerate(call):
            if isinstance(value, np.ndarray):
                value.tofile(ingot.folder / f"{number}.{index}")
            arguments.append(
                f'load("{number}.{index}")' if isinstance(value, np.ndarray) else str(value)
            )
        lines.append(CALL % (", ".join([*arguments, "y", *["shape"] * is_dynamic]), number))
    (ingot.folder / "main.c").write_text(PROGRAM % "\n".join(lines))
    build = ["clang-22", "-std=c11", "-Wall", "-Werror", "main.c", "model.o", "-lm", "-o", "main"]
    subprocess.run(build, cwd=ingot.folder, check=True)
    process = subprocess.run(
        ["./main"], cwd=ingot.folder, check=True, capture_output=True, text=True
    )
    results = []
    for number, line in enumerate(process.stdout.splitlines()):
        status, *shape = map(int, line.split())
        data = (ingot.folder / str(number)).read_bytes()
        flat = np.frombuffer(data, np.float32) if status == 0 else data.decode()
        results.append(
            flat[: np.prod(shape)].reshape(shape) if is_dynamic and status == 0 else flat
        )
    return results, int(process.stderr)


def run_module(ingot, source, call):
    arrays = [value for value in call if isinstance(value, np.ndarray)]
    for index, array in enumerate(arrays):
        np.save(ingot.folder / f"{index}.npy", array)
    ingot(
        "run", source, *(f"--input=@{index}.npy" for index in range(len(arrays))), "--output=@y.npy"
    )
    return np.load(ingot.folder / "y.npy")


def assert_as_module(ingot, source, calls, *flags):
    results, shared = run_object(ingot, source, calls, *flags)
    for call, result in zip(calls, results, strict=True):
        assert result.tobytes() == run_module(ingot, source, call).tobytes()
    return shared


def test_a_network_with_a_bounded_batch_uses_the_workers(ingot):
    source = save(
        ingot,
        """g (float[n, 32, 12, 12] x) => (float[] y) <int64 k = {5}, int64[1] axis = {1}> {
          a = Conv<pads = [1, 1, 1, 1]>(x, filter)
          b = Gelu(a)
          c = Flatten(b)
          d = MatMul(c, dense)
          count = Unsqueeze(k, axis_zero)
          top, places = TopK(d, count)
          y = Softmax(top)
        }""",
        filter=floats(32, 32, 3, 3) / 20,
        dense=floats(4608, 40) / 60,
        axis_zero=np.int64([0]),
    )
    calls = [(n, floats(n, 32, 12, 12)) for n in (9, 1, 0, 4)]
    assert assert_as_module(ingot, source, calls, "--bound=n=9") > 0
    assert "beyond its limit" in run_object(ingot, source, calls[:1], "--bound=n=8")[0][0]


def test_loops_and_branches_keep_their_buffers_apart(ingot):
    source = save(
        ingot,
        """g (float[6, 6] x, int64 trips) => (float[] y) {
          a, b = Loop(trips, , x, x) <body = body
              (int64 i, bool go, float[6, 6] p, float[6, 6] q) =>
              (bool on, float[6, 6] r, float[6, 6] s) {
            on = Identity(go)
            total = ReduceSum<keepdims = 0>(p)
            positive = Cast<to = 9>(i)
            m = MatMul(p, q)
            r = If(positive) <then_branch = t () => (float[] u) { u = Sin(m) },
                              else_branch = e () => (float[] v) { v = Identity(q) }>
            s = Transpose(p)
          }>
          y = Sub(a, b)
        }""",
    )
    assert_as_module(ingot, source, [(floats(6, 6), np.array(trips)) for trips in (0, 1, 2, 7)])


def test_state_lasts_and_a_failed_call_leaves_it_alone(ingot):
    (ingot.folder / "model.mlir").write_text("""
    util.global private mutable @old = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
    util.global private mutable @older = dense<0.0> : tensor<3xf32>
    func.func @main(%x: tensor<3xf32>, %i: tensor<i32>) -> tensor<3xf32> {
      %old = util.global.load @old : tensor<3xf32>
      %older = util.global.load @older : tensor<3xf32>
      util.global.store %x, @old : tensor<3xf32>
      util.global.store %old, @older : tensor<3xf32>
      %n = tensor.extract %i[] : tensor<i32>
      %place = arith.index_cast %n : i32 to index
      %one = tensor.extract %x[%place] : tensor<3xf32>
      %all = tensor.splat %one : tensor<3xf32>
      %y = arith.addf %all, %older : tensor<3xf32>
      return %y : tensor<3xf32>
    }""")
    calls = [
        (np.float32([0, 0, 0]) + 10 * n, np.array(i, np.int32))
        for n, i in enumerate([0, 3, 1, 2], 1)
    ]
    (first, failure, third, fourth), _ = run_object(ingot, "model.mlir", calls)
    assert "outside an axis" in failure
    assert [first.tolist(), third.tolist(), fourth.tolist()] == [[10] * 3, [31, 32, 33], [50] * 3]


def test_two_models_link_into_one_program_whatever_their_names_hold(ingot):
    source = save(ingot, "g (float[2] x) => (float[2] y) { y = Gather(x, i) }", i=np.int64([1, 0]))
    model = onnx.load(ingot.folder / source)
    model.graph.input[0].name = model.graph.node[0].input[0] = '*/ "\\\n#error ??/ é'
    onnx.save(model, ingot.folder / source)
    ingot("compile", source, "--emit=object", "-o", "swap it.o")
    ingot(
        "compile", ROOT / "examples/digits.onnx", "--emit=object", "-o", "digits.o", "--dim=batch=1"
    )
    (ingot.folder / "main.cpp").write_text("""#include "swap it.h"
    #include "digits.h"
    alignas(64) char arena[SWAP_IT_ARENA_BYTES(1) + DIGITS_ARENA_BYTES(1)];
    int main() {
      float x[] = {1, 2}, y[2];
      return digits_init(arena, 0) || swap_it_init(arena, 0) ||
             swap_it_main(arena, 0, x, y) || y[0] != 2;
    }""")
    subprocess.run(
        ["clang-22", "main.cpp", "swap it.o", "digits.o", "-lm"], cwd=ingot.folder, check=True
    )
    subprocess.run(["./a.out"], cwd=ingot.folder, check=True)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("g (float[n] x) => (float[] y) { y = Relu(x) }", [], "give --bound='n=SIZE'"),
        ("g (float[2] x) => (float[] y) { y = Relu(x) }", ["--bound=n=2"], "no dynamic size"),
        ("g (float[2] x) => (float[] y) { y = Relu(x) }", ["--target=vulkan"], "for one CPU"),
        ("g (int64[1] n) => (float[] y) { y = ConstantOfShape(n) }", [], "depends on data"),
        ("g (float[2] x) => (float[2] y) { y = own.Op(x) }", [], "custom op own.Op"),
    ],
)
def test_what_an_object_cannot_hold_is_refused(ingot, text, flags, message):
    assert message in ingot.error(
        "compile", save(ingot, text), "--emit=object", "-o", "model.o", *flags
    )
    assert not list(ingot.folder.glob("model.[oh]"))


@pytest.mark.parametrize(
    ("core", "instruction"), [("cortex-m55", "vmla"), ("cortex-m4", "smlad"), ("riscv32", "mul")]
)
def test_keywords_are_spotted_on_bare_metal(ingot, monkeypatch, core, instruction):
    folder = ROOT / "examples/bare_metal"
    monkeypatch.setenv("INGOT", str(ingot.program))
    process = subprocess.run(
        [folder / "run", core], cwd=ingot.folder, capture_output=True, text=True, timeout=100
    )
    assert process.returncode == 0, process.stderr
    np.save(
        ingot.folder / "x.npy",
        (np.arange(490) ** 2 % 251 - 125).astype(np.int8).reshape(1, 49, 10, 1),
    )
    ingot(
        "run", folder / "keywords.tflite", "--device=reference", "--input=@x.npy", "--output=@y.npy"
    )
    assert (
        list(map(int, process.stderr.splitlines()[-1].split()))
        == np.load(ingot.folder / "y.npy")[0].tolist()
    )
    assert int(re.search(r"(\d+) bytes of code", process.stderr)[1]) < 64 << 10
    assert instruction in subprocess.check_output(
        ["llvm-objdump-22", "-d", ingot.folder / "keywords.o"], text=True
    )
    assert "add --emit=object" in ingot.error(
        "compile", folder / "keywords.tflite", "--triple=riscv32", "-o", "m"
    )
