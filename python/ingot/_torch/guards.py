"""Checks on each call what `torch.export` assumed about sizes. It records that as Python text."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

from ingot._native import Error
from ingot._torch.numbers import compute
from ingot._torch.text import INT, Text, Value

_FUNCTIONS = {"Mult": "mul", "Div": "truediv", "USub": "neg", "LtE": "le", "GtE": "ge"}
_FUNCTIONS |= {"NotEq": "ne", "BitAnd": "and", "BitOr": "or", "BitXor": "xor"}


def _evaluate(text: Text, node: ast.expr, inputs: Mapping[str, Value]) -> Any:
    def apply(function: str | ast.AST, *operands: ast.expr) -> Value:
        if not isinstance(function, str):
            function = _FUNCTIONS.get(type(function).__name__, type(function).__name__.lower())
        return compute(text, function, [_evaluate(text, each, inputs) for each in operands])

    match node:
        case ast.Constant(value=number):
            return number
        case ast.Subscript(ast.Call(ast.Attribute(tensor, "size")), axis):
            return text.apply(
                "aten.size.int", INT, *(_evaluate(text, x, inputs) for x in (tensor, axis))
            )
        case ast.BinOp(left, op, right):
            return apply(op, left, right)
        case ast.Compare(left, [comparison], [right]):
            return apply(comparison, left, right)
        case ast.BoolOp(joint, operands):
            return apply(joint, *operands)
        case ast.UnaryOp(sign, operand):
            return apply(sign, operand)
        case ast.IfExp(condition, first, second):
            return apply("ite", condition, first, second)
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), operands) if operands:
            return apply(name, *operands)
    if (spelling := ast.unparse(node)) in inputs:
        return inputs[spelling]
    raise Error(f"{spelling} is not an input")


def write_guards(text: Text, guards: Iterable[str], inputs: Mapping[str, Value]) -> None:
    """`inputs` are by the ways that a guard may spell them, such as `L['x']`."""
    for guard in dict.fromkeys(guards):
        # Every input is row-major, so nothing depends on how the examples lay in memory.
        if ".stride()" in guard or ".storage_offset()" in guard:
            continue
        try:
            with text.blaming("inputs"):
                holds = _evaluate(text, ast.parse(guard, mode="eval").body, inputs)
                text.call("aten._assert_scalar", [holds, f"it was exported for {guard}"], [])
        except Error as error:
            raise Error(
                f"the export holds only if {guard}, which Ingot cannot check ({error}); "
                "export the model with those sizes fixed"
            ) from None
