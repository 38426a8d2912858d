"""Compiles machine-learning models ahead of time, and runs them.

model = ingot.compile("model.onnx")
y = model(x)
"""

from ingot._arrays import DeviceTensor
from ingot._cache import clear_cache
from ingot._cancel import CancelScope
from ingot._compiler import compile, verify
from ingot._model import Function, Model, Results, devices, load
from ingot._native import Cancelled, DeadlineExceeded, Error
from ingot._native import version as __version__
from ingot._ports import Port
from ingot.compat.onnxruntime import InferenceSession

__all__ = [
    "CancelScope",
    "Cancelled",
    "DeadlineExceeded",
    "DeviceTensor",
    "Error",
    "Function",
    "InferenceSession",
    "Model",
    "Port",
    "Results",
    "__version__",
    "clear_cache",
    "compile",
    "devices",
    "load",
    "verify",
]
