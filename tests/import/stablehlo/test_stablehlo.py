"""StableHLO's ops give the right values, and ill-formed ones are refused where they stand."""

from pathlib import Path

import numpy as np
import pytest

FILES = sorted(Path(__file__).parent.glob("*.mlir"))
TYPES = """\
!v = tensor<3xf32> !m = tensor<2x3xf32> !s = tensor<f32> !n = tensor<3xi32> !i = tensor<i32>
"""
ADD = "({^bb0(%a: !s, %b: !s): %c = stablehlo.add %a, %b : !s stablehlo.return %c : !s})"
GROUPS = "{batch_group_count = 1, feature_group_count = 1}"


def gather(numbers, sizes="1, 3"):
    return f""""stablehlo.gather"(%m, %n) {{dimension_numbers = #stablehlo.gather<{numbers}>,
        slice_sizes = array<i64: {sizes}>}} : (!m, !n) -> tensor<3x3xf32>"""


ROWS = "collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1"
ILL_FORMED = [
    ("stablehlo.add %v, %m : (!v, !m) -> !m", "one shape"),
    ("stablehlo.add %v, %n : (!v, !n) -> !v", "one element type"),
    ("stablehlo.add %v : !v", "takes 2 operands"),
    ("stablehlo.add %v, %v : (!v, !v) -> !m", "is declared as"),
    ("stablehlo.sine %n : !n", "not defined for i32"),
    ("stablehlo.abs %v : tensor<3xf32, #stablehlo.bounds<3>>", "bounds<3>"),
    ("stablehlo.select %n, %v, %v : !n, !v", "must be i1"),
    ("stablehlo.compare ABOUT, %v, %v : (!v, !v) -> tensor<3xi1>", "ABOUT"),
    ("stablehlo.reduce_precision %v, format = half : !v", "e5m10"),
    ("stablehlo.constant 3", "elements of a tensor"),
    ("stablehlo.iota dim = 1 : !v", "no axis 1"),
    ("stablehlo.transpose %m, dims = [0, 0] : (!m) -> !m", "twice"),
    ("stablehlo.reverse %m, dims = [-1] : !m", "no axis -1"),
    ("stablehlo.slice %v [1:4] : (!v) -> !v", "1:4:1 does not fit"),
    ("stablehlo.slice %v [0:3:0] : (!v) -> !v", "0:3:0 does not fit"),
    ("stablehlo.pad %m, %s, low = [0], high = [0], interior = [0] : (!m, !s) -> !m", "2 values"),
    ("stablehlo.dynamic_slice %v, %s, sizes = [3] : (!v, !s) -> !v", "integers"),
    ("stablehlo.dot_general %m, %m, contracting_dims = [1] x [0] : (!m, !m) -> !m", "3 and 2"),
    ("stablehlo.dot_general %m, %m, contracting_dims = [1] x [] : (!m, !m) -> !m", "as many"),
    (
        "stablehlo.convolution(%m, %m) dim_numbers = [b, b]x[o, i]->[b, f], window = {} "
        f"{GROUPS} : (!m, !m) -> !m",
        "must be made of b, f",
    ),
    (gather(f"offset_dims = [2], {ROWS}"), "no axis 2"),
    (gather(f"offset_dims = [1], {ROWS}", "1, 4"), "size 4 does not fit"),
    (gather(f"offset_dims = [1], {ROWS}", "2, 3"), "collapsed"),
    (gather(ROWS), "offset_dims"),
    (
        f'"stablehlo.scatter"(%m, %n, %v) {ADD} {{scatter_dimension_numbers = #stablehlo.scatter<'
        "update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "
        "index_vector_dim = 1>} : (!m, !n, !v) -> !m",
        "must have rank 2",
    ),
    (f'"stablehlo.reduce"(%n, %i) {ADD} {{dimensions = [0]}} : (!n, !i) -> !i', "cannot hold"),
    ('"stablehlo.reduce"(%v, %s) ({}) {dimensions = [0]} : (!v, !s) -> !s', "region"),
    (
        f'"stablehlo.reduce_window"(%v, %s) {ADD} {{window_dimensions = [0]}} : (!v, !s) -> !v',
        "positive",
    ),
    (f'"stablehlo.sort"(%v) {ADD} : (!v) -> !v', "one i1"),
    ("stablehlo.fft %v, type = RFFT, length = [4] : (!v) -> !v", "fft_length"),
    ("stablehlo.cholesky %m : !m", "square"),
    ('"stablehlo.case"(%i) : (!i) -> !i', "region"),
    (
        "stablehlo.while(%x = %s) : !s cond { stablehlo.return %x : !s } "
        "do { stablehlo.return %x : !s }",
        "tensor<i1>",
    ),
    ("stablehlo.rng_bit_generator %n, algorithm = PHILOX : (!n) -> !n", "too few results"),
    ("stablehlo.custom_call @lapack_sgeev_ffi(%m) : (!m) -> !m", "@lapack_sgeev_ffi"),
]


@pytest.fixture
def model(tmp_path):
    def write(text):
        (tmp_path / "model.mlir").write_text(TYPES + text)
        return "model.mlir"

    return write


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_ops_give_the_expected_values(ingot, file, device):
    ingot("check", file, f"--device={device}")


@pytest.mark.parametrize(("op", "cause"), ILL_FORMED, ids=[cause for _, cause in ILL_FORMED])
def test_an_ill_formed_op_is_refused_at_its_line(ingot, model, op, cause):
    text = f"func.func @main(%v: !v, %m: !m, %s: !s, %n: !n, %i: !i) {{\n%0 = {op}\nreturn }}"
    message = ingot.error("compile", model(text), "-o", "model.ingot")
    assert "model.mlir:3:" in message
    assert cause in message


def called(kind):
    return f"stablehlo.custom_call @check.expect_{kind}(%0, %1) : (!s, !s) -> ()"


@pytest.mark.parametrize(
    ("assertion", "near", "far"),
    [
        (called("eq"), "1.0", "0x3F800001"),
        (called("close"), "0x3F800003", "0x3F800004"),
        (called("almost_eq"), "1.0009", "1.0011"),
        ("check.expect_eq %0, %1 : !s", "1.0", "0x3F800001"),
        ("check.expect_close %0, %1, max_ulp_difference = 2 : !s, !s", "0x3F800002", "0x3F800003"),
        ("check.expect_almost_eq_const %1, dense<1.0> : !s, tolerance = 0.1", "1.09", "1.11"),
    ],
)
def test_assertions_allow_what_stablehlo_allows(ingot, model, assertion, near, far):
    def status(value):
        text = f"""func.func @main() {{
          %0 = stablehlo.constant dense<1.0> : !s
          %1 = stablehlo.constant dense<{value}> : !s
          {assertion}
          return }}"""
        return ingot.run("check", model(text), "--device=reference").returncode

    assert (status(near), status(far)) == (0, 1)


@pytest.mark.parametrize("limit", [0, 2, 7, 100])
def test_counted_loops_run_as_often_whether_or_not_they_are_unrolled(ingot, model, limit):
    text = f"""func.func @main(%x: !i) -> !i {{
      %one = stablehlo.constant dense<1> : !i
      %0:2 = stablehlo.while(%step = %one, %sum = %x) : !i, !i cond {{
        %limit = stablehlo.constant dense<{limit}> : !i
        %more = stablehlo.compare LT, %step, %limit : (!i, !i) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        %next = stablehlo.add %step, %one : !i
        %total = stablehlo.add %sum, %step : !i
        stablehlo.return %next, %total : !i, !i
      }}
      return %0#1 : !i }}"""
    ingot("run", model(text), "--input=i32=5", f"--expected_output=i32={5 + sum(range(limit))}")


def test_sizes_take_the_names_and_checks_that_jax_gave_them(ingot, model):
    text = """!d = tensor<?xf32>
    func.func @main(%x: !d, %y: !d) -> !d {
      %0 = stablehlo.get_dimension_size %x, dim = 0 : (!d) -> !i
      %1 = stablehlo.get_dimension_size %y, dim = 0 : (!d) -> !i
      %same = stablehlo.compare EQ, %1, %0 : (!i, !i) -> tensor<i1>
      stablehlo.custom_call @shape_assertion(%same) : (tensor<i1>) -> ()
      %three = stablehlo.constant dense<3> : !i
      %short = stablehlo.compare LT, %0, %three : (!i, !i) -> tensor<i1>
      stablehlo.custom_call @shape_assertion(%short, %three, %0)
        {error_message = "{1} is not below {0}"} : (tensor<i1>, !i, !i) -> ()
      %2 = call @body(%0, %x, %y) : (!i, !d, !d) -> !d
      return %2 : !d
    }
    func.func private @body(%size: !i {jax.global_constant = "length"}, %x: !d, %y: !d) -> !d {
      %0 = stablehlo.add %x, %y : !d
      return %0 : !d
    }"""
    run = ["run", model(text), "--device=reference"]
    ingot(*run, "--dim=length=2", "--input=2xf32=1", "--input=2xf32=2", "--expected_output=2xf32=3")
    assert "length" in ingot.error(*run, "--input=2xf32=1", "--input=1xf32=2")
    assert "4 is not below 3" in ingot.error(*run, "--input=4xf32=1", "--input=4xf32=2")


@pytest.mark.parametrize(
    ("distribution", "mean", "deviation"), [("UNIFORM", 3.5, 3 / 12**0.5), ("NORMAL", 2, 5)]
)
def test_random_numbers_follow_their_distribution_and_are_independent(
    ingot, model, tmp_path, distribution, mean, deviation
):
    text = f"""!r = tensor<10000xf32> !l = tensor<1xi64>
    func.func @main(%a: !s, %b: !s) -> (!r, !r) {{
      %shape = stablehlo.constant dense<10000> : !l
      %0 = stablehlo.rng %a, %b, %shape, distribution = {distribution} : (!s, !s, !l) -> !r
      %1 = stablehlo.rng %a, %b, %shape, distribution = {distribution} : (!s, !s, !l) -> !r
      return %0, %1 : !r, !r }}"""
    flags = ["--input=f32=2", "--input=f32=5", "--output=@x.npy", "--output=@y.npy"]
    ingot("run", model(text), *flags)
    x, y = np.load(tmp_path / "x.npy"), np.load(tmp_path / "y.npy")
    # Four standard errors.
    assert abs(x.mean() - mean) < 0.04 * deviation
    assert abs(x.std() - deviation) < 0.04 * deviation
    assert abs(np.corrcoef(x, y)[0, 1]) < 0.04
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.04
