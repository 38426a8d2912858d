"""How MLIR files are read: IREE's ops, entry points, locations, limits and errors."""

import json
import struct
from pathlib import Path

import llvm_oracle
import pytest

CHECKED = sorted(Path(__file__).parent.glob("checked/*.mlir"))
DEVICES = ["reference", "cpu"]
DOUBLE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %r = arith.addf %x, %x : tensor<?xf32>
  return %r : tensor<?xf32>
}
"""
FENCED = """
util.func public @main$async(%view: !hal.buffer_view, %bytes: !hal.buffer_view, %wait: !hal.fence,
                             %signal: !hal.fence) -> (!hal.buffer_view, !hal.buffer_view) {
  %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %x = hal.tensor.import wait(%wait) => %view "x" : !hal.buffer_view -> tensor<?xf32>{%n}
  %b = hal.tensor.import %bytes : !hal.buffer_view -> tensor<1xui8> as tensor<1xi8>
  %y = arith.negf %x : tensor<?xf32>
  %c = arith.addi %b, %b : tensor<1xi8>
  %done:2 = hal.tensor.barrier join(%y, %c : tensor<?xf32>, tensor<1xi8>) => %signal : !hal.fence
  %r = hal.tensor.export %done#0 "y" : tensor<?xf32>{%n} -> !hal.buffer_view
  %s = hal.tensor.export %done#1 : tensor<1xui8> as tensor<1xi8> -> !hal.buffer_view
  util.return %r, %s : !hal.buffer_view, !hal.buffer_view
}
util.func public @main(%view: !hal.buffer_view, %bytes: !hal.buffer_view)
    -> (!hal.buffer_view, !hal.buffer_view) {
  %none = util.null : !hal.fence
  %c0 = arith.constant 0 : index
  %forever = arith.constant -1 : i32
  %device = hal.devices.get %c0 : !hal.device
  %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  %r:2 = util.call @main$async(%view, %bytes, %none, %fence)
      : (!hal.buffer_view, !hal.buffer_view, !hal.fence, !hal.fence)
      -> (!hal.buffer_view, !hal.buffer_view)
  %status = hal.fence.await until([%fence]) timeout_millis(%forever) flags("None") : i32
  util.status.check_ok %status, "waiting"
  util.return %r#0, %r#1 : !hal.buffer_view, !hal.buffer_view
}
"""


@pytest.fixture
def run(ingot):
    """Runs a model's text, and gives what is printed: the results, or with `fails` the error."""

    def run_text(text, *flags, fails=False, device="reference"):
        (ingot.folder / "model.mlir").write_bytes(text.encode())
        return (ingot.error if fails else ingot)("run", "model.mlir", f"--device={device}", *flags)

    return run_text


def main(*lines, arguments=""):
    """A function whose lines start at line 2, column 1."""
    return "\n".join([f"func.func @main({arguments}) {{", *lines, "return", "}"])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("path", CHECKED, ids=lambda path: path.stem)
def test_assertions_hold(ingot, path, device):
    ingot("check", path, f"--device={device}", "--threads=1")


def test_fences_and_buffer_views_leave_a_plain_function(run):
    printed = run(FENCED, "--input=2xf32=1 2", "--input=1xui8=100")
    assert "2xf32=-1 -2" in printed
    assert "1xui8=200" in printed


def test_a_buffer_view_that_is_never_used_is_no_input(run):
    text = FENCED.replace("@main(%view", "@main(%unused: !hal.buffer_view, %view")
    assert "2xf32=-1 -2" in run(text, "--input=2xf32=1 2", "--input=1xui8=100")


def test_a_byte_order_mark_and_crlf_are_read(run):
    assert "1xf32=6" in run("\ufeff" + DOUBLE.replace("\n", "\r\n"), "--input=1xf32=3")


def test_bytecode_that_is_cut_short_is_refused(ingot):
    path = ingot.folder / "model.mlirbc"
    llvm_oracle.tool("mlir-opt", "--emit-bytecode", "-o", path, text=DOUBLE)
    whole = path.read_bytes()
    for length in range(4, len(whole), 29):
        path.write_bytes(whole[:length])
        assert "Save the model as MLIR text" in ingot.error("compile", path, "-o", "model.ingot")


def test_a_dynamic_size_can_be_fixed(run):
    assert "2xf32=6 6" in run(DOUBLE, "--dim", "arg0_0=2", "--input=2xf32=3")
    assert "2xf32" in run(DOUBLE, "--dim", "arg0_0=2", "--input=3xf32=3", fails=True)
    assert "are arg0_0" in run(DOUBLE, "--dim", "batch=2", "--input=2xf32=3", fails=True)


def test_tflite_names_its_inputs(run):
    named = DOUBLE.replace("> {", '> attributes {tf.entry_function = {inputs = "pixels"}} {', 1)
    assert "1xf32=6" in run(named, "--input=pixels=1xf32=3")


@pytest.mark.parametrize("device", DEVICES)
def test_named_parameters_come_from_a_file(run, tmp_path, device):
    header = json.dumps({"a.b": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}).encode()
    data = struct.pack("<Q", len(header)) + header + struct.pack("<2f", 3, 4)
    (tmp_path / "w.safetensors").write_bytes(data)
    text = """util.global private @w = #flow.parameter.named<"model"::"a.b"> : tensor<2xf32>
      func.func @main() -> tensor<2xf32> {
        %w = util.global.load @w : tensor<2xf32>
        %v = flow.tensor.constant #stream.parameter.named<"model" :: "a.b"> : tensor<2xf32>
        %r = arith.mulf %w, %v : tensor<2xf32>
        return %r : tensor<2xf32>
      }"""
    assert "2xf32=9 16" in run(text, "--parameters=model=w.safetensors", device=device)


@pytest.mark.parametrize("value", [0, 1])
def test_a_check_counts_only_where_control_reaches(ingot, value):
    text = main(
        f"%reached = util.unfoldable_constant {value} : i1",
        "check.expect_eq(%reached, %reached) : i1",
        "scf.if %reached {",
        "check.expect_false(%reached) : i1",
        "}",
    )
    (ingot.folder / "model.mlir").write_text(text)
    process = ingot.run("check", "model.mlir", "--device=reference")
    assert process.returncode == value
    assert ("model.mlir:5:1" in process.stdout + process.stderr) == bool(value)


@pytest.mark.parametrize(
    "lines",
    [
        ['%a = "one.thing"() : () -> f32', '%b = "other.thing"() : () -> f32'],
        ["%a = one.thing [with] syntax of its own", "other.thing %a"],
    ],
)
def test_unsupported_ops_are_listed_together(run, lines):
    message = run(main(*lines, lines[0].replace("%a", "%c")), fails=True)
    assert "2 ops that are not supported" in message
    assert "model.mlir:2:" in message.splitlines()[1] and "one.thing" in message.splitlines()[1]
    assert "model.mlir:3:" in message.splitlines()[2] and "other.thing" in message.splitlines()[2]


ARGUMENTS = "%v: tensor<4xf32>, %m: tensor<2x3xf32>, %n: tensor<4xi32>, %i: index"
ILL_FORMED = [
    ("arith.addf %v, %n : tensor<4xf32>", "different type"),
    ("arith.addi %v, %v : tensor<4xf32>", "signless-integer"),
    ("arith.constant dense<1> : tensor<2xi3>", "i3 is not supported"),
    ("arith.constant dense_resource<__elided__> : tensor<2xf32>", "with its weights"),
    ("arith.constant dense<0> : vector<4xi32>", "must work on tensors"),
    ("arith.truncf %v toward_zero : tensor<4xf32> to tensor<4xf16>", "nearest even"),
    ("tensor.empty() : tensor<99999999x99999999xf32>", "beyond the limit"),
    ("tensor.expand_shape %v [[0, 1]] : tensor<4xf32> into tensor<2x3xf32>", "4 and 6"),
    ("tensor.expand_shape %m [[0], [2]] : tensor<2x3xf32> into tensor<2x3xf32>", "groups"),
    ("linalg.transpose ins(%v : tensor<4xf32>) outs(%v : tensor<4xf32>) permutation = [?]", "list"),
    ("tensor.from_elements %i : tensor<99999999999xindex>", "too few operands"),
    ("tosa.abs %v {sizes = array<index: 1>} : (tensor<4xf32>) -> tensor<4xf32>", "array<i64"),
    ("tosa.add %v, %m : (tensor<4xf32>, tensor<2x3xf32>) -> tensor<4xf32>", "broadcast"),
    ("tosa.abs %v : (tensor<4xf32>) -> tensor<5xf32>", "is declared as tensor<5xf32>"),
    ("tosa.reduce_sum %v : (tensor<4xf32>) -> tensor<1xf32>", "'axis' is missing"),
    ("tosa.conv2d %v : (tensor<4xf32>) -> tensor<4xf32>", "rank 4"),
    ("tosa.table %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>", "i8 or i16"),
    ("util.global.load @nothing : f32", "@nothing is not declared"),
    ("util.call @nothing() : () -> f32", "@nothing is not defined"),
    ("util.optimization_barrier %r : f32", "before it is defined"),
    ("flow.tensor.load %m[%i] : tensor<2x3xf32>", "rank 2 is given 1"),
    ("flow.tensor.reshape %v : tensor<4xf32> -> tensor<5xf32>", "4 and 5"),
    ("iree_linalg_ext.sort dimension(0) outs(%v : tensor<4xf32>) -> tensor<4xf32>", "region"),
    (
        "iree_linalg_ext.gather dimension_map = [1] ins(%v, %n : tensor<4xf32>, tensor<4xi32>) "
        "outs(%v : tensor<4xf32>) -> tensor<4xf32>",
        "dimension_map",
    ),
]


@pytest.mark.parametrize(("op", "reason"), ILL_FORMED)
def test_an_ill_formed_op_is_refused_where_it_stands(run, op, reason):
    message = run(main(f'%r = {op} loc("script.py":9:9)', arguments=ARGUMENTS), fails=True)
    assert "model.mlir:2:" in message
    assert reason in message
    assert len(message.splitlines()) == 1


@pytest.mark.parametrize("device", DEVICES)
def test_an_index_out_of_range_fails_the_call(run, device):
    text = """func.func @main(%v: tensor<4xf32>, %i: index) -> tensor<1xf32> {
      %r = tensor.generate { ^bb0(%j: index):
        %e = tensor.extract %v[%i] : tensor<4xf32>
        tensor.yield %e : f32
      } : tensor<1xf32>
      return %r : tensor<1xf32>
    }"""
    assert "1xf32=7" in run(text, "--input=4xf32=7", "--input=3", device=device)
    assert "out of range" in run(text, "--input=4xf32=7", "--input=4", device=device, fails=True)


def test_an_assertion_gives_its_message(run):
    text = main('cf.assert %ok, "the {} sizes differ"', arguments="%ok: i1")
    run(text, "--input=1")
    assert "sizes differ" in run(text, "--input=0", fails=True)


def chain(length, calls):
    """Functions that each call the next so many times, after an op that cannot be imported."""
    first = main("%x = util.global.load @nothing : f32", "call @f0() : () -> ()")
    functions = [first, f"func.func private @f{length}() {{ return }}"]
    for i in range(length):
        body = f"call @f{i + 1}() : () -> ()\n" * calls
        functions.append(f"func.func private @f{i}() {{ {body} return }}")
    return "\n".join(functions)


BEYOND_LIMITS = {
    "brackets are nested": main("%x = arith.constant dense<" + "[" * 100_000),
    "regions and calls are nested": chain(199, 1),
    "more than 2000000 ops": chain(20, 2),
    "@nothing is not declared": chain(19, 2),
    "the model has more than": "%x = a.b\n" * 2_000_001,
    "type's rank is beyond": main(arguments=f"%x: tensor<{'1x' * 100_000}f32>"),
    "calls itself": main("call @main() : () -> ()"),
    "custom op f": "func.func private @f()\n" + main("call @f() : () -> ()"),
    "no public function": "module {}",
    "needs a rank": main(arguments="%x: tensor<*xf32>"),
    "too many others": "!t0 = i1\n"
    + "".join(f"!t{i + 1} = tuple<!t{i}, !t{i}>\n" for i in range(60))
    + main(arguments="%x: !t60"),
    "terms": "#m = affine_map<(i) -> (" + "-" * 100_000 + "i)>",
}


@pytest.mark.parametrize("reason", BEYOND_LIMITS)
def test_what_cannot_be_compiled_is_refused(run, reason):
    assert reason in run(BEYOND_LIMITS[reason], fails=True)


def test_arithmetic_on_a_size_wraps_in_64_bits(ingot, tmp_path):
    factor, size = 2**47 - 1, 70_000
    (tmp_path / "model.mlir").write_text(f"""
      func.func @f(%x: tensor<?xi8>) -> index {{
        %zero = arith.constant 0 : index
        %factor = arith.constant {factor} : index
        %divisor = arith.constant 1000 : index
        %size = tensor.dim %x, %zero : tensor<?xi8>
        %product = arith.muli %size, %factor : index
        %rest = arith.remsi %product, %divisor : index
        return %rest : index
      }}""")
    expected = -((2**64 - factor * size) % 1000)
    ingot("run", "model.mlir", f"--input={size}xi8=0", f"--expected_output=i64={expected}")
