"""Interpolation with the pixels that eager mode picks.

`torch.compile` decomposes these ops before a back end sees them, and its decompositions differ from
eager mode's kernels at some scales. So these take their place while a graph is traced.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, _AutoDispatchBelowAutograd
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format

aten = torch.ops.aten

# Eager mode has a kernel of its own for images up to this height plus width.
_SMALL_IMAGE = 128

Sizes = Sequence[Any] | None


def _axes(x: Tensor, sizes: Sizes, scales: Sizes) -> list[tuple[int, Any, float | None]]:
    """Each spatial axis, with its new size and its scale."""
    sizes = upsample_compute_output_size(x.shape, sizes, scales)
    return list(zip(range(2, x.ndim), sizes, scales or [None] * len(sizes), strict=True))


def _positions(size: Any, offset: float, step: Any, dtype: torch.dtype) -> Tensor:
    """(i + offset) * step in f64, with the step rounded to `dtype`."""
    pixels = torch.arange(size, dtype=torch.float64, device="cpu")
    return (pixels + offset) * pixels.new_full((), step, dtype=dtype)


def _is_channels_last(x: Tensor) -> bool:
    """Whether eager mode takes its kernel for that layout."""
    layout = suggest_memory_format(x)
    is_dense = layout != torch.contiguous_format and x.is_contiguous(memory_format=layout)
    return is_dense and x.size(1) > 3


def _nearest(x: Tensor, sizes: Sizes, scales: Sizes, *, from_centres: bool) -> Tensor:
    axes, layout = _axes(x, sizes, scales), suggest_memory_format(x)
    # The kernel for these images works in f32, and ignores a scale that keeps or doubles a size.
    is_special = _is_channels_last(x) or (
        len(axes) == 2 and axes[0][1] + axes[1][1] <= _SMALL_IMAGE
    )
    dtype = torch.float64 if x.dtype == torch.float64 and not is_special else torch.float32
    for axis, size, scale in axes:
        length = x.size(axis)
        is_odd = scale and not from_centres and scale != int(scale)
        if is_odd and is_special and (size == length or size == 2 * length):
            scale = None
        source = _positions(size, from_centres / 2, 1 / scale if scale else length / size, dtype)
        if from_centres and not is_special:
            source = (source - 0.5).to(dtype) + 0.5
        x = x.index_select(axis, source.float().long().clamp(max=length - 1))
    return x.contiguous(memory_format=layout)


def _linear(x: Tensor, sizes: Sizes, align_corners: bool, scales: Sizes) -> Tensor:
    dtype = torch.promote_types(x.dtype, torch.float32)
    y = x.to(dtype, copy=True)
    for axis, size, scale in reversed(_axes(x, sizes, scales)):
        length = x.size(axis)
        if size == length:
            continue
        if align_corners:
            source = _positions(size, 0, (length - 1) / torch.sym_max(size - 1, 1), dtype).to(dtype)
        else:
            source = _positions(size, 0.5, 1 / scale if scale else length / size, dtype)
            source = (source - 0.5).to(dtype).clamp(min=0)
        before = source.long().clamp(max=length - 1)
        after = (before + 1).clamp(max=length - 1)
        weight = (source - before).clamp(0, 1).view(-1, *[1] * (x.ndim - 1 - axis))
        y = y.index_select(axis, before) * (1 - weight) + y.index_select(axis, after) * weight
    return y.to(x.dtype).contiguous(memory_format=suggest_memory_format(x))


def _smooth(
    x: Tensor, sizes: Sizes, align_corners: bool, scales: Sizes, *, op: torch._ops.OpOverload
) -> Tensor:
    is_cubic = op is aten.upsample_bicubic2d.default
    if x.is_floating_point() and not is_cubic:
        return _linear(x, sizes, align_corners, scales)
    sizes = upsample_compute_output_size(x.shape, sizes, scales)
    # Integers have no gradient, so they can bypass the decomposition and go to the importer.
    with contextlib.nullcontext() if x.is_floating_point() else _AutoDispatchBelowAutograd():
        return op(x, sizes, align_corners, *(scales or ()))


def _nearest_if_layout_matters(x: Tensor, sizes: Sizes, scales: Sizes) -> Any:
    is_odd = any(scale != int(scale) for scale in scales or ())
    if is_odd and _is_channels_last(x):
        return _nearest(x, sizes, scales, from_centres=False)
    return NotImplemented


# `torch.export` leaves these ops to the importer, which does not know the layout.
FOR_EXPORT = dict.fromkeys(
    (aten.upsample_nearest2d.vec, aten.upsample_nearest3d.vec), _nearest_if_layout_matters
)
_RULES: dict[str, Callable[..., Tensor]] = {
    **{f"upsample_nearest{n}d": partial(_nearest, from_centres=False) for n in "123"},
    **{f"_upsample_nearest_exact{n}d": partial(_nearest, from_centres=True) for n in "123"},
    **{
        f"upsample_{kind}": partial(_smooth, op=getattr(aten, f"upsample_{kind}").default)
        for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")
    },
}


@contextlib.contextmanager
def interpolating_as_eager() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for name, rule in _RULES.items():
            op = getattr(aten, name).vec
            undo.callback(op._dispatch_cache.clear)
            undo.callback(op.py_kernels.update, dict(op.py_kernels))
            op.py_kernels[DispatchKey.Autograd] = rule
            op.py_kernels[DispatchKey.CompositeImplicitAutograd] = rule
            op._dispatch_cache.clear()
        yield
