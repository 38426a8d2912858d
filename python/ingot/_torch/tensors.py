"""PyTorch's tensors as arrays, and back, without copies."""

from typing import Any

import torch

from ingot._arrays import Array, DeviceTensor, is_in_numpy

_NUMPY_TAKES = frozenset(
    (torch.float32, torch.float64, torch.float16, torch.int64, torch.int32, torch.bool)
)


def from_array(array: Array) -> torch.Tensor:
    if is_in_numpy(array.dtype):
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(getattr(torch, array.dtype.name))


def to_torch(array: Array | DeviceTensor, example: Any) -> Any:
    """A result as the kind of value that `example` is, and on its device."""
    is_for_gpu = isinstance(example, torch.Tensor) and example.is_cuda
    if isinstance(array, DeviceTensor):
        return torch.from_dlpack(array) if is_for_gpu else to_torch(array.numpy(), example)
    if is_for_gpu:
        return from_array(array).to(example.device)
    if not isinstance(example, torch.Tensor):
        return array.item()
    return torch.from_numpy(array) if example.dtype in _NUMPY_TAKES else from_array(array)


def from_torch(value: Any) -> Any:
    # This is quicker than DLPack, which serves for the other types.
    is_plain = getattr(value, "dtype", None) in _NUMPY_TAKES and value.is_cpu
    return value.numpy(force=True) if is_plain else value
