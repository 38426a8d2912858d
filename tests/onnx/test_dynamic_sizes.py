"""Dynamic sizes that turn out to be 0 or 1, where ops behave differently."""

import numpy as np
import onnx
import pytest
from small_models import floats, parse

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1},
                int64[1] end = {9223372036854775807}>"""


def graph(ports, nodes, results="float[] y"):
    return parse(f"g ({ports}) => ({results}) {CONSTANTS} {{ {nodes} }}")


@pytest.mark.parametrize("sizes", [(0, 1, 3), (1, 0, 0), (2, 1, 1), (2, 1, 3), (0, 0, 1)])
@pytest.mark.parametrize("last", ["y = Add(c, z)", "t = Shape(z) y = Expand(c, t)"])
def test_a_sum_of_sizes_broadcasts_either_way(check, sizes, last):
    model = graph("float[p] a, float[s] b, float[m] z", f"c = Concat<axis = 0>(a, b) {last}")
    check(model, *(floats(size, seed=seed) for seed, size in enumerate(sizes)))


@pytest.mark.parametrize(
    ("piece", "length"),
    [("last, end", n) for n in (0, 1, 5)] + [("one, end", 1), ("one, end", 2), ("one, two", 4)],
)
def test_a_slice_broadcasts_against_its_source(check, piece, length):
    check(graph("float[n, 3] x", f"s = Slice(x, {piece}) y = Sub(x, s)"), floats(length, 3))


@pytest.mark.parametrize("product", ["MatMul", 'Einsum<equation = "...ij,...jk->...ik">'])
def test_the_batch_of_a_product_broadcasts(check, product):
    model = graph("float[n, 2, 2] x", f"s = Slice(x, zero, one) y = {product}(s, x)")
    check(model, floats(3, 2, 2))


ATTENTION = graph(
    "float[s, 8] q, float[p, 8] past, float[total] mask",
    """keys = Concat<axis = 0>(past, q)  turned = Transpose(keys)  scores = MatMul(q, turned)
       once = Add(scores, mask)  twice = Add(mask, once)
       weights = Softmax(twice)  y = MatMul(weights, keys)""",
)


@pytest.mark.parametrize("sizes", [(1, 0, 1), (2, 3, 5), (2, 3, 1)])
def test_a_mask_broadcasts_against_scores(check, sizes):
    length, past, total = sizes
    check(ATTENTION, floats(length, 8), floats(past, 8, seed=1), floats(total))


def test_scores_are_read_in_order_when_the_values_need_their_length(run, ingot, tmp_path):
    onnx.save(ATTENTION, tmp_path / "model.onnx")
    ingot("compile", "model.onnx", "-o", "model.ingot", "--dump-to=dump")
    assert "define" not in (tmp_path / "dump/1-imported.ir").read_text()
    with pytest.raises(AssertionError, match="size 3 cannot be broadcast"):
        run(ATTENTION, [floats(1, 8), floats(0, 8), floats(3)])


# What PyTorch exports for squeeze(0) of a dynamic size.
SQUEEZE_IF_ONE = """
  sizes = Shape<end = 1>(x)  single = Equal(sizes, one)
  t = If(single) <then_branch = a () => (float[] u) { u = Squeeze(x, zero) },
                  else_branch = b () => (float[] v) { v = Identity(x) }>"""


@pytest.mark.parametrize("squeeze", [SQUEEZE_IF_ONE, "t = Squeeze(x)"], ids=["if", "no axes"])
class TestARankThatDependsOnASize:
    @pytest.mark.parametrize("length", [0, 1, 3])
    def test_may_take_both_values_inside_the_graph(self, check, squeeze, length):
        model = graph(
            "float[n, 4] x", f"{squeeze} r = ReduceSum<keepdims = 0>(t, zero) y = Reshape(r, last)"
        )
        check(model, floats(length, 4))

    @pytest.mark.parametrize(("result", "right", "wrong"), [("?", 1, 3), ("?, ?", 3, 1)])
    def test_is_the_declared_one_in_a_result(self, check, run, squeeze, result, right, wrong):
        model = graph("float[n, 4] x", f"{squeeze} y = Relu(t)", f"float[{result}] y")
        check(model, floats(right, 4))
        with pytest.raises(AssertionError, match="another rank"):
            run(model, [floats(wrong, 4)])

    def test_is_the_one_that_later_ops_accept(self, check, squeeze):
        check(graph("float[n, 4] x", f"{squeeze} y = Transpose<perm = [0]>(t)"), floats(1, 4))

    def test_is_that_of_a_first_token(self, check, squeeze):
        model = graph("float[n, 4] all", f"x = Slice(all, zero, one) {squeeze} y = Relu(t)")
        check(model, floats(5, 4))


@pytest.mark.parametrize("condition", [True, False])
def test_a_rank_may_depend_on_data(check, condition):
    nodes = """t = If(c) <then_branch = a () => (float[] u) { u = Unsqueeze(x, zero) },
                          else_branch = b () => (float[] v) { v = Neg(x) }>
               y = Flatten(t)"""
    check(graph("bool c, float[n] x", nodes), condition, floats(3))


@pytest.mark.parametrize(
    ("shape", "size"), [((3, 4), 0), ((3, 4), 2), ((2, 0), 0), ((0, 4), 3)], ids=str
)
def test_a_computed_zero_in_a_reshape_copies(check, shape, size):
    nodes = "s = Shape(e) t = Concat<axis = 0>(s, last) y = Reshape(x, t)"
    check(graph("float[a, b] x, float[n] e", nodes), floats(*shape), floats(size))


def test_a_zero_of_an_empty_tensor_copies_another_of_its_sizes(check):
    nodes = "s = Shape<start = 1>(x) t = Concat<axis = 0>(s, last) y = Reshape(x, t)"
    check(graph("float[2, n] x", nodes), floats(2, 0))


def test_a_computed_minus_one_in_a_reshape_takes_the_rest(check):
    nodes = "s = Shape(e) t = Sub(s, one) y = Reshape(x, t)"
    check(graph("float[a, b] x, float[n] e", nodes), floats(3, 4), floats(0))


def test_an_attention_mask_with_one_key_is_broadcast_in_opset_23(check):
    text = """g (float[1, 1, 2, 4] q, float[1, 1, 3, 4] k, float[2, n] mask) => (float[] y) {
      y = Attention(q, k, k, mask)
    }"""
    query, key = floats(1, 1, 2, 4), floats(1, 1, 3, 4)
    weights = np.exp(query @ key.swapaxes(2, 3) / 2)
    expected = weights / weights.sum(-1, keepdims=True) @ key
    check(parse(text, opset=23), query, key, floats(2, 1), expected=[expected])
