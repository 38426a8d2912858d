"""Element types, and the conversion of what callers pass into row-major arrays."""

import contextlib
import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ingot import _native

Array = NDArray[Any]

_IN_NUMPY = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"cf{bits}": f"complex{bits}" for bits in (64, 128)},
}
_IN_ML_DTYPES = {
    "bf16": "bfloat16",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E4M3FNUZ": "float8_e4m3fnuz",
    "f8E5M2": "float8_e5m2",
    "f8E5M2FNUZ": "float8_e5m2fnuz",
    "f8E8M0FNU": "float8_e8m0fnu",
    "f4E2M1FN": "float4_e2m1fn",
    "i4": "int4",
    "ui4": "uint4",
    "i2": "int2",
    "ui2": "uint2",
}
_CODES = {(_IN_NUMPY | _IN_ML_DTYPES)[name]: code for code, name in enumerate(_native.type_names)}
# Ingot fills the rest of their byte with the sign, and ml_dtypes does not.
_NARROW_INTEGERS = ("int4", "uint4", "int2", "uint2")
# The least number that rounds beyond float4_e2m1fn's largest, 6. That type has no infinity.
_FLOAT4_OVERFLOW = 7
_DLPACK_HOST = (1, 0)
_DLPACK_GPUS = {"cuda": 2, "hip": 10}
# In bytes.
_GPU_ALIGNMENT = 16


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    name = _native.type_names[code]
    if name in _IN_NUMPY:
        return np.dtype(_IN_NUMPY[name])
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, _IN_ML_DTYPES[name]))


def dtype_named(name: str) -> np.dtype[Any]:
    """By NumPy's name, or by that of the command line."""
    if name in _native.type_names:
        return dtype_of(_native.type_names.index(name))
    return dtype_of(_CODES[name]) if name in _CODES else np.dtype(name)


def is_in_numpy(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _IN_NUMPY.values()


def dlpack_device(device: str) -> tuple[int, int]:
    """The host's, for a device whose memory other libraries cannot use."""
    driver, _, index = device.partition(":")
    return (_DLPACK_GPUS[driver], int(index or 0)) if driver in _DLPACK_GPUS else _DLPACK_HOST


def is_on_gpu(value: Any) -> bool:
    """For another library's tensor."""
    return (
        not isinstance(value, np.ndarray)
        and hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] in _DLPACK_GPUS.values()
    )


def gpu_capsule(tensor: Any, device: str) -> Any:
    """The default stream is made to wait for the tensor."""
    kind, index = tensor.__dlpack_device__()
    if (kind, index) != dlpack_device(device):
        driver = next(name for name, each in _DLPACK_GPUS.items() if each == kind)
        raise TypeError(f"it is on {driver}:{index}, and the model on {device}")
    if hasattr(tensor, "data_ptr"):
        tensor = tensor.contiguous()
        tensor = tensor.clone() if tensor.data_ptr() % _GPU_ALIGNMENT else tensor
    return _capsule_of(tensor, stream=1 if kind == _DLPACK_GPUS["cuda"] else 0)


def _capsule_of(tensor: Any, **options: Any) -> Any:
    # PyTorch refuses to share a tensor that autograd follows, or that it has yet to conjugate.
    for step in ("detach", "resolve_conj", "resolve_neg"):
        if hasattr(tensor, step):
            tensor = getattr(tensor, step)()
    # The extension could ask for it, but a daemon thread that an exiting interpreter ends inside
    # `__dlpack__` would then abort the process.
    try:
        try:
            return tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            return tensor.__dlpack__(**options)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"it cannot be shared through DLPack: {error}") from None


def _from_dlpack(tensor: Any) -> Array:
    view, code = _native.view_of_dlpack(_capsule_of(tensor))
    return view.view(dtype_of(code))


def _whole_numbers(numbers: Any, given: Array, dtype: np.dtype[Any]) -> Array:
    # NumPy makes floats of a list that mixes kinds of numbers, which rounds large integers.
    exact = given if given.dtype.kind in "biu" else np.asarray(numbers, object)
    with contextlib.suppress(OverflowError, ValueError):
        converted = exact.astype(dtype if is_in_numpy(dtype) else np.int64).astype(dtype)
        if converted.tolist() == exact.tolist():
            return converted
    raise TypeError(f"its numbers do not all fit {dtype}")


def _rounded_numbers(given: Array, dtype: np.dtype[Any]) -> Array:
    """Rounding may change a number's last digits, but must not turn it into another kind."""
    with contextlib.suppress(OverflowError):
        if given.dtype == object:
            given = given.astype(complex if dtype.kind == "c" else float)
        converted = given.astype(dtype)
        changed = (np.isnan(converted) != np.isnan(given)) | (
            np.isinf(converted) != np.isinf(given)
        )
        if dtype.name == "float4_e2m1fn":
            changed |= np.abs(given) >= _FLOAT4_OVERFLOW
        if not changed.any():
            return converted
    raise TypeError(f"its numbers are not all within the range of {dtype}")


def _from_numbers(numbers: Any, dtype: np.dtype[Any]) -> Array:
    given = np.asarray(numbers)
    # An integer of more than 64 bits makes an array of objects.
    is_huge = given.dtype == object and all(isinstance(x, int | float) for x in given.flat)
    if given.dtype.kind not in "biufc" and not is_huge:
        raise TypeError(f"a {type(numbers).__name__} is not an array of numbers")
    if given.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"complex numbers do not fit {dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        if dtype.kind in "biu" or dtype.name in _NARROW_INTEGERS:
            return _whole_numbers(numbers, given, dtype)
        return _rounded_numbers(given, dtype)


def as_array(value: Any, dtype: DTypeLike | None = None) -> Array:
    """Shares the memory of `value` where it can. Only Python's own numbers take `dtype`."""
    if isinstance(value, np.ndarray | np.generic | DeviceTensor):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    if dtype is not None and isinstance(value, int | float | complex | list | tuple | range):
        return _from_numbers(value, np.dtype(dtype))
    return np.asarray(value)


def as_stored(array: Array) -> tuple[Array, int]:
    """The elements as the runtime takes them, in a type that NumPy has, and their type's code."""
    name = array.dtype.name
    if name not in _CODES:
        raise TypeError(f"the element type {array.dtype} is not supported")
    if name in _NARROW_INTEGERS:
        array = array.astype(np.int8)
    return as_native_bits(array), _CODES[name]


def as_native_bits(array: Array) -> Array:
    """Row-major and in this machine's byte order. A type that NumPy lacks becomes unsigned."""
    if not is_in_numpy(array.dtype):
        array = array.view(np.dtype(f"u{array.itemsize}").newbyteorder(array.dtype.byteorder))
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def type_name(dtype: np.dtype[Any]) -> str | None:
    """As on the command line."""
    return _native.type_names[_CODES[dtype.name]] if dtype.name in _CODES else None


def from_stored(stored: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.name in _NARROW_INTEGERS:
        return stored.view(np.int8).astype(dtype)
    return stored.view(dtype)


class DeviceTensor:
    """A tensor that stays on a model's device. `numpy.asarray` copies it to the host."""

    def __init__(self, handle: _native.DeviceTensor, device: str) -> None:
        self._handle = handle
        self._device = dlpack_device(device)
        code, shape = handle.layout()
        self.shape: tuple[int, ...] = shape
        self.dtype: np.dtype[Any] = dtype_of(code)

    def numpy(self) -> Array:
        stored = np.empty(self.shape, f"V{self.dtype.itemsize}")
        self._handle.read(stored)
        return from_stored(stored, self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceTensor has to be copied to the host")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        # A library that uses the GPU names its stream. Others, such as NumPy, get a copy.
        default = self._device if "stream" in options else _DLPACK_HOST
        wanted = tuple(options.get("dl_device") or default)
        if wanted != _DLPACK_HOST:
            if wanted != self._device or options.get("copy"):
                raise BufferError("a DeviceTensor is shared where it is, or copied to the host")
            return self._handle.share(*self._device, max(options.get("stream") or 0, 0))
        if options.get("copy") is False:
            raise BufferError("a DeviceTensor has to be copied to the host")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __repr__(self) -> str:
        return f"ingot.DeviceTensor(shape={self.shape}, dtype={self.dtype})"
