"""A model beyond a limit is refused before its nodes are built.

Each has an ill-formed node that would be built early, and so give another error.
"""

import onnx
import pytest
from onnx import helper
from small_models import f32, parse

HEADER = '<domain: "local", opset_import: ["": 21, "local": 1]>'
ILL_FORMED = "Neg<unknown = 1>"


@pytest.fixture
def refusal(ingot, tmp_path):
    def message(model):
        onnx.save(model, tmp_path / "model.onnx")
        return ingot.error("compile", "model.onnx", "-o", "out")

    return message


def calling(levels, body):
    text = f"g (float[2] x) => (float[2] z) {{ y = {ILL_FORMED}(x)  z = local.F{levels}(y) }}"
    text += f"{HEADER} F0 (a) => (c) {{ c = Sin(a) }}"
    for level in range(levels):
        text += f"{HEADER} F{level + 1} (a) => (c) {{ {body.format(f'local.F{level}')} }}"
    return parse(text)


def test_functions_that_expand_too_far(refusal):
    twice = "b = {0}(a)  c = {0}(b)"
    assert "`unknown`" in refusal(calling(18, twice))
    assert "over 1000000 nodes" in refusal(calling(19, twice))


def test_a_graph_with_too_many_nodes(ingot, tmp_path):
    # A graph of 2,000,002 bytes. Each two of them are a node, and a damaged field follows.
    (tmp_path / "model.onnx").write_bytes(b"\x3a\x82\x89\x7a" + b"\x0a\x00" * 1_000_001 + b"\xff")
    assert "over 1000000 nodes" in ingot.error("run", "model.onnx")


def test_functions_that_nest_too_deep(refusal):
    assert "`unknown`" in refusal(calling(62, "c = {0}(a)"))
    assert "nested over 64 deep" in refusal(calling(63, "c = {0}(a)"))


def test_a_graph_that_a_function_uses_twice(refusal):
    model = parse(
        f"g (bool c) => (bool z) {{ y = {ILL_FORMED}(c) }} {HEADER} Twice <body> (c) => (y) {{"
        " y = If<then_branch: graph = @body, else_branch: graph = @body>(c) }"
    )
    node = helper.make_node("Not", ["y"], ["z"])
    for _ in range(22):
        body = helper.make_graph([node], "body", [], model.graph.output)
        node = helper.make_node("Twice", ["y"], ["z"], domain="local", body=body)
    model.graph.node.append(node)
    assert "over 1000000 nodes" in refusal(model)


@pytest.mark.parametrize("trips", [1000, 1025])
def test_a_loop_that_is_too_long_to_unroll_stays_a_loop(run, trips):
    chain = " ".join(f"x{i + 1} = Neg(x{i})" for i in range(1000))
    text = f"""g (float[2] x0) => (float[N] z) <int64 trips = {{{trips}}}, bool yes = {{1}}> {{
      empty = SequenceEmpty()
      all = Loop(trips, yes, empty) <body = b (int64 i, bool c, seq(float[2]) s)
          => (bool d, seq(float[2]) t) {{ d = Identity(c) {chain} t = SequenceInsert(s, x1000) }}>
      z = ConcatFromSequence<axis = 0>(all)
    }}"""
    assert run(parse(text), [f32(1, 2)])[0].tolist() == [1, 2] * trips
