"""Random graphs against ONNX Runtime, which finds faults that the importer hands to every device.

Each node is judged by itself, on the inputs that Ingot gave it, and each element by its own terms.
`make fuzz-onnx` runs many more. INGOT_GRAPHS=FIRST:COUNT chooses their seeds.
"""

import contextlib
import os

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_resize
from random_graph import Graph, UnsuitableError, Value, port
from random_steps import STEPS

FIRST, COUNT = map(int, os.environ.get("INGOT_GRAPHS", "0:60").split(":"))
ATTEMPTS = 10
# A rounded element may be off by this share of itself, or by as much as it moves when each input
# changes by this share. That is 64 roundings of an f32, for each of its terms.
ROUNDING = 2.0**-18
TRIALS = 8
SMALLEST = 1e-37


class Resize(op_resize.Resize):
    """ONNX's own, but for an attribute of type f32, with which it would compute weights in f32."""

    op_domain = ""

    def _run(self, *operands, cubic_coeff_a, **attributes):
        return super()._run(*operands, cubic_coeff_a=float(cubic_coeff_a), **attributes)


def by_onnx_itself(graph, node, operands):
    """In f64, which ONNX Runtime lacks for many ops."""
    wide = [
        Value(x.name, x.array.astype(np.float64)) if x.dtype == np.float32 else x for x in operands
    ]
    model = graph.model_of([node], [port(x, x.shape) for x in wide], [])
    try:
        evaluator = ReferenceEvaluator(model, new_ops=[Resize])
        results = evaluator.run(None, {x.name: x.array for x in wide})
    # It fails in many ways, on empty tensors above all.
    except Exception as error:
        raise UnsuitableError from error
    return [np.asarray(result) for result in results]


def jittered(graph, node, operands):
    # The scales of a Resize decide its shape.
    for x in operands:
        moves = x.dtype.kind == "f" and (node.op_type != "Resize" or x.name == node.input[0])
        factors = 1 + graph.random.uniform(-ROUNDING, ROUNDING, x.shape)
        yield Value(x.name, np.asarray(x.array * factors, x.dtype)) if moves else x


def agreement(graph, node, operands, index, actual, oracle, rounded):
    """Which elements of a node's result are as `oracle` has them."""
    expected = oracle(graph, node, operands)[index]
    if expected.shape != actual.shape:
        return np.False_
    same = (actual == expected.astype(actual.dtype)) | (np.isnan(actual) & np.isnan(expected))
    if node.op_type == "Resize":  # Both oracles make NaN of an infinity or NaN that has no weight.
        same |= np.isnan(expected)
    if same.all() or not rounded or actual.dtype.kind != "f":
        return same
    slack = ROUNDING * np.abs(expected) + SMALLEST
    if node.op_type == "Gelu":  # Its terms are x / 2 and x * erf(x / sqrt(2)) / 2.
        slack = slack + ROUNDING * np.abs(operands[0].array) / 16
    for _ in range(TRIALS):
        moved = oracle(graph, node, list(jittered(graph, node, operands)))[index]
        slack = np.fmax(slack, np.abs(moved - expected))
    return same | (
        np.isfinite(expected) & np.isfinite(actual) & (np.abs(actual - expected) <= slack)
    )


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_random_graph(run, seed):
    graph = Graph(seed)
    for _ in range(ATTEMPTS):
        graph.attempt(graph.pick(STEPS))
    results = run(graph.model(), [value.array for value in graph.inputs])
    arrays = {x.name: onnx.numpy_helper.to_array(x) for x in graph.constants}
    arrays |= {x.name: x.array for x in graph.inputs}
    arrays |= {x.name: actual for x, actual in zip(graph.results, results, strict=True)}
    planned = {x.name: x for x in graph.results}
    for node in graph.nodes:
        operands = [Value(name, arrays[name]) for name in dict.fromkeys(node.input) if name]
        for index, name in enumerate(node.output):
            actual, right = arrays[name], np.False_
            assert actual.dtype == planned[name].dtype
            for oracle in (Graph.evaluate, by_onnx_itself):
                with contextlib.suppress(UnsuitableError):
                    rounded = planned[name].rounded
                    right = right | agreement(graph, node, operands, index, actual, oracle, rounded)
                if right.all():
                    break
            wrong = actual[~np.broadcast_to(right, actual.shape)]
            assert right.all(), (
                f"opset {graph.opset}: {onnx.printer.to_text(node)} "
                f"of {[x.shape for x in operands]} gives {actual.shape} with {wrong[:4]}"
            )
