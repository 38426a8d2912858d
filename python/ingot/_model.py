"""A compiled module on a device, and its functions."""

import functools
import json
import operator
import os
import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, SupportsIndex

from ingot import _arrays, _native, _program
from ingot._arrays import Array, DeviceTensor
from ingot._cancel import SubmittedCall, scopes
from ingot._files import Contents, PathLike, contents_of, write_whole
from ingot._native import Error
from ingot._parameters import ParameterFiles, Parameters, parameter_files, parameter_flags
from ingot._ports import Binder, Port, is_nested
from ingot._references import Origin


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    threads: int = 0
    parameters: ParameterFiles = ()
    # The files serve several models, so this one need not use them all.
    shares_parameters: bool = False

    def __post_init__(self) -> None:
        if not 0 <= operator.index(self.threads) < 1 << 32:
            raise ValueError(f"threads must be 0, for every core, or more; not {self.threads}")

    def flags(self) -> list[str]:
        flags = [f"--device={self.device}", f"--threads={self.threads}"]
        return flags + parameter_flags(self.parameters)


class ModuleFile:
    """A verified module. Its bytes are in memory of its own, which no file backs."""

    def __init__(self, module: _native.Module) -> None:
        self.module = module
        self.contents = module.contents().data.toreadonly()

    @classmethod
    def read(cls, path: PathLike) -> "ModuleFile":
        return cls(_native.Module.from_file(os.fsencode(path)))

    @classmethod
    def copy_of(cls, contents: Contents) -> "ModuleFile":
        return cls(_native.Module.from_memory(contents))


class _Instance:
    """What a model's functions share. It opens the device on first use."""

    def __init__(self, file: ModuleFile, placement: Placement) -> None:
        self.file = file
        self.placement = placement
        self.native: _native.Instance | None = None
        # Each process has its own of these, because other threads do not outlive a fork.
        self._locks: dict[int, threading.Lock] = {}
        self._queues: dict[int, ThreadPoolExecutor] = {}

    def open(self) -> _native.Instance:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self.native is None:
                where = self.placement
                files = [(scope, os.fsencode(path)) for scope, path in where.parameters]
                self.native = _native.Instance(
                    self.file.module, where.device, where.threads, files, where.shares_parameters
                )
            return self.native

    def queue(self) -> ThreadPoolExecutor:
        return self._queues.setdefault(os.getpid(), ThreadPoolExecutor(1, "ingot"))

    def upload(self, stored: tuple[Array, int]) -> _native.DeviceTensor:
        return (self.native or self.open()).upload(*stored)


def _is_on_device(value: Any) -> bool:
    return isinstance(value, DeviceTensor) or _arrays.is_on_gpu(value)


class Results(tuple[Any, ...]):
    """The results of a call: a tuple that also takes a result's name as an index."""

    names: ClassVar[tuple[str, ...]] = ()
    _positions: ClassVar[dict[str, int]] = {}

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._positions:
            raise KeyError(f"there is no result '{key}'; there are: {', '.join(self.names)}")
        return super().__getitem__(self._positions[key])

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_results, (self.names, tuple(self))


@functools.cache
def _results_type(names: tuple[str, ...]) -> type[Results]:
    positions = {name: index for index, name in reversed(list(enumerate(names)))}
    return type("Results", (Results,), {"names": names, "_positions": positions})


def _make_results(names: tuple[str, ...], values: tuple[Any, ...]) -> Results:
    return _results_type(names)(values)


def _ports(described: Iterable[tuple[Any, ...]]) -> tuple[Port, ...]:
    return tuple(Port(name, _arrays.dtype_of(code), shape) for name, code, shape in described)


class _NotOnTheHost(Exception):
    """An argument of a plain call turned out to be nested, or on the device."""


class Function:
    """One function of a model. Any number of threads may call it at once."""

    def __init__(self, instance: _Instance, index: int, signature: tuple[Any, ...]) -> None:
        name, *ports = signature
        inputs, results = map(_ports, ports)
        self.name: str = name
        self.inputs: tuple[Port, ...] = inputs
        self.results: tuple[Port, ...] = results
        self._instance = instance
        self._index = index
        self._binder = Binder(name, inputs)
        self._tuple = _results_type(tuple(port.name for port in results))
        self._retyped = [i for i, port in enumerate(results) if not _arrays.is_in_numpy(port.dtype)]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Returns the one result, or `Results`: on the device if an input is, or else as arrays."""
        results = self._call(args, kwargs)
        return results[0] if len(results) == 1 else self._tuple(results)

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Starts a call, after those submitted earlier. Leave its inputs alone until it ends."""
        return SubmittedCall(self._instance.queue(), functools.partial(self, *args, **kwargs))

    def profile(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """What `ingot bench --profile --json` reports, from a copy of the model in a new state."""
        values = self._bind(args, kwargs) if args or kwargs else ()
        arrays = [self._array(index, value) for index, value in enumerate(values)]
        with tempfile.TemporaryDirectory(prefix="ingot-") as name:
            folder = Path(name)
            write_whole(folder / "module", self._instance.file.contents)
            flags = [*self._instance.placement.flags(), *_program.input_flags(folder, arrays, {})]
            command = ["bench", "module", f"--function={self.name}", *flags]
            return json.loads(_program.run([*command, "--profile", "--json"], folder=folder))

    def __repr__(self) -> str:
        inputs, results = (", ".join(map(str, ports)) for ports in (self.inputs, self.results))
        return f"{self.name}({inputs}) -> ({results})"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (Model(self._instance.file, self._instance.placement), self.name)

    def _bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        return self._binder.bind(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
        native = self._instance.native or self._instance.open()
        if kwargs or len(args) != len(self.inputs):
            args = self._bind(args, kwargs)
        try:
            results = native.call(self._index, args, self._stored_if_plain, scopes.get())
        except _NotOnTheHost:
            results = None
        if results is None:
            args = self._bind(args, {})
            if any(map(_is_on_device, args)):
                return self._call_on_device(native, args)
            results = native.call(self._index, args, self._stored, scopes.get())
        for index in self._retyped:
            results[index] = _arrays.from_stored(results[index], self.results[index].dtype)
        return results

    def _call_on_device(self, native: _native.Instance, values: tuple[Any, ...]) -> list[Any]:
        handles = [self._on_device(native, index, x) for index, x in enumerate(values)]
        results = native.call_on_device(self._index, handles, scopes.get())
        return [DeviceTensor(each, self._instance.placement.device) for each in results]

    def _on_device(self, native: _native.Instance, index: int, value: Any) -> _native.DeviceTensor:
        if isinstance(value, DeviceTensor):
            return value._handle
        if not _arrays.is_on_gpu(value):
            return native.upload(*self._stored(index, value))
        try:
            return native.wrap(_arrays.gpu_capsule(value, self._instance.placement.device))
        except TypeError as error:
            raise self._unusable(index, error) from None

    def _unusable(self, index: int, error: Exception) -> Error:
        name = self.inputs[index].name
        return Error(f"input {index}{f' ({name})' if name else ''} cannot be used: {error}")

    def _array(self, index: int, value: Any) -> Array:
        try:
            return _arrays.as_array(value, self.inputs[index].dtype)
        except (TypeError, ValueError) as error:
            raise self._unusable(index, error) from None

    def _stored(self, index: int, value: Any) -> tuple[Array, int]:
        try:
            return _arrays.as_stored(self._array(index, value))
        except TypeError as error:
            raise self._unusable(index, error) from None

    def _stored_if_plain(self, index: int, value: Any) -> tuple[Array, int]:
        if _is_on_device(value) or is_nested(value):
            raise _NotOnTheHost
        return self._stored(index, value)


class Model:
    """A compiled model with its own state. `ingot.compile` and `ingot.load` make one.

    Calling it calls its only function, or else `main`; `model[name]` gives any function.
    """

    def __init__(
        self, file: ModuleFile, placement: Placement, origin: Origin | None = None
    ) -> None:
        self._instance = _Instance(file, placement)
        self._origin = origin or Origin(weights=placement.parameters)
        signatures = enumerate(file.module.signatures())
        self._functions = [Function(self._instance, *each) for each in signatures]
        self._by_name = {function.name: function for function in self._functions}

    @functools.cached_property
    def _main(self) -> Function:
        return self._functions[self._instance.file.module.find_function("")]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._main(*args, **kwargs)

    def __getitem__(self, name: str) -> Function:
        found = self._by_name.get(name)
        return found or self._functions[self._instance.file.module.find_function(name)]

    def __iter__(self) -> Iterator[str]:
        """The names of the functions."""
        return iter(self._by_name)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._main.inputs

    @property
    def results(self) -> tuple[Port, ...]:
        return self._main.results

    @property
    def device(self) -> str:
        return self._instance.placement.device

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._main.submit(*args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self._main.profile(*args, **kwargs)

    def fork(self) -> "Model":
        """A model that shares this one's code and weights, and starts with a copy of its state."""
        other = self.__copy__()
        other._instance.native = self._instance.open().fork()
        return other

    def state(self) -> dict[str, Array]:
        """A copy of the tensors that it keeps from call to call."""
        ports, arrays = self._state_ports, self._instance.open().read_state()
        return {
            port.name: _arrays.from_stored(x, port.dtype)
            for port, x in zip(ports, arrays, strict=True)
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes what `state` gave. Its dynamic sizes may have changed, as by slicing."""
        names = [port.name for port in self._state_ports]
        if odd := sorted(set(names) ^ set(state), key=str):
            lacks = "this" if odd[0] in names else "the model's"
            raise Error(f"{lacks} state has no tensor '{odd[0]}'")
        try:
            arrays = [_arrays.as_array(state[port.name], port.dtype) for port in self._state_ports]
            stored = [_arrays.as_stored(array) for array in arrays]
        except (TypeError, ValueError) as error:
            raise Error(f"the state cannot be used: {error}") from None
        self._instance.open().write_state(stored)

    def save_state(self, path: PathLike) -> None:
        """Writes a file that only a model with the same weights takes up."""
        self._origin.refuse_to_overwrite(path)
        write_whole(path, self._instance.open().save_state().data)

    def load_state(self, path: PathLike) -> None:
        self._instance.open().load_state(bytes(contents_of(path)))

    @functools.cached_property
    def _state_ports(self) -> tuple[Port, ...]:
        return _ports(self._instance.file.module.state())

    def seed(self, seed: int) -> None:
        """Restarts the model's random ops: the same seed and calls give the same numbers."""
        if not 0 <= operator.index(seed) < 1 << 64:
            raise ValueError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
        self._instance.open().seed(operator.index(seed))

    def to_device(self, array: Any) -> DeviceTensor:
        """Copies an array to the model's device, for any number of calls."""
        return DeviceTensor(
            self._instance.upload(_arrays.as_stored(_arrays.as_array(array))), self.device
        )

    def save(self, path: PathLike) -> None:
        """Writes the module file, for `ingot.load`, the command line and the C API."""
        self._origin.refuse_to_overwrite(path)
        write_whole(path, self._instance.file.contents)

    def __bytes__(self) -> bytes:
        return bytes(self._instance.file.contents)

    def __copy__(self) -> "Model":
        """It shares the code and the weights, and starts with a new state."""
        return Model(self._instance.file, self._instance.placement, self._origin)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        contents = self._instance.file.contents
        carried = pickle.PickleBuffer(contents) if int(protocol) >= 5 else bytes(contents)
        where = self._instance.placement
        return _unpickle, (carried, where.device, where.threads, where.parameters)

    def __repr__(self) -> str:
        return f"<ingot.Model on {self.device}: {'; '.join(map(repr, self._functions))}>"


def _unpickle(contents: Any, device: str, threads: int, parameters: ParameterFiles) -> Model:
    return Model(ModuleFile.copy_of(memoryview(contents)), Placement(device, threads, parameters))


def load(
    module: PathLike | bytes | bytearray | memoryview,
    *,
    device: str = "cpu",
    threads: int = 0,
    parameters: Parameters = (),
) -> Model:
    """Opens a compiled module, from its path or its bytes. Load only those that you trust.

    `threads` at 0 is one for each usable core. `parameters` are safetensors, GGUF or IRPA files, or
    a mapping from scopes to them.
    """
    is_path = isinstance(module, str | os.PathLike)
    file = ModuleFile.read(module) if is_path else ModuleFile.copy_of(bytes(module))  # type: ignore[arg-type]
    model = Model(file, Placement(device, threads, parameter_files(parameters)))
    model._instance.open()
    return model


def is_available(device: str) -> bool:
    try:
        _native.check_device(device)
    except Error:
        return False
    return True


def devices() -> list[str]:
    """The devices that can run here."""
    return [name for name in _native.device_names if is_available(name)]
