"""ONNX Runtime's `InferenceSession`: `import ingot.compat.onnxruntime as onnxruntime`."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ingot._arrays import Array
from ingot._cancel import CancelScope, SubmittedCall
from ingot._compiler import compile
from ingot._model import Model, is_available
from ingot._native import Error
from ingot._ports import Port

_DEVICES = {
    "CUDAExecutionProvider": "cuda",
    "ROCMExecutionProvider": "hip",
    "MIGraphXExecutionProvider": "hip",
    "WebGpuExecutionProvider": "webgpu",
    "CPUExecutionProvider": "cpu",
}
_TYPE_NAMES = {"float32": "float", "float64": "double"}

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Only the number of threads and the fixed dimensions have an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    dims: dict[str, int] = field(default_factory=dict)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Ingot makes these choices itself."""


class RunOptions:
    """Only `terminate` has an effect. Setting it ends the runs that were given these options."""

    def __init__(self) -> None:
        self._scope = CancelScope()

    @property
    def terminate(self) -> bool:
        return self._scope.cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._scope.cancel()
        elif self._scope.cancelled:
            self._scope = CancelScope()


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _describe(port: Port) -> NodeArg:
    element = _TYPE_NAMES.get(port.dtype.name, port.dtype.name.replace("_", ""))
    unnamed = [f"{port.name}.{axis}" for axis in range(len(port.shape))] + [""]
    shape = [None if size in unnamed else size for size in port.shape]
    return NodeArg(port.name, f"tensor({element})", shape)


def get_available_providers() -> list[str]:
    return [provider for provider, device in _DEVICES.items() if is_available(device)]


def get_device() -> str:
    return "GPU" if is_available("cuda") else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Ingot keeps no log."""


def _choose(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]) -> tuple[str, str]:
    """The first provider that can run here, and its device. The CPU is the last resort."""
    for index, provider in enumerate(providers):
        given = options[index] if index < len(options) else {}
        name, chosen = (provider, given) if isinstance(provider, str) else provider
        if name not in _DEVICES:
            continue
        number = int(chosen.get("device_id", 0))
        device = f"{_DEVICES[name]}:{number}" if number else _DEVICES[name]
        if is_available(device):
            return name, device
    return "CPUExecutionProvider", "cpu"


class InferenceSession:
    """Compiles an ONNX model, or finds it in the cache. `model` is the `ingot.Model`."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self._provider, device = _choose(providers or (), provider_options or ())
        self.model: Model = compile(
            path_or_bytes,
            device=device,
            threads=self._options.intra_op_num_threads,
            dims=getattr(self._options, "dims", {}),
        )
        self._inputs = [port.name for port in self.model.inputs]
        self._outputs = {port.name: index for index, port in enumerate(self.model.results)}

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self.model.results]

    def get_providers(self) -> list[str]:
        return [self._provider]

    def get_session_options(self) -> SessionOptions:
        return self._options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        if isinstance(run_options, RunOptions):
            with run_options._scope:
                return self.run(output_names, input_feed)
        for name in output_names or ():
            if name not in self._outputs:
                raise Error(f"there is no output '{name}'; there are: {', '.join(self._outputs)}")
        values = tuple([input_feed[name] for name in self._inputs if name in input_feed])
        if len(values) == len(input_feed) == len(self._inputs):
            results = self.model._main._call(values, {})
        else:
            results = self.model._main._call((), input_feed)
        return [results[self._outputs[name]] for name in output_names] if output_names else results

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls back from another thread, with the results or with an error's message."""

        def work() -> None:
            try:
                results, problem = self.run(output_names, input_feed, run_options), ""
            except Error as error:
                results, problem = [], str(error)
            callback(results, user_data, problem)

        SubmittedCall(self.model._instance.queue(), work)
