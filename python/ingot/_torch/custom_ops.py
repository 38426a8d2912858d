"""Ops of `torch.library` in an exported program become custom ops.

Tensors, and numbers that are only known at run time, are the inputs. The configuration is JSON with
the other arguments by name, and for a list of tensors their number.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from torch.utils._pytree import tree_leaves

from ingot import _custom_ops
from ingot._arrays import Array
from ingot._native import Error
from ingot._torch import numbers
from ingot._torch.tensors import from_array
from ingot._torch.text import INT, Text, Value, type_of

_FUNCTIONS = {"Add": "add", "Mul": "mul", "FloorDiv": "floordiv", "Max": "max", "Min": "min"}
_FUNCTIONS |= {"Mod": "mod", "PythonMod": "mod", "Pow": "pow"}


def _is_tensor_list(argument: torch.Argument) -> bool:
    return "List[Tensor]" in str(argument.type)


def on_arrays(function: Any) -> Callable[..., Any]:
    """An op as `register_custom_op` takes it."""
    op = getattr(function, "_opoverload", None) or getattr(function, "default", function)

    def call(*arrays: Array, **configuration: Any) -> list[Any]:
        inputs, arguments = map(from_array, arrays), {}
        for argument in op._schema.arguments:
            value = configuration.get(argument.name)
            if argument.name not in configuration:
                value = next(inputs) if "Tensor" in str(argument.type) else next(inputs).item()
            elif value is not None and _is_tensor_list(argument):
                value = [next(inputs) for _ in range(value)]
            elif isinstance(value, dict):
                value = getattr(torch, value["torch"])
            arguments[argument.name] = value
        with torch.no_grad():
            return [x for x in tree_leaves(op(**arguments)) if x is not None]

    return call


def _as_json(value: Any) -> Any:
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return {"torch": str(value).removeprefix("torch.")}
    if isinstance(value, torch.device):
        return "cpu"
    raise Error(f"a custom op cannot take the argument {value!r}")


def _size(text: Text, formula: sympy.Expr, known: Mapping[sympy.Expr, Callable[[], Value]]) -> Any:
    if formula.is_Integer:
        return int(formula)
    if formula in known:
        return known[formula]()
    if type(formula).__name__ not in _FUNCTIONS:
        raise Error("the sizes of a custom op's results must follow from those of its arguments")
    operands = [_size(text, each, known) for each in formula.args]
    return numbers.compute(text, _FUNCTIONS[type(formula).__name__], operands)


def write_call(
    text: Text,
    op: torch._ops.OpOverload,
    arguments: list[Any],
    examples: Mapping[Value, Any],
    result: Any,
) -> Any:
    """`examples` are those of the values among the arguments, and `result` that of the op's."""
    inputs: list[Value] = []
    configuration = {}
    for argument, value in zip(op._schema.arguments, arguments, strict=True):
        if isinstance(value, Value):
            inputs.append(value)
        elif value is not None and _is_tensor_list(argument):
            inputs += value
            configuration[argument.name] = len(value)
        elif isinstance(value, list) and any(isinstance(each, Value) for each in value):
            raise Error("a custom op cannot take a list of dynamic sizes")
        else:
            configuration[argument.name] = value

    known: dict[sympy.Expr, Callable[[], Value]] = {}
    for x, example in examples.items():
        if isinstance(example, torch.SymInt):
            known[example.node.expr] = lambda x=x: x  # type: ignore[misc]
        for axis, size in enumerate(getattr(example, "shape", ())):
            if isinstance(size, torch.SymInt):
                known[size.node.expr] = lambda x=x, i=axis: text.apply("aten.size.int", INT, x, i)  # type: ignore[misc]
    results = [each for each in tree_leaves(result) if each is not None]
    shapes = [
        [_size(text, sympy.sympify(size), known) for size in getattr(each, "shape", ())]
        for each in results
    ]
    if op.name() not in _custom_ops.registered:
        _custom_ops.register_custom_op(op.name(), op)
    operands = [
        op.name(),
        json.dumps(configuration, default=_as_json),
        not results,
        inputs,
        *shapes,
    ]
    values = text.call("ingot.call", operands, [type_of(each) for each in results])
    return values if isinstance(result, list | tuple) or not values else values[0]
