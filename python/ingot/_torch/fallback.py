"""Splits a graph into pieces that Ingot compiles, and the ops between them, which run eagerly."""

import itertools
import operator
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from ingot._native import Error
from ingot._torch.decompositions import is_supported
from ingot._torch.graph import HIGHER_ORDER_OPS
from ingot._torch.text import type_of
from ingot._torch.views import is_view

Runner = Callable[[list[Any]], Any]

# Their vectors are not unique, and a program may rely on getting those of eager mode.
_AMBIGUOUS = {"aten::_linalg_eigh", "aten::_linalg_svd"}
_reported: set[str] = set()


def _is_foreign(node: fx.Node) -> bool:
    target = node.target
    if isinstance(target, torch._ops.HigherOrderOperator) and target.name() not in HIGHER_ORDER_OPS:
        return True
    if isinstance(target, torch._ops.OpOverload):
        return not is_supported(target) or target.name() in _AMBIGUOUS or _has_foreign_values(node)
    return False


def _has_foreign_values(node: fx.Node) -> bool:
    try:
        for example in tree_leaves([x.meta.get("val") for x in (node, *node.all_input_nodes)]):
            type_of(example)
    except Error:
        return True
    return False


def _with_items(node: fx.Node) -> list[fx.Node]:
    """The node, and those that take its results apart."""
    items = [user for user in node.users if user.target is operator.getitem]
    return [node, *(each for item in items for each in _with_items(item))]


def _piece_of(
    module: fx.GraphModule, nodes: list[fx.Node]
) -> tuple[fx.GraphModule, list[fx.Node], list[fx.Node]]:
    """A graph of these nodes alone, with the nodes that it takes and those that it gives."""
    graph, inside = fx.Graph(), set(nodes)
    outside = dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside)
    inputs = [x for x in outside if x.op != "get_attr"]
    copies = {x: graph.placeholder(x.name) for x in inputs}
    for x, copy in copies.items():
        copy.meta = dict(x.meta)
    for node in (*(x for x in outside if x.op == "get_attr"), *nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    results = [node for node in nodes if not inside.issuperset(node.users)]
    graph.output([copies[node] for node in results])
    return fx.GraphModule(module, graph), inputs, results


def _split(
    module: fx.GraphModule, eager: set[fx.Node], compile: Callable[[fx.GraphModule], Runner]
) -> Runner:
    whole = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}

    def keep(nodes: Iterable[fx.Node]) -> None:
        copies.update((node, whole.node_copy(node, copies.__getitem__)) for node in nodes)

    keep(x for op in ("placeholder", "get_attr") for x in module.graph.find_nodes(op=op))
    calls = [x for x in module.graph.nodes if x.op == "call_function"]
    heads = [x for x in calls if x.target is not operator.getitem]
    for is_eager, run in itertools.groupby(heads, eager.__contains__):
        nodes = [each for head in run for each in _with_items(head)]
        computes = any(
            isinstance(x.meta.get("val"), torch.Tensor) and not is_view(x) for x in nodes
        )
        if is_eager or not computes:
            keep(nodes)
            continue
        piece, inputs, results = _piece_of(module, nodes)
        given = whole.call_function(compile(piece), ([copies[x] for x in inputs],))
        for index, node in enumerate(results):
            copies[node] = whole.call_function(operator.getitem, (given, index))
    keep([module.graph.output_node()])
    forward = fx.GraphModule(module, whole).forward
    return lambda args: forward(*args)


def compile_with_fallback(
    module: fx.GraphModule, compile: Callable[[fx.GraphModule], Runner]
) -> Runner:
    """Ops that the compiler refuses, for their kind or for their arguments, are left to PyTorch."""
    calls = {node.name: node for node in module.graph.nodes if node.op == "call_function"}
    eager = set(filter(_is_foreign, calls.values()))
    while True:
        try:
            run = _split(module, eager, compile) if eager else compile(module)
            break
        except Error as error:
            named = re.match(r"(?:model: )?(?:node )?(\w+)[ :]", str(error))
            blamed = calls.get(named[1]) if named else None
            if blamed is None or blamed in eager:
                raise
            eager |= {node for node in calls.values() if node.target is blamed.target}
    if names := sorted({str(node.target) for node in eager} - _reported):
        _reported.update(names)
        warnings.warn(
            f"Ingot leaves {', '.join(names)} to PyTorch, and compiles the rest. "
            "With options={'fallback': False} this is an error.",
            stacklevel=1,
        )
    return run
