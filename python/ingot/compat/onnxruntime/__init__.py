"""ONNX Runtime's Python API on Ingot: `import ingot.compat.onnxruntime as onnxruntime`."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ingot._native import Error
from ingot.compat.onnxruntime import errors
from ingot.compat.onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ingot.compat.onnxruntime.providers import (
    get_all_providers,
    get_available_providers,
    get_device,
)
from ingot.compat.onnxruntime.session import InferenceSession, ModelMetadata, NodeArg
from ingot.compat.onnxruntime.values import IOBinding, OrtValue

# The release of ONNX Runtime whose API this follows. Libraries check it.
__version__ = "1.32.0"
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


def set_default_logger_severity(*args: Any, **kwargs: Any) -> None:
    """Ingot keeps no log, sends no telemetry, and finds a GPU's libraries itself."""


set_default_logger_verbosity = disable_telemetry_events = preload_dlls = set_default_logger_severity


def _add_module(name: str, contents: Mapping[str, Any], folders: list[str]) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(contents)
    if "." in name:
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, module)
    return module


def install() -> None:
    """Makes `import onnxruntime` give Ingot from now on, for libraries that cannot be edited.

    If ONNX Runtime is installed, its tools in plain Python can still be imported.
    """
    if loaded := sys.modules.get("onnxruntime"):
        if loaded.InferenceSession is InferenceSession:
            return
        raise Error("onnxruntime has been imported already; call `install` before that")
    real = importlib.util.find_spec("onnxruntime")
    folders = list(real.submodule_search_locations or ()) if real else []
    api = {name: globals()[name] for name in __all__}
    native = api | {name: value for name, value in vars(errors).items() if name[0].isupper()}
    _add_module("onnxruntime", api, folders)
    _add_module("onnxruntime.capi", {}, [f"{folder}/capi" for folder in folders])
    for name in ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"):
        _add_module(f"onnxruntime.capi.{name}", native, [])
