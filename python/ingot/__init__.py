"""Compiles machine-learning models ahead of time, and runs them.

model = ingot.compile("model.onnx")
y = model(x)
"""

from typing import Any

from ingot._arrays import DeviceTensor
from ingot._cache import clear_cache
from ingot._cancel import CancelScope
from ingot._compiler import compile, verify
from ingot._custom_ops import load_custom_ops, register_custom_op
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
    "load_custom_ops",
    "register_custom_op",
    "verify",
]


def __getattr__(name: str) -> Any:
    """`LanguageModel` needs packages that the rest does not, so it is imported on first use."""
    if name != "LanguageModel":
        raise AttributeError(f"module 'ingot' has no attribute '{name}'")
    from ingot._text.extras import require

    require("generate")
    from ingot._text.language_model import LanguageModel

    return LanguageModel
