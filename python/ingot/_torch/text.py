"""The text of a module in the torch dialect: values, constants, weights and ops."""

import contextlib
import itertools
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from ingot._arrays import Array, as_array, as_stored
from ingot._native import Error
from ingot._parameters import write_safetensors
from ingot._source import Source

INT, FLOAT, BOOL, NONE = "!torch.int", "!torch.float", "!torch.bool", "!torch.none"

# The dialect's name for each element type, and its number in PyTorch's ScalarType.
_ELEMENTS = {
    torch.uint8: ("ui8", 0),
    torch.int8: ("si8", 1),
    torch.int16: ("si16", 2),
    torch.int32: ("si32", 3),
    torch.int64: ("si64", 4),
    torch.float16: ("f16", 5),
    torch.float32: ("f32", 6),
    torch.float64: ("f64", 7),
    torch.complex64: ("complex<f32>", 9),
    torch.complex128: ("complex<f64>", 10),
    torch.bool: ("i1", 11),
    torch.bfloat16: ("bf16", 15),
    torch.float8_e5m2: ("f8E5M2", 23),
    torch.float8_e4m3fn: ("f8E4M3FN", 24),
    torch.float8_e5m2fnuz: ("f8E5M2FNUZ", 25),
    torch.float8_e4m3fnuz: ("f8E4M3FNUZ", 26),
    torch.uint16: ("ui16", 27),
    torch.uint32: ("ui32", 28),
    torch.uint64: ("ui64", 29),
}
_ENUMERATORS = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}
# The importer can read sizes and indices only from constants that stand in the text.
_MOST_INLINE_ELEMENTS = 64
_SCOPE = "torch"


class Value(NamedTuple):
    name: str
    type: str


# May write a weight in a smaller form, and the ops that restore it.
Encoder = Callable[["Text", torch.Tensor], Value | None]


def op_name(op: torch._ops.OpOverload) -> str:
    """Such as `aten.add.Tensor` or `aten.relu`."""
    return op.name().replace("::", ".")


def quoted(text: str) -> str:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda m: b"\\%02X" % m[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def _element(dtype: torch.dtype) -> tuple[str, int]:
    if dtype not in _ELEMENTS:
        raise Error(f"the element type {dtype} is not supported")
    return _ELEMENTS[dtype]


def static_size(size: Any) -> int | None:
    if isinstance(size, int):
        return size
    # PyTorch broadcasts a formula such as `s0 // 2` where it is 1, and guards that it stays so.
    if size.node.hint == 1 and statically_known_true(size == 1):
        return 1
    return int(size.node.expr) if size.node.expr.is_number else None


def tensor_type(shape: Sequence[Any], dtype: torch.dtype) -> str:
    sizes = ("?" if size is None else str(size) for size in map(static_size, shape))
    return f"!torch.vtensor<[{','.join(sizes)}],{_element(dtype)[0]}>"


def type_of(example: Any) -> str:
    match example:
        case torch.Tensor():
            if example.layout != torch.strided or example.is_nested:
                raise Error("sparse and nested tensors are not supported")
            return tensor_type(example.shape, example.dtype)
        case bool() | torch.SymBool():
            return BOOL
        case int() | torch.SymInt():
            return INT
        case float() | torch.SymFloat():
            return FLOAT
        case None:
            return NONE
    raise Error(f"a value of the type {type(example).__name__} is not supported")


def _builtin_type(tensor: torch.Tensor, element: str = "") -> str:
    sizes = "".join(f"{size}x" for size in tensor.shape)
    return f"tensor<{sizes}{element or _element(tensor.dtype)[0]}>"


def identity_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    """The same for tied weights."""
    signs = tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), signs


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def typed(values: Sequence[Value]) -> str:
    return f"{names(values)} : {types(values)}" if values else ""


class Text:
    """A module whose one function is written from top to bottom."""

    def __init__(self, encode: Encoder | None = None) -> None:
        self._encode = encode
        self._globals: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._weights: dict[str, Array] = {}
        self._stored: dict[tuple[Any, ...], str] = {}
        # While a tensor lives, no other has its identity.
        self._kept: list[torch.Tensor] = []
        self._source = ""

    def line(self, text: str) -> None:
        self._lines.append(text)

    def fresh(self, kind: str) -> Value:
        return Value(f"%{next(self._numbers)}", kind)

    def define(self, text: str, kind: str) -> Value:
        value = self.fresh(kind)
        self.line(f"{value.name} = {text}")
        return value

    @contextlib.contextmanager
    def blaming(self, source: str) -> Iterator[None]:
        """Names the ops that are written meanwhile, in errors and profiles."""
        outer, self._source = self._source, f" {{ingot.source = {quoted(source)}}}"
        try:
            yield
        finally:
            self._source = outer

    def call(self, op: str, operands: Sequence[Any], kinds: Sequence[str]) -> list[Value]:
        """`op` is such as `aten.add.Tensor`. Operands may be Python's own values."""
        given = [self.value(operand) for operand in operands]
        results = [self.fresh(kind) for kind in kinds]
        self.line(
            f"{names(results)}{' = ' if results else ''}torch.operator {quoted('torch.' + op)}"
            f"({names(given)}){self._source} : ({types(given)}) -> ({types(results)})"
        )
        return results

    def apply(self, op: str, kind: str, *operands: Any) -> Value:
        return self.call(op, operands, [kind])[0]

    def value(self, x: Any) -> Value:
        match x:
            case Value():
                return x
            case None:
                return self.define("torch.constant.none", NONE)
            case bool():
                return self.define(f"torch.constant.bool {str(x).lower()}", BOOL)
            case int():
                return self.define(f"torch.constant.int {int(x)}", INT)
            case float():
                return self.define(f"torch.constant.float 0x{struct.pack('>d', x).hex()}", FLOAT)
            case complex():
                return self.apply("aten.complex", "!torch.vtensor<[],complex<f64>>", x.real, x.imag)
            case str():
                return self.define(f"torch.constant.str {quoted(x)}", "!torch.str")
            case torch.device():
                return self.define('torch.constant.device "cpu"', "!torch.Device")
            case torch.dtype():
                return self.value(_element(x)[1])
            case torch.layout() | torch.memory_format() if x in _ENUMERATORS:
                return self.value(_ENUMERATORS[x])
            case torch.Tensor():
                return self._constant(x)
            case list() | tuple():
                return self._list([self.value(each) for each in x])
        raise Error(f"the argument {x!r} is not supported")

    def _list(self, elements: list[Value]) -> Value:
        is_numeric = all(each.type in (INT, FLOAT, BOOL) for each in elements)
        kind = f"!torch.list<{'number' if is_numeric else 'optional<vtensor>'}>"
        text = f"torch.prim.ListConstruct {names(elements)} : ({types(elements)}) -> {kind}"
        return self.define(text, kind)

    def _constant(self, tensor: torch.Tensor) -> Value:
        kind = type_of(tensor)
        if tensor.numel() > _MOST_INLINE_ELEMENTS:
            if self._encode and (encoded := self._encode(self, tensor)):
                return encoded
            key = identity_of(tensor)
            if key not in self._stored:
                self._stored[key] = self.declare(tensor)
                self._kept.append(tensor)
            return self.load(self._stored[key], tensor)
        digits = as_stored(self._array(tensor))[0].tobytes().hex()
        stored = _builtin_type(tensor, "ui8" if tensor.dtype == torch.bool else "")
        elements = quoted(f"0x{digits}") if digits else ""
        return self.define(f"torch.vtensor.literal(dense<{elements}> : {stored}) : {kind}", kind)

    @staticmethod
    def _array(tensor: torch.Tensor) -> Array:
        # A back end is called while PyTorch is faking every op.
        with _disable_current_modes():
            plain = tensor.detach()
            if plain.is_meta or type(plain) is not torch.Tensor:
                raise Error(f"a weight is a {type(plain).__name__} on {plain.device}, not data")
            return as_array(plain.cpu())

    def declare(self, tensor: torch.Tensor, state: str | None = None) -> str:
        """A global that starts as `tensor`. One that may change has a name as `state`."""
        name = f"w{len(self._weights)}"
        self._weights[name] = self._array(tensor)
        symbol = quoted(state or f"<{name}>")
        self._globals.append(
            f"util.global private {'mutable ' if state else ''}@{symbol} = "
            f'#flow.parameter.named<"{_SCOPE}"::"{name}"> : {_builtin_type(tensor)}'
        )
        return symbol

    def load(self, name: str, like: torch.Tensor) -> Value:
        stored, kind = _builtin_type(like), type_of(like)
        loaded = self.define(f"util.global.load @{name} : {stored}", stored)
        return self.define(f"torch_c.from_builtin_tensor {loaded.name} : {stored} -> {kind}", kind)

    def store(self, name: str, like: torch.Tensor, value: Value) -> None:
        stored = _builtin_type(like)
        plain = self.define(f"torch_c.to_builtin_tensor {typed([value])} -> {stored}", stored)
        self.line(f"util.global.store {plain.name}, @{name} : {stored}")

    def save(
        self,
        folder: Path,
        inputs: Sequence[tuple[str, Value]],
        results: Sequence[tuple[str, Value]],
    ) -> Source:
        """Inputs and results come with their names."""
        takes = (f"{x.name}: {x.type} {{iree.abi.name = {quoted(name)}}}" for name, x in inputs)
        gives = (f"{x.type} {{iree.abi.name = {quoted(name)}}}" for name, x in results)
        lines = [
            *self._globals,
            f"func.func @main({', '.join(takes)}) -> ({', '.join(gives)})"
            " attributes {torch.assume_strict_symbolic_shapes} {",
            *self._lines,
            f"return {typed([value for _, value in results])}",
            "}\n",
        ]
        (folder / "model").write_text("\n".join(lines))
        if not self._weights:
            return Source(folder / "model")
        write_safetensors(folder / "weights", self._weights)
        return Source(folder / "model", ((_SCOPE, str(folder / "weights")),))
