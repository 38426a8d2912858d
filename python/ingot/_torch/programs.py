"""Gets an `ExportedProgram` from a module or from a file."""

import os
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch
from torch.export import ExportedProgram

from ingot._files import PathLike
from ingot._native import Error


def export(module: torch.nn.Module, example_inputs: Any, dynamic_shapes: Any) -> ExportedProgram:
    """The examples are one argument, a tuple of them, or a mapping of keyword arguments."""
    if isinstance(example_inputs, Mapping):
        return torch.export.export(module, (), dict(example_inputs), dynamic_shapes=dynamic_shapes)
    args = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    return torch.export.export(module, args, dynamic_shapes=dynamic_shapes)


def load(path: PathLike) -> ExportedProgram:
    try:
        # Otherwise PyTorch unpickles whatever the archive holds.
        with (
            mock.patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"),
            open(path, "rb") as file,
        ):
            return torch.export.load(file)
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise Error(f"`torch.export.load` cannot read '{os.fspath(path)}': {reason}") from error
