"""`InferenceSession`."""

import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingot import _arrays
from ingot._cancel import SubmittedCall
from ingot._compiler import compile
from ingot._model import Model
from ingot._native import Cancelled, Error
from ingot._onnx_values import OnnxFunction
from ingot._ports import Port
from ingot.compat.onnxruntime.errors import InvalidArgument, NoSuchFile
from ingot.compat.onnxruntime.options import RunOptions, SessionOptions
from ingot.compat.onnxruntime.providers import Provider, choose
from ingot.compat.onnxruntime.values import IOBinding, OrtValue, plain, tensor_type


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _describe(port: Port, kinds: Mapping[str, Any]) -> NodeArg:
    kind, own = kinds.get(port.name, {}).get("kind"), tensor_type(port.dtype)
    if kind == "maps":
        key = "string" if str in map(type, kinds[port.name]["keys"]) else "int64"
        return NodeArg(port.name, f"seq(map({key},{own}))", [])
    if kind == "sequence":
        return NodeArg(port.name, f"seq({own})", [])
    unnamed = [f"{port.name}.{axis}" for axis in range(len(port.shape))] + [""]
    shape = [None if size in unnamed else size for size in port.shape]
    return NodeArg(port.name, "tensor(string)" if kind else own, shape)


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
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        if is_path and not os.path.exists(path_or_bytes):
            raise NoSuchFile(f"cannot open '{os.fsdecode(path_or_bytes)}': there is no such file")
        self._source = os.path.abspath(path_or_bytes) if is_path else path_or_bytes
        self._model_path = os.fspath(path_or_bytes) if is_path else None
        self._model_bytes = None if is_path else path_or_bytes
        self._sess_options = options = sess_options or SessionOptions()
        if options.optimized_model_filepath:
            raise Error("Ingot cannot honour optimized_model_filepath; use `session.model.save`")
        if options.enable_profiling:
            warnings.warn(
                "enable_profiling has no effect; use `session.model.profile`", stacklevel=2
            )
        self._threads = options.intra_op_num_threads
        self._dims = dict(getattr(options, "dims", {}))
        self._initializers = {k: plain(v) for k, v in getattr(options, "initializers", {}).items()}
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._device, self._provider_options = choose(providers or (), provider_options or ())
        self._variants: dict[tuple[frozenset[str], bool], OnnxFunction] = {}
        self._function = self._variant(frozenset(self._initializers))
        self.model: Model = self._function.model
        self._outputs = {port.name: index for index, port in enumerate(self._function.outputs)}
        self._overridable = {each["name"] for each in self._function.about.get("overridable", ())}

    def _variant(self, overrides: frozenset[str], independent_dims: bool = False) -> OnnxFunction:
        """The model with these initializers as inputs. Each is compiled on its first use."""
        while (overrides, independent_dims) not in self._variants:
            try:
                model = compile(
                    self._source,
                    device=self._device,
                    threads=self._threads,
                    dims=self._dims,
                    override=sorted(overrides),
                    independent_dims=independent_dims,
                )
                self._variants[overrides, independent_dims] = OnnxFunction(model)
            except Error as error:
                # ONNX Runtime ignores a size for a dimension that the model lacks.
                unknown = re.search(r'there is no dynamic dimension "(.*)";', str(error))
                if not unknown or self._dims.pop(unknown[1], None) is None:
                    raise
        return self._variants[overrides, independent_dims]

    def get_inputs(self) -> list[NodeArg]:
        ports = [port for port in self._function.inputs if port.name not in self._initializers]
        return [_describe(port, self._function.input_kinds) for port in ports]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port, self._function.output_kinds) for port in self._function.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [
            NodeArg(each["name"], tensor_type(_arrays.dtype_named(each["type"])), each["shape"])
            for each in self._function.about["overridable"]
        ]

    def get_modelmeta(self) -> ModelMetadata:
        about: dict[str, Any] = self._function.about | {
            "custom_metadata_map": dict(self._function.about["metadata"])
        }
        return ModelMetadata(*(about[name] for name in ModelMetadata.__dataclass_fields__))

    def get_providers(self) -> list[str]:
        return list(self._provider_options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another device."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        return ""

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def _needs_independent_dims(self, feed: Mapping[str, Any]) -> bool:
        sizes: dict[Any, int] = {}
        return any(
            sizes.setdefault(name, size) != size
            for port in self._function.inputs
            for name, size in zip(
                port.shape, getattr(feed.get(port.name), "shape", ()), strict=False
            )
            if isinstance(name, str)
        )

    def _run_variant(self, feed: Mapping[str, Any]) -> list[Any]:
        feed = self._initializers | {name: plain(value) for name, value in feed.items()}
        overrides = frozenset(self._initializers.keys() | (self._overridable & feed.keys()))
        return self._variant(overrides, self._needs_independent_dims(feed)).run(feed)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        if isinstance(run_options, RunOptions):
            with run_options._scope:
                return self.run(output_names, input_feed)
        for name in output_names or ():
            if name not in self._outputs:
                raise InvalidArgument(
                    f"there is no output '{name}'; there are: {', '.join(self._outputs)}"
                )
        if self._initializers or (self._overridable and self._overridable & input_feed.keys()):
            results = self._run_variant(input_feed)
        else:
            try:
                results = self._function.run(input_feed)
            except Error as error:
                if isinstance(error, Cancelled) or not self._needs_independent_dims(input_feed):
                    raise
                results = self._run_variant(input_feed)
        return [results[self._outputs[name]] for name in output_names] if output_names else results

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: plain(value) for name, value in input_dict_ort_values.items()}
        return list(map(OrtValue, self.run(output_names, feed, run_options)))

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._outputs:
            raise InvalidArgument("no output is bound")
        iobinding._take(self.run(list(iobinding._outputs), iobinding._inputs, run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[np.ndarray[Any, Any]], Any, str], None],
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
