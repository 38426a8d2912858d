"""What the torch dialect has around its ops: sizes, control flow, state, and ONNX operators."""

import numpy as np
import pytest
from torch_text import run

each_device = pytest.mark.parametrize("device", ["reference", "cpu"])

TYPES = """\
!f = !torch.vtensor<[],f32> !b = !torch.vtensor<[],i1> !v = !torch.vtensor<[3],f32> \
!any = !torch.vtensor<[?],f32>
"""
V = np.float32([1, -2, 3])


def results(ingot, device, text, inputs, count=1, *flags):
    return [x.tolist() for x in run(ingot, device, TYPES + text, inputs, count, *flags)]


def refusal(ingot, text, *flags):
    (ingot.folder / "model.mlir").write_text(TYPES + text)
    return ingot.error("run", "model.mlir", "--device=reference", *flags)


# Gives the sums of neighbouring pairs of x, plus y.
PAIRS = """\
func.func @main(%x: !any, %y: !any) -> !any {
  %n = torch.symbolic_int "n" {min_val = 2, max_val = 4} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0 * 2)> : !any
  torch.bind_symbolic_shape %y, [%n], affine_map<()[s0] -> (s0)> : !any
  %none = torch.constant.none
  %false = torch.constant.bool false
  %0 = torch.constant.int 0
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %length = torch.aten.size.int %x, %0 : !any, !torch.int -> !torch.int
  %half = torch.aten.floordiv.int %length, %2 : !torch.int, !torch.int -> !torch.int
  %sizes = torch.prim.ListConstruct %half, %2 : (!torch.int, !torch.int) -> !torch.list<int>
  %pairs = torch.aten.view %x, %sizes : !any, !torch.list<int> -> !torch.vtensor<[?,2],f32>
  %axes = torch.prim.ListConstruct %1 : (!torch.int) -> !torch.list<int>
  %sums = torch.aten.sum.dim_IntList %pairs, %axes, %false, %none
      : !torch.vtensor<[?,2],f32>, !torch.list<int>, !torch.bool, !torch.none -> !any
  %r = torch.aten.add.Tensor %sums, %y, %1 : !any, !any, !torch.int -> !any
  return %r : !any
}"""


@each_device
def test_a_symbol_is_solved_from_a_derived_size(ingot, device):
    assert results(ingot, device, PAIRS, [np.arange(6, dtype="f4"), V]) == [[2, 3, 12]]


def test_a_size_of_one_is_accepted_as_pytorch_does(ingot):
    assert results(ingot, "reference", PAIRS, [V[:2], V[:1]]) == [[0]]


def test_sizes_that_break_the_exported_relations_are_refused(ingot):
    assert "must be equal" in refusal(ingot, PAIRS, "--input=5xf32=0", "--input=2xf32=0")
    assert "must be equal" in refusal(ingot, PAIRS, "--input=4xf32=0", "--input=3xf32=0")
    assert "4" in refusal(ingot, PAIRS, "--input=10xf32=0", "--input=5xf32=0")


def test_dim_fixes_a_symbol_by_its_exported_name(ingot):
    assert results(ingot, "reference", PAIRS, [np.ones(6, "f4"), V], 1, "--dim=n=3") == [[3, 0, 5]]
    assert "6" in refusal(ingot, PAIRS, "--dim=n=3", "--input=4xf32=0", "--input=2xf32=0")
    assert "cannot be 9" in refusal(ingot, PAIRS, "--dim=n=9")


@each_device
def test_a_list_takes_its_length_from_its_unpacking(ingot, device):
    text = """\
func.func @main(%x: !any) -> (!any, !any) {
  %0 = torch.constant.int 0
  %2 = torch.constant.int 2
  %list = torch.aten.chunk %x, %2, %0 : !any, !torch.int, !torch.int -> !torch.list<vtensor>
  %r:2 = torch.prim.ListUnpack %list : !torch.list<vtensor> -> !any, !any
  return %r#0, %r#1 : !any, !any
}"""
    assert results(ingot, device, text, [V], 2) == [[1, -2], [3]]


@each_device
def test_loops_and_branches_follow_the_data(ingot, device):
    text = """\
func.func @main(%x: !v, %times: !torch.int) -> !v {
  %true = torch.constant.bool true
  %1 = torch.constant.int 1
  %r = torch.prim.Loop %times, %true, init(%x) {
  ^bb0(%i: !torch.int, %y: !v):
    %second = torch.aten.eq.int %i, %1 : !torch.int, !torch.int -> !torch.bool
    %z = torch.prim.If %second -> (!v) {
      %n = torch.aten.neg %y : !v -> !v
      torch.prim.If.yield %n : !v
    } else {
      %d = torch.aten.add.Tensor %y, %y, %1 : !v, !v, !torch.int -> !v
      torch.prim.If.yield %d : !v
    }
    torch.prim.Loop.condition %true, iter(%z : !v)
  } : (!torch.int, !torch.bool, !v) -> !v
  return %r : !v
}"""
    assert results(ingot, device, text, [V, np.int64(3)]) == [[-4, 8, -12]]


@each_device
def test_an_overwritten_input_comes_back_last_and_a_buffer_is_a_global(ingot, device):
    text = """\
util.global private mutable @buffer = dense<[10, 20, 200]> : tensor<3xi8>
func.func @main(%arg0: !torch.tensor<[3],f32>) -> !v {
  %1 = torch.constant.int 1
  %x = torch.copy.to_vtensor %arg0 : !v
  %stored = util.global.load @buffer : tensor<3xi8>
  %b = torch_c.from_builtin_tensor %stored : tensor<3xi8> -> !torch.vtensor<[3],ui8>
  %sum = torch.aten.add.Tensor %x, %b, %1 : !v, !torch.vtensor<[3],ui8>, !torch.int -> !v
  torch.overwrite.tensor.contents %sum overwrites %arg0 : !v, !torch.tensor<[3],f32>
  %new = torch.copy.to_vtensor %arg0 : !v
  %r = torch.aten.mul.Tensor %x, %new : !v, !v -> !v
  return %r : !v
}"""
    assert results(ingot, device, text, [V], 2) == [[11, -36, 609], [11, 18, 203]]


def test_a_failed_assertion_gives_its_message(ingot):
    text = """\
func.func @main(%x: !b) {
  %ok = torch.aten.Bool.Tensor %x : !b -> !torch.bool
  torch.runtime.assert %ok, "no {} today"
  return
}"""
    assert "model.mlir:4:3" in (message := refusal(ingot, text, "--input=i1=0"))
    assert "today" in message


def test_an_op_that_the_dialect_lacks_is_found_by_its_name(ingot):
    text = """\
func.func @main() -> !v {
  %c = torch.vtensor.literal(dense<[1.0, 2.0, 4.0]> : tensor<3xf32>) : !v
  %r = torch.operator "torch.aten.special_exp2"(%c) : (!v) -> !v
  return %r : !v
}"""
    assert results(ingot, "reference", text, []) == [[2, 4, 16]]


def test_all_unsupported_ops_are_listed_at_once(ingot):
    text = """\
func.func @main(%x: !v) -> !v {
  %0 = torch.aten.linalg_eig %x : !v -> !v
  %1 = torch.operator "torch.mine.thing"(%0) : (!v) -> !v
  %2 = torch.operator "onnx.Unheard"(%1) : (!v) -> !v
  return %2 : !v
}"""
    message = refusal(ingot, text)
    for name in ("torch.aten.linalg_eig", "torch.mine.thing", "onnx.Unheard"):
        assert name in message


def test_strides_into_a_transposed_tensor_are_refused(ingot):
    text = """\
!m = !torch.vtensor<[3,3],f32>
func.func @main(%x: !m) -> !v {
  %none = torch.constant.none
  %3 = torch.constant.int 3
  %list = torch.prim.ListConstruct %3 : (!torch.int) -> !torch.list<int>
  %t = torch.aten.OP %x : !m -> !m
  %r = torch.aten.as_strided %t, %list, %list, %none
      : !m, !torch.list<int>, !torch.list<int>, !torch.none -> !v
  return %r : !v
}"""
    square = np.arange(9, dtype="f4").reshape(3, 3)
    assert results(ingot, "reference", text.replace("OP", "relu"), [square]) == [[0, 3, 6]]
    assert "laid out" in refusal(ingot, text.replace("OP", "t"))


@pytest.mark.parametrize("kind", ["<[3,x],f32>", "<[3],float>", "<3,f32>", "<*,f32>"])
def test_a_bad_tensor_type_is_refused(ingot, kind):
    text = f"func.func @main(%x: !torch.vtensor{kind}) {{ return }}"
    assert "model.mlir:2:" in refusal(ingot, text)


# ---- ONNX as `iree-import-onnx` writes it


@each_device
def test_onnx_branches_are_in_alphabetical_order(ingot, device):
    text = """\
func.func @main(%c: !b, %x: !v) -> !v attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %none = torch.constant.none
  %r = torch.operator "onnx.If"(%c) : (!b) -> !v {
    %n = torch.operator "onnx.Neg"(%x) : (!v) -> !v
    torch.operator_terminator %n : !v
  }, {
    %top = torch.operator "onnx.Constant"() {torch.onnx.value = dense<2.0> : tensor<f32>} : () -> !f
    %clipped = torch.operator "onnx.Clip"(%x, %none, %top) : (!v, !torch.none, !f) -> !v
    torch.operator_terminator %clipped : !v
  }
  return %r : !v
}"""
    assert results(ingot, device, text, [np.True_, V]) == [[1, -2, 2]]
    assert results(ingot, device, text, [np.False_, V]) == [[-1, 2, -3]]


@pytest.mark.parametrize(("opset", "share"), [(11, 0.25), (13, 0.5)])
def test_onnx_ops_follow_the_functions_opset(ingot, opset, share):
    text = f"""\
!c = !torch.vtensor<[1,2,2],f32>
func.func @main(%x: !c) -> !c attributes {{torch.onnx_meta.opset_version = {opset} : si64}} {{
  %r = torch.operator "onnx.Softmax"(%x) {{torch.onnx.axis = 1 : si64}} : (!c) -> !c
  return %r : !c
}}"""
    assert results(ingot, "reference", text, [np.zeros((1, 2, 2), "f4")]) == [[[[share] * 2] * 2]]


def test_onnx_values_whose_rank_was_not_inferred_keep_their_own(ingot):
    text = """\
func.func @main(%x: !v) -> !f {
  %0 = torch.operator "onnx.Neg"(%x) : (!v) -> !f
  %1 = torch.operator "onnx.Relu"(%0) : (!f) -> !f
  return %1 : !f
}"""
    assert results(ingot, "reference", text, [V]) == [[0, 2, 0]]
