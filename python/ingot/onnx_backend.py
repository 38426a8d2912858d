"""ONNX's standard backend interface. The module itself serves as a backend, as does its class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ingot._compiler import compile
from ingot._model import Model, is_available
from ingot._native import Error
from ingot._onnx_values import OnnxFunction


def _device(name: str) -> str:
    return name.lower().removesuffix(":0")


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._function = OnnxFunction(model)
        self._outputs = base.namedtupledict(
            "Outputs", [port.name for port in self._function.outputs]
        )

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else (inputs,)
            names = [port.name for port in self._function.inputs]
            if len(listed) != len(names):
                raise Error(f"the model takes {len(names)} inputs, and not {len(listed)}")
            inputs = dict(zip(names, listed, strict=True))
        return self._outputs(*self._function.run(inputs))


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the options of `ingot.compile`."""
        # ONNX's test runner passes on its tolerances.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(compile(model, device=_device(device), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        make = onnx.helper
        ports = [
            make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [make.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = make.make_model(
            make.make_graph([node], node.op_type, ports, results),
            opset_imports=[make.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return is_available(_device(device))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
