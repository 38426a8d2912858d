"""`iree.runtime`: IREE's sequence of loading a module and calling it."""

import json
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ingot import _native, _program
from ingot._arrays import Array, as_array
from ingot._files import PathLike, write_whole
from ingot._model import Function, Model, ModuleFile, Placement, devices
from ingot._native import Error
from ingot.compat.iree.parameters import ParameterIndex as ParameterIndex
from ingot.compat.iree.parameters import ParameterProvider as ParameterProvider
from ingot.compat.iree.parameters import save_archive_file as save_archive_file

_CPU_DRIVERS = ("local-sync", "local-task")


class VmInstance:
    """Holds nothing: Ingot has no state that modules share."""


@dataclass(frozen=True)
class HalDevice:
    name: str
    threads: int = 0


def get_device(device_uri: str, cache: bool = True) -> HalDevice:
    driver, _, number = device_uri.partition("://")
    if driver in _CPU_DRIVERS:
        return HalDevice("cpu", 1 if driver == "local-sync" else 0)
    name = f"{driver}:{number}" if number else driver
    _native.check_device(name)
    return HalDevice(name)


@dataclass(frozen=True)
class HalDriver:
    name: str

    def create_default_device(self) -> HalDevice:
        return get_device(self.name)

    def create_device(self, device_id: int) -> HalDevice:
        return get_device(f"{self.name}://{device_id}")


def get_driver(device_uri: str) -> HalDriver:
    return HalDriver(device_uri.partition("://")[0])


def query_available_drivers() -> list[str]:
    return sorted([*_CPU_DRIVERS, *(name for name in devices() if name != "cpu")])


class Config:
    def __init__(self, driver_name: str | None = None, *, device: HalDevice | None = None) -> None:
        self.device = device or get_device(driver_name or "local-task")
        self.vm_instance = VmInstance()
        self.default_vm_modules = (create_hal_module(self.vm_instance, self.device),)


@dataclass(frozen=True)
class _HalModule:
    device: HalDevice


@dataclass(frozen=True)
class _ParametersModule:
    providers: tuple[ParameterProvider, ...]


def create_hal_module(instance: VmInstance, device: HalDevice) -> _HalModule:
    return _HalModule(device)


def create_io_parameters_module(
    instance: VmInstance, *providers: ParameterProvider
) -> _ParametersModule:
    return _ParametersModule(providers)


class VmModule:
    def __init__(self, file: ModuleFile) -> None:
        self._file = file
        self.name = file.module.name()
        self.function_names = [name for name, _, _ in file.module.signatures()]

    @classmethod
    def copy_buffer(cls, instance: VmInstance, buffer: Any, **options: Any) -> "VmModule":
        return cls(ModuleFile.copy_of(bytes(buffer)))

    from_buffer = from_flatbuffer = wrap_buffer = copy_buffer

    @classmethod
    def mmap(cls, instance: VmInstance, filepath: PathLike, **options: Any) -> "VmModule":
        return cls(ModuleFile.read(filepath))


class DeviceArray(np.ndarray[Any, Any]):
    """An array in host memory. `ingot.Model.to_device` keeps one on a GPU."""

    def to_host(self) -> Array:
        return self.view(np.ndarray)

    @property
    def is_host_accessible(self) -> bool:
        return True


def asdevicearray(
    device: HalDevice, a: Any, dtype: DTypeLike | None = None, **options: Any
) -> DeviceArray:
    return np.array(as_array(a, dtype), dtype, order="C").view(DeviceArray)


def _invoker(function: Function) -> Callable[..., Any]:
    def invoke(*args: Any, **kwargs: Any) -> Any:
        results = [each.view(DeviceArray) for each in function._call(args, kwargs)]
        return results[0] if len(results) == 1 else tuple(results) or None

    return invoke


class BoundModule:
    def __init__(self, vm_module: VmModule, model: Model) -> None:
        self.vm_module = vm_module
        self.name = vm_module.name
        self._functions = {name: _invoker(model[name]) for name in model}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._functions:
            raise KeyError(f"'{self.name}' has no function '{name}': {', '.join(self._functions)}")
        return self._functions[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in vars(self).get("_functions", ()):
            raise AttributeError(f"the module has no function '{name}'")
        return self._functions[name]


class BoundModules(dict[str, BoundModule]):
    def __getattr__(self, name: str) -> BoundModule:
        if name not in self:
            raise AttributeError(f"there is no module '{name}'; there are: {', '.join(self)}")
        return self[name]


AnyModule = VmModule | _HalModule | _ParametersModule


class SystemContext:
    def __init__(
        self, vm_modules: Iterable[AnyModule] | None = None, config: Config | None = None
    ) -> None:
        self.config = config or Config()
        self.instance = self.config.vm_instance
        self.modules = BoundModules()
        self._device = self.config.device
        self._providers: list[ParameterProvider] = []
        self.add_vm_modules(vm_modules or ())

    def add_vm_modules(self, vm_modules: Iterable[AnyModule]) -> None:
        modules = list(vm_modules)
        # A lone program must use all of the weights that are given with it.
        programs = sum(isinstance(each, VmModule) for each in modules)
        is_shared = programs > 1 or bool(self.modules or self._providers)
        for module in modules:
            self._add(module, is_shared)

    def add_vm_module(self, vm_module: AnyModule) -> None:
        self.add_vm_modules([vm_module])

    def _add(self, vm_module: AnyModule, is_shared: bool) -> None:
        if isinstance(vm_module, _HalModule):
            self._device = vm_module.device
        elif isinstance(vm_module, _ParametersModule):
            self._providers += vm_module.providers
        elif vm_module.name in self.modules:
            raise ValueError(f"the context has a module '{vm_module.name}' already")
        else:
            self.modules[vm_module.name] = BoundModule(vm_module, self._load(vm_module, is_shared))

    def _load(self, vm_module: VmModule, is_shared: bool) -> Model:
        # The runtime maps the files, which keeps them once they are removed.
        with tempfile.TemporaryDirectory(prefix="ingot-") as scratch:
            files = [(each.scope, path) for each in self._providers for path in each.files(scratch)]
            placement = Placement(self._device.name, self._device.threads, tuple(files), is_shared)
            model = Model(vm_module._file, placement)
            model._instance.open()
            return model


def load_vm_modules(*vm_modules: AnyModule, config: Config | None = None) -> list[Any]:
    """One item for each module. Those that only name a device or weights come back as they are."""
    context = SystemContext(vm_modules, config)
    return [context.modules[m.name] if isinstance(m, VmModule) else m for m in vm_modules]


def load_vm_module(vm_module: VmModule, config: Config | None = None) -> BoundModule:
    return load_vm_modules(vm_module, config=config)[0]


def _config(driver: str | None, backend: str | None) -> Config:
    if backend and backend not in ("llvm-cpu", "vmvx"):
        return Config(backend.removesuffix("-spirv"))
    return Config(driver)


def load_vm_flatbuffer(
    vm_flatbuffer: bytes, *, driver: str | None = None, backend: str | None = None
) -> BoundModule:
    module = VmModule.copy_buffer(VmInstance(), vm_flatbuffer)
    return load_vm_module(module, _config(driver, backend))


def load_vm_flatbuffer_file(
    path: PathLike, *, driver: str | None = None, backend: str | None = None
) -> BoundModule:
    return load_vm_module(VmModule.mmap(VmInstance(), path), _config(driver, backend))


class BenchmarkResult(NamedTuple):
    benchmark_name: str
    time: str
    cpu_time: str
    iterations: str
    user_counters: str


class BenchmarkToolError(Error):
    """The benchmark failed."""


def benchmark_module(
    module: VmModule | PathLike,
    entry_function: str | None = None,
    inputs: Iterable[Any] = (),
    timeout: float | None = None,
    **kwargs: Any,
) -> list[BenchmarkResult]:
    """Inputs are arrays, or values as on the command line. Other keywords are the tool's flags."""
    with tempfile.TemporaryDirectory(prefix="ingot-") as name:
        folder = Path(name)
        path = folder / "module" if isinstance(module, VmModule) else module
        if isinstance(module, VmModule):
            write_whole(folder / "module", module._file.contents)
        flags = [f"--module={path}", f"--function={entry_function or ''}"]
        flags += [f"--{flag}={value}" for flag, value in kwargs.items()]
        for index, value in enumerate(inputs):
            if not isinstance(value, str):
                value = _program.saved_value(folder / f"{index}.npy", as_array(value))
            flags.append(f"--input={value}")
        try:
            text = _program.run(
                [*flags, "--benchmark_format=json"], name="iree-benchmark-module", timeout=timeout
            )
        except Error as error:
            raise BenchmarkToolError(str(error)) from None
    return [
        BenchmarkResult(
            row["name"],
            f"{row['real_time']:.3g} {row['time_unit']}",
            f"{row['cpu_time']:.3g} {row['time_unit']}",
            str(row["iterations"]),
            f"items_per_second={row['items_per_second']:.6g}/s",
        )
        for row in json.loads(text)["benchmarks"]
    ]
