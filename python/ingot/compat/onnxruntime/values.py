"""`OrtValue` and `IOBinding`. Their tensors are in the host's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ingot import _arrays
from ingot._arrays import Array
from ingot.compat.onnxruntime.errors import InvalidArgument

_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}
# In the order of TensorProto.DataType, from 1.
_ONNX_TYPES = (
    "float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
)
_ONNX_CODES = dict(enumerate([*_ONNX_TYPES.split(), "complex64", "complex128", "bfloat16"], 1))


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name.replace('_', ''))})"


def _dtype(element_type: Any) -> np.dtype[Any]:
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _ONNX_CODES:
        raise InvalidArgument(f"the element type {element_type} cannot be bound")
    return _arrays.dtype_named(_ONNX_CODES[element_type])


def _require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgument(
            f"an OrtValue cannot be on '{device_type}'; pass GPU tensors to `session.model`"
        )


def _array_at(device_type: str, element_type: Any, shape: Sequence[int], address: int) -> Array:
    _require_host(device_type)
    dtype, count = _dtype(element_type), math.prod(shape)
    if dtype.hasobject or (count and not address):
        raise InvalidArgument("a buffer needs an address, and cannot hold strings")
    memory = memoryview((ctypes.c_byte * (count * dtype.itemsize)).from_address(address))
    return np.frombuffer(memory, dtype, count).reshape(shape) if count else np.empty(shape, dtype)


def _copy_into(room: Array, array: Array, what: str) -> None:
    if (room.shape, room.dtype) != (array.shape, array.dtype):
        raise InvalidArgument(
            f"{what} is {array.dtype}{list(array.shape)}, "
            f"but its buffer is {room.dtype}{list(room.shape)}"
        )
    np.copyto(room, array)


class OrtValue:
    """It shares the memory of the array that it is made from."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> "OrtValue":
        return cls(np.asarray(data, order="C").view(_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    def numpy(self) -> Array:
        if not self.is_tensor():
            raise InvalidArgument("this OrtValue is a sequence, and not a tensor")
        return self._value

    def update_inplace(self, np_arr: Array) -> None:
        _copy_into(self.numpy(), np.asarray(plain(np_arr)), "the new value")

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def data_type(self) -> str:
        return tensor_type(self.numpy().dtype)

    def element_type(self) -> int:
        return {name: code for code, name in _ONNX_CODES.items()}[self.numpy().dtype.name]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)


def plain(value: Any) -> Any:
    return value._value if isinstance(value, OrtValue) else value


class IOBinding:
    """Bound inputs are read when the session runs. A result is copied into its bound buffer."""

    def __init__(self, session: Any = None) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = plain(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _array_at(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_host(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgument("a buffer needs its `element_type` and `shape`")
        else:
            self._outputs[name] = OrtValue(_array_at(device_type, element_type, shape, buffer_ptr))

    def _take(self, results: Sequence[Any]) -> None:
        for (name, room), result in zip(self._outputs.items(), results, strict=True):
            if room is not None:
                _copy_into(room.numpy(), result, f"the output '{name}'")
            self._results[name] = room or OrtValue(result)

    def get_outputs(self) -> list[OrtValue]:
        return [
            self._results.get(name) or room or OrtValue(None)
            for name, room in self._outputs.items()
        ]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [plain(value).copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A run has ended when it returns."""

    synchronize_outputs = synchronize_inputs
