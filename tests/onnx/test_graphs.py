"""Graphs of several nodes: control flow, functions, sequences, shapes and random numbers."""

import json

import numpy as np
import onnx
import pytest
from small_models import f32, floats, i64, one_node, parse

GROWING_LOOP = """
g (int64 limit, float[n] x) => (float[?] all, float[?, n] rows) {
  yes = Constant<value = bool {1}>()
  all, last, rows = Loop(limit, yes, x, x) <body = b (int64 i, bool c, float[?] sofar, float[n] now)
      => (bool more, float[?] longer, float[n] next, float[n] row) {
    step = Cast<to = 1>(i)
    next = Add(now, step)
    longer = Concat<axis = 0>(sofar, next)
    row = Neg(next)
    top = ReduceMax<keepdims = 0>(next)
    bound = Constant<value = float {700}>()
    more = Less(top, bound)
  }>
}"""


@pytest.mark.parametrize("limit", [1, 3, 17, 1000])
def test_a_loop_grows_a_value_stacks_rows_and_stops_early(check, limit):
    check(parse(GROWING_LOOP), np.int64(limit), floats(3))


def test_a_loop_that_never_runs_gives_its_inputs_and_no_rows(run):
    values, rows = run(parse(GROWING_LOOP), [np.int64(0), floats(3)])
    np.testing.assert_array_equal(values, floats(3))
    assert rows.shape == (0, 3)


@pytest.mark.parametrize("condition", [True, False])
def test_branches_differ_in_size_and_see_outer_values(check, condition):
    text = """g (bool c, float[n] x) => (float[?] y) {
      y = If(c) <then_branch = a () => (float[?] t) { t = Concat<axis = 0>(x, x) },
                 else_branch = b () => (float[?] e) { e = Neg(x) }>
    }"""
    check(parse(text), condition, floats(3))


def test_a_branch_that_the_shape_rules_out_may_have_another_rank(check):
    text = """g (float[n, 1] x) => (float[?] y) {
      width = Shape<start = 1>(x)
      one = Constant<value = int64[1] {1}>()
      c = Equal(width, one)
      y = If(c) <then_branch = a () => (float[] t) { t = Squeeze(x, one) },
                 else_branch = b () => (float[] e) { e = Identity(x) }>
    }"""
    check(parse(text), floats(3, 1), expected=[floats(3, 1)[:, 0]])


def test_scan_follows_its_axes_and_directions(check):
    text = """g (float[2] start, float[2, n] x) => (float[2] total, float[2, n] y) {
      total, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
          scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[2] sum, float[2] row) => (float[2] next, float[2] out) {
        next = Add(sum, row)
        out = Mul(next, row)
      }>
    }"""
    check(parse(text), floats(2), floats(2, 5))


def test_a_loop_of_known_length_builds_a_sequence(check):
    text = """g (float[3, n] x) => (float[?, ?] y, int64 length) {
      rows = SplitToSequence<keepdims = 0>(x)
      count = SequenceLength(rows)
      yes = Constant<value = bool {1}>()
      none = SequenceEmpty()
      made = Loop(count, yes, none) <body = b (int64 i, bool c, seq(float[]) sofar)
          => (bool more, seq(float[]) longer) {
        more = Identity(c)
        row = SequenceAt(rows, i)
        front = Constant<value = int64 {0}>()
        longer = SequenceInsert(sofar, row, front)
      }>
      fewer = SequenceErase(made)
      negated = SequenceMap(fewer) <body = m (float[] a) => (float[] b) { b = Neg(a) }>
      length = SequenceLength(negated)
      y = ConcatFromSequence<axis = 1, new_axis = 1>(negated)
    }"""
    check(parse(text), floats(3, 4))


def test_functions_nest_and_take_attributes_with_defaults(check):
    text = """g (float[n] x) => (float[n] y, float[n] z) {
      y = local.Twice<slope = 0.5>(x)
      z = local.Leak(x)
    }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Twice<slope> (a) => (c) { b = local.Leak<by: float = @slope>(a)  c = Add(b, b) }
    <domain: "local", opset_import: ["": 21]>
    Leak<by: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @by>(a) }"""
    check(parse(text), f32(-4, 2), expected=[f32(-4, 4), f32(-1, 2)])


def test_nodes_may_come_in_any_order(check):
    model = parse("g (float[2] x) => (float[2] z) { z = Neg(y)  y = Abs(x) }")
    check(model, f32(-4, 2), expected=[f32(-4, -2)])


def test_shape_computations_become_formulas(ingot, tmp_path):
    text = """g (float[batch, length, 6] x) => (float[?, ?] y, int64[?, ?] z)
      <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] rest = {-1}> {
      shape = Shape(x)
      batch = Gather(shape, zero)
      length = Gather(shape, one)
      tokens = Mul(batch, length)
      rows = Unsqueeze(tokens, front)
      flat = Concat<axis = 0>(rows, rest)
      y = Reshape<allowzero = 1>(x, flat)
      positions = Range(zero, length, one)
      batches = Unsqueeze(batch, front)
      wanted = Concat<axis = 0>(batches, rest)
      open = Equal(wanted, rest)
      sizes = Where(open, one, wanted)
      z = Expand(positions, sizes)
    }"""
    onnx.save(parse(text), tmp_path / "model.onnx")
    (function,) = json.loads(ingot("inspect", "model.onnx", "--json"))["functions"]
    assert [result["shape"] for result in function["results"]] == [
        ["batch*length", 6],
        ["batch", "length"],
    ]


def test_a_named_dimension_can_be_fixed(run):
    model = parse("g (float[n] x) => (int64[1] y) { y = Shape(x) }")
    assert run(model, [floats(3)], "--dim=n=3") == [i64(3)]


MANY = np.zeros(20000, np.float32)


def test_random_numbers_have_their_distributions(run):
    def draw(*arguments, **attributes):
        model, x = one_node(*arguments, **attributes)
        return run(model, [x])[0]

    uniform = draw("RandomUniformLike", MANY, low=2.0, high=4.0)
    assert 2 <= uniform.min() < 2.01 and 3.99 < uniform.max() < 4
    normal = draw("RandomNormalLike", MANY, mean=1.0, scale=3.0)
    assert (normal.mean(), normal.std()) == pytest.approx((1, 3), abs=0.1)
    assert draw("Bernoulli", MANY + 0.3).mean() == pytest.approx(0.3, abs=0.02)
    classes = draw("Multinomial", np.log(f32([1, 6, 3])), sample_size=MANY.size)
    assert np.bincount(classes[0]) / MANY.size == pytest.approx([0.1, 0.6, 0.3], abs=0.02)
    dropped = draw("Dropout", MANY + 1, np.float32(0.75), True)
    assert set(dropped) == {0, 4} and dropped.mean() == pytest.approx(1, abs=0.05)


def test_the_seed_flag_decides_the_random_numbers(run):
    model = parse("""g (float[8] x) => (float[8] a, float[8] b, float[8] c) {
      a = RandomUniformLike(x)
      b = RandomUniformLike(x)
      c = RandomUniformLike<seed = 0.0>(x)
    }""")
    first, again, other = (
        np.concatenate(run(model, [floats(8)], f"--seed={seed}")).tolist() for seed in (5, 5, 4)
    )
    assert first == again
    assert len({*first, *other}) == 48


def test_each_step_of_a_loop_draws_new_numbers(run):
    text = """g (int64 n) => (float[?, 2] y) {
      y = Loop(n, "") <body = b (int64 i, bool c) => (bool more, float[2] row) {
        more = Identity(c)
        row = RandomUniform<shape = [2], seed = 1.0>()
      }>
    }"""
    assert len(np.unique(run(parse(text), [np.int64(5)])[0])) == 10
