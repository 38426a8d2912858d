"""Python's arithmetic on sizes and other plain numbers, as ops of the torch dialect."""

import functools
from typing import Any

from ingot._native import Error
from ingot._torch.text import BOOL, FLOAT, INT, Text, Value

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# The importer keeps these as formulas of the sizes.
_OF_INTEGERS = {
    **{name: f"aten.{name}.int" for name in ("add", "sub", "mul", "neg", "floordiv")},
    **{name: f"aten.{name}.int" for name in _COMPARISONS},
    "mod": "aten.remainder.int",
    "max": "prim.max.int",
    "min": "prim.min.int",
    "not": "aten.__not__",
}
_OF_BOOLS = {"and": "aten.__and__.bool", "or": "aten.__or__.bool", "xor": "aten.ne.bool"}
# Ops on tensors take numbers too.
_OF_ANY = {
    **{name: f"aten.{name}.Tensor" for name in _COMPARISONS},
    **{name: f"aten.{name}" for name in ("add", "sub", "mul", "neg", "abs", "sqrt", "log2")},
    **{name: f"aten.{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: f"aten.{name}" for name in ("asin", "acos", "atan")},
    **{name: f"aten.bitwise_{name}.Tensor" for name in ("and", "or", "xor")},
    "lshift": "aten.__lshift__.Tensor",
    "rshift": "aten.__rshift__.Tensor",
    "floordiv": "aten.floor_divide",
    "mod": "aten.remainder.Tensor",
    "pow": "aten.pow.Tensor_Tensor",
    "max": "aten.maximum",
    "min": "aten.minimum",
}
_MOST_FACTORS = 8


def compute(text: Text, function: str, operands: list[Any]) -> Value:
    """`function` is the name of one in `operator`, in `math`, or among PyTorch's `sym_` ones."""
    name = function.strip("_").removeprefix("sym_").removeprefix("bitwise_")
    if name == "sum":
        name, operands = "add", [0, *(operands[0] if isinstance(operands[0], list) else operands)]
    if name == "round" and operands[1:] == [None]:
        operands = operands[:1]
    values = [text.value(operand) for operand in operands]
    is_whole = all(value.type != FLOAT for value in values)
    if name == "pow" and is_whole and operands[1] in range(_MOST_FACTORS):
        name, values = "mul", [text.value(1)] * 2 + values[:1] * operands[1]
    if name == "ite":
        return text.apply("aten.where.self", values[1].type, *values)
    if len(values) > 2:
        return functools.reduce(lambda a, b: compute(text, name, [a, b]), values)

    kind = BOOL if name in (*_COMPARISONS, "not") else INT if is_whole else FLOAT
    if name in _OF_BOOLS and all(value.type == BOOL for value in values):
        return text.apply(_OF_BOOLS[name], BOOL, *values)
    if name in _OF_INTEGERS and is_whole:
        return text.apply(_OF_INTEGERS[name], kind, *values)
    if name == "pos":
        return values[0]
    if name == "float":
        return text.apply("aten.Float.Scalar", FLOAT, values[0])
    if name in ("int", "trunc", "floor", "ceil", "round") and len(values) == 1:
        if not is_whole and name != "int":
            values = [text.apply(f"aten.{name}", FLOAT, values[0])]
        return text.apply("aten.Int.Scalar", INT, values[0])
    if name == "truediv":
        return text.apply("aten.div.Tensor", FLOAT, *(compute(text, "float", [x]) for x in values))
    if name in _OF_ANY:
        if len(values) == 1 and name not in ("neg", "abs"):
            kind, values = FLOAT, [compute(text, "float", values)]
        return text.apply(_OF_ANY[name], kind, *values)
    raise Error(f"the function '{function}' of sizes is not supported")
