"""Splits the views off the ends of a graph.

PyTorch relies on the strides of a graph's results, and on which of them share memory. Ingot's are
row-major and share nothing. So it computes what the views are of, with the axes in the order that
PyTorch keeps them in memory, and PyTorch takes the views, which moves no data. It takes its inputs
in that order too.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def hint(size: Any) -> int:
    """Its value in the example. A size that depends on data counts as an ordinary large one."""
    known = size if isinstance(size, int) else size.node.hint
    return size.node.shape_env.optimization_hint(size.node.expr, 1009) if known is None else known


def is_dense(example: torch.Tensor) -> bool:
    """Whether its elements fill one block of memory, in any order."""
    step = 1
    for axis in reversed(order_in_memory(example)):
        size = hint(example.shape[axis])
        if size != 1 and hint(example.stride(axis)) != step:
            return False
        step *= size
    return True


def order_in_memory(example: Any) -> list[int]:
    """The axes, from the longest stride to the shortest."""
    if not isinstance(example, torch.Tensor):
        return []
    strides = [hint(each) for each in example.stride()]
    axes = list(range(len(strides)))
    # An axis of one element can stand anywhere, so it stays.
    moving = [axis for axis in axes if str(example.shape[axis]) != "1"]
    ordered = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return [next(ordered) if axis in moving else axis for axis in axes]


def order_to_take(example: Any) -> list[int] | None:
    """The order of an input's axes that saves transposing it, if that is not their own."""
    order = order_in_memory(example)
    return order if order != sorted(order) and 0 not in map(hint, example.stride()) else None


def inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _in_axis_order(stored: torch.Tensor, order: list[int]) -> torch.Tensor:
    # Autograd would not let a view that was made here be changed in place.
    return stored.permute(inverse(order)).detach()


def split_views(module: fx.GraphModule) -> tuple[fx.GraphModule, Callable[..., Any]]:
    """The graph without them, and a function from its results and inputs to the whole's results."""
    output = module.graph.output_node()
    viewed: set[fx.Node] = set()
    waiting = list(output.all_input_nodes)
    while waiting:
        if (node := waiting.pop()) not in viewed:
            viewed.add(node)
            waiting += node.all_input_nodes if is_view(node) else []

    core, tail = fx.Graph(), fx.Graph()
    in_core: dict[fx.Node, fx.Node] = {}
    core.graph_copy(module.graph, in_core)
    computed = tail.placeholder("computed")
    in_tail = {
        node: tail.placeholder(f"input_{index}")
        for index, node in enumerate(module.graph.find_nodes(op="placeholder"))
    }
    results: list[fx.Node] = []
    for node in module.graph.nodes:
        if node not in viewed or node in in_tail:
            continue
        if is_view(node):
            in_tail[node] = tail.node_copy(node, in_tail.__getitem__)
            continue
        in_tail[node] = tail.call_function(operator.getitem, (computed, len(results)))
        results.append(in_core[node])
        order = order_in_memory(example := node.meta.get("val"))
        if order != sorted(order):
            results[-1] = core.call_function(torch.ops.aten.permute.default, (results[-1], order))
            results[-1].meta = node.meta | {"val": example.permute(order)}
            in_tail[node] = tail.call_function(_in_axis_order, (in_tail[node], order))
    core.output(results)
    tail.node_copy(output, in_tail.__getitem__)
    # Unused random ops go too, so that graphs with and without gradients draw the same numbers.
    core.eliminate_dead_code(lambda node: node.is_impure(impure_random=False))
    return fx.GraphModule(module, core), fx.GraphModule(module, tail).forward
