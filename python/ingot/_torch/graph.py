"""Writes the nodes of a functional graph of ATen ops."""

import functools
import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from ingot._native import Error
from ingot._torch import custom_ops, flex_attention, numbers
from ingot._torch.decompositions import is_supported
from ingot._torch.text import (
    BOOL,
    INT,
    Text,
    Value,
    identity_of,
    names,
    op_name,
    static_size,
    tensor_type,
    type_of,
    typed,
    types,
)
from ingot._torch.views import inverse, is_dense, order_in_memory

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = f"{Path(torch.__file__).parent}/"
HIGHER_ORDER_OPS = ("cond", "while_loop", "flex_attention")
_PYTORCHS_OWN = ("aten", "prims", "prim", "quantized", "quantized_decomposed")
_LIST = "!torch.list<vtensor>"


def _source_of(node: fx.Node) -> str:
    """Such as `linear_3 (encoder.layers.0, model.py:41)`."""
    scopes = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [f"{Path(file).name}:{line}" for file, line in frames if not file.startswith(_TORCH)]
    places = [*(scope.removeprefix("L['self'].") for scope in scopes[-1:]), *own[-1:]]
    shown = ", ".join(place for place in places if place not in ("", "L['self']"))
    return f"{node.name} ({shown})" if shown else node.name


def _all_arguments(op: torch._ops.OpOverload, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    rest = op._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]


class GraphWriter:
    def __init__(self, text: Text, module: fx.GraphModule) -> None:
        self._text = text
        self._module = module
        # A Value, a list of them, a constant or a subgraph.
        self._values: dict[fx.Node, Any] = {}
        self._weights: dict[tuple[Any, ...], tuple[torch.Tensor, Value]] = {}

    def write(self, arguments: Sequence[Any]) -> list[Any]:
        """Takes a Value or a constant for each placeholder, and gives the same for each result."""
        graph = self._module.graph
        self._values = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in graph.nodes:
            if node.op == "get_attr":
                self._values[node] = operator.attrgetter(node.target)(self._module)
            elif node.op not in ("placeholder", "output"):
                self._values[node] = self._write_node(node)
        results = self._look_up(graph.output_node().args[0])
        return results if isinstance(results, list) else [results]

    def _look_up(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._look_up(each) for each in argument]
        if not isinstance(argument, fx.Node):
            return argument
        # A weight is written where it is first used, so one that is not used is left out.
        if isinstance(weight := self._values[argument], torch.Tensor):
            key = identity_of(weight)
            if key not in self._weights:
                self._weights[key] = weight, self._text.value(weight)
            self._values[argument] = self._weights[key][1]
        return self._values[argument]

    def _write_node(self, node: fx.Node) -> Any:
        source = _source_of(node)
        try:
            with self._text.blaming(source):
                return self._call(node)
        except Error as error:
            raise Error(f"node {source}: {error}") from None

    def _call(self, node: fx.Node) -> Any:
        target, args, example = node.target, self._look_up(node.args), node.meta.get("val")
        if target is torch.ops.higher_order.with_effects:
            # Ops stay in their order, so the tokens that say it are not needed.
            results = self._call_custom(node, args[1], args[2:], example[1:])
            return [None, *results]
        if target is operator.getitem:
            return args[0][args[1]]
        if isinstance(target, torch._ops.OpOverload):
            if target.namespace not in _PYTORCHS_OWN and not is_supported(target):
                return self._call_custom(node, target, args, example)
            kwargs = {name: self._look_up(value) for name, value in node.kwargs.items()}
            if op_name(target) in ("aten.as_strided", "aten.as_strided_copy"):
                args = self._over_memory(node.all_input_nodes[0].meta["val"], *args, **kwargs)
            if op_name(target) == "prims.as_strided_scatter":
                return self._write_strided(node.args[0].meta["val"], *args, **kwargs)
            return self._call_op(target, args, kwargs, example)
        if target is torch.ops.higher_order.cond:
            return self._branch(example, *args)
        if target is torch.ops.higher_order.while_loop:
            return self._loop(example, *args)
        if target is torch.ops.higher_order.flex_attention:
            module, inputs = flex_attention.written_out(self._module, node)
            return self._inline(module, self._look_up(inputs))
        if isinstance(target, torch._ops.HigherOrderOperator):
            raise Error(f"the operator {target.name()} is not supported")
        return numbers.compute(self._text, getattr(target, "__name__", str(target)), args)

    def _call_custom(
        self, node: fx.Node, op: torch._ops.OpOverload, args: list[Any], example: Any
    ) -> Any:
        kwargs = {name: self._look_up(value) for name, value in node.kwargs.items()}
        values = zip(self._look_up(node.all_input_nodes), node.all_input_nodes, strict=True)
        examples = {x: source.meta.get("val") for x, source in values if isinstance(x, Value)}
        return custom_ops.write_call(
            self._text, op, _all_arguments(op, args, kwargs), examples, example
        )

    def _call_op(
        self, op: torch._ops.OpOverload, args: list[Any], kwargs: dict[str, Any], example: Any
    ) -> Any:
        schema = op._schema
        call = functools.partial(self._text.call, op_name(op), _all_arguments(op, args, kwargs))
        if not schema.returns:
            return call([])
        if len(schema.returns) > 1:
            return call([type_of(each) for each in example])
        if isinstance(example, list | tuple):
            return self._text.call("prim.ListUnpack", call([_LIST]), [*map(type_of, example)])
        return call([type_of(example)])[0]

    def _over_memory(
        self, example: torch.Tensor, x: Value, size: Any, stride: Any, storage_offset: Any = None
    ) -> list[Any]:
        """The arguments of `as_strided`, on the elements in the order of PyTorch's memory."""
        start = static_size(example.storage_offset())
        if not is_dense(example) or (storage_offset is not None and start is None):
            raise Error("as_strided is not supported on a view that has gaps or a dynamic offset")
        order = order_in_memory(example)
        permuted = tensor_type([example.shape[axis] for axis in order], example.dtype)
        x = self._text.apply("aten.permute", permuted, x, order)
        x = self._text.apply(
            "aten.view_copy", tensor_type([example.numel()], example.dtype), x, [-1]
        )
        if storage_offset is not None:
            storage_offset = numbers.compute(self._text, "sub", [storage_offset, start])
        return [x, size, stride, storage_offset]

    def _write_strided(self, example: torch.Tensor, x: Value, source: Value, *window: Any) -> Value:
        """`as_strided_scatter`, which is how a graph updates inputs that overlap."""
        text, order = self._text, order_in_memory(example)
        flat, *where = self._over_memory(example, x, *window)
        indices = tensor_type([example.numel()], torch.int64)
        positions = text.apply("aten.arange", indices, text.apply("aten.numel", INT, flat))
        sizes = source.type.partition("]")[0]
        positions = text.apply("aten.as_strided", f"{sizes}],si64>", positions, *where)
        flat = text.apply("aten.put", flat.type, flat, positions, source, False)
        shape = [text.apply("aten.size.int", INT, x, axis) for axis in order]
        stored = tensor_type([example.shape[axis] for axis in order], example.dtype)
        viewed = text.apply("aten.view", stored, flat, shape)
        return text.apply("aten.permute", x.type, viewed, inverse(order))

    def _inline(self, module: fx.GraphModule, arguments: Sequence[Any]) -> list[Value]:
        return [self._text.value(x) for x in GraphWriter(self._text, module).write(arguments)]

    def _truth(self, condition: Any) -> Value:
        return self._text.apply("aten.Bool.Tensor", BOOL, condition)

    def _branch(
        self, example: Any, condition: Any, first: Any, second: Any, operands: list[Any]
    ) -> list[Value]:
        text = self._text
        results = [text.fresh(type_of(each)) for each in example]
        truth = self._truth(condition)
        text.line(f"{names(results)} = torch.prim.If {truth.name} -> ({types(results)}) {{")
        for module, end in ((first, "} else {"), (second, "}")):
            text.line(f"torch.prim.If.yield {typed(self._inline(module, operands))}")
            text.line(end)
        return results

    def _loop(
        self, example: Any, test: Any, body: Any, starts: list[Any], others: list[Any]
    ) -> list[Value]:
        text = self._text

        def goes_on(state: list[Value]) -> Value:
            return self._truth(self._inline(test, [*state, *others])[0])

        inits = [text.value(each) for each in starts]
        operands = [text.value((1 << 63) - 1), goes_on(inits)]
        results, carried = ([text.fresh(type_of(each)) for each in example] for _ in range(2))
        text.line(f"{names(results)} = torch.prim.Loop {names(operands)}, init({names(inits)}) {{")
        text.line(f"^bb0({', '.join(f'{x.name}: {x.type}' for x in [text.fresh(INT), *carried])}):")
        following = self._inline(body, [*carried, *others])
        text.line(f"torch.prim.Loop.condition {goes_on(following).name}, iter({typed(following)})")
        text.line(f"}} : ({types(operands + inits)}) -> ({types(results)})")
        return results
