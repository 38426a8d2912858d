"""Users' own functions, which models call by name."""

import contextlib
import ctypes
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingot import _arrays, _native
from ingot._arrays import Array
from ingot._files import PathLike
from ingot._native import Error

_Stored = Sequence[tuple[Array, int]]
_Adder = ctypes.CFUNCTYPE(
    *[ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p], *[ctypes.c_void_p] * 2
)

# A call on another thread may still be in a function that has been replaced.
_kept: list[Any] = []
registered: set[str] = set()


def _keywords(configuration: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(attributes := json.loads(configuration or b"{}"), dict):
            return attributes
    return {"config": configuration}


def _run(
    function: Callable[..., Any], configuration: bytes, inputs: _Stored, results: _Stored
) -> None:
    # The function may keep or change its arguments, so they are copies.
    arrays = [_arrays.from_stored(x.copy(), _arrays.dtype_of(code)) for x, code in inputs]
    given = function(*arrays, **_keywords(configuration))
    given = () if given is None else given if isinstance(given, tuple | list) else (given,)
    if len(given) != len(results):
        raise ValueError(f"it gave {len(given)} results, and the model declares {len(results)}")
    for index, (value, (room, code)) in enumerate(zip(given, results, strict=True)):
        dtype = _arrays.dtype_of(code)
        array = _arrays.as_array(value, dtype)
        if array.dtype != dtype or array.shape != room.shape:
            raise ValueError(
                f"result {index} is {array.dtype}{list(array.shape)}, "
                f"and the model declares {dtype}{list(room.shape)}"
            )
        np.copyto(room, _arrays.as_stored(array)[0].view(room.dtype))


def register_custom_op(name: str, function: Callable[..., Any] | None) -> None:
    """Makes `function` the custom op `name` for the whole process. None removes it.

    It takes the inputs as NumPy arrays and the attributes as keywords, and returns the results. It
    may also be an op of `torch.library`.
    """
    if type(function).__module__.startswith(("torch._ops", "torch._library")):
        from ingot._torch.custom_ops import on_arrays

        function = on_arrays(function)
    if function is None:
        registered.discard(name)
        _native.register_custom_op(name, None)
        return
    if not callable(function):
        raise TypeError(f"a custom op must be a function, not a {type(function).__name__}")

    def call(configuration: bytes, inputs: _Stored, results: _Stored) -> str | None:
        try:
            _run(function, configuration, inputs, results)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    _kept.append(call)
    registered.add(name)
    _native.register_custom_op(name, call)


def load_custom_ops(library: PathLike) -> None:
    """Registers the ops of a shared library that defines `ingot_custom_ops`."""
    try:
        entry = ctypes.CDLL(os.path.abspath(library)).ingot_custom_ops
    except (OSError, AttributeError) as error:
        raise Error(f"cannot take custom ops from '{os.fspath(library)}': {error}") from None

    def add(name: bytes, *rest: Any) -> int | None:
        registered.add(name.decode(errors="replace"))
        return _Adder(_native.custom_op_adder)(name, *rest)

    _kept.append(_Adder(add))
    entry(_kept[-1])
