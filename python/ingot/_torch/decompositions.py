"""Chooses PyTorch's own decompositions for the ops that the importer lacks, and for no others."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch._decomp
from torch import Tensor

from ingot import _program
from ingot._torch.text import op_name

Table = dict[torch._ops.OpOverload, Callable[..., Any]]


@functools.cache
def _supported() -> frozenset[str]:
    return frozenset(_program.run(["ops"]).split())


def is_supported(op: torch._ops.OpOverload) -> bool:
    return f"torch.{op_name(op)}" in _supported()


def _attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """Computes the weights again, so the forward pass need not give `logsumexp`."""
    given = query, key, value
    wide = torch.promote_types(query.dtype, torch.float32)
    heads, group = key.size(1), query.size(1) // key.size(1)
    gradient, query = (x.to(wide).unflatten(1, (heads, group)) for x in (gradient, query))
    key, value = (x.to(wide).unsqueeze(2) for x in (key, value))
    scale = query.size(-1) ** -0.5 if scale is None else scale

    scores = (query @ key.mT * scale).flatten(1, 2)
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    weights = torch.ops.aten._safe_softmax(scores, -1).unflatten(1, (heads, group))
    pull = gradient @ value.mT
    push = weights * (pull - (pull * weights).sum(-1, keepdim=True)) * scale
    results = (push @ key).flatten(1, 2), (push.mT @ query).sum(2), (weights.mT @ gradient).sum(2)
    # The graph may go on to view them as the kernel lays them out.
    return tuple(
        result.to(x.dtype).transpose(1, 2).contiguous().transpose(1, 2)
        for result, x in zip(results, given, strict=True)
    )


def _extreme(of_tensors: Any, of_number: Any) -> Callable[..., Tensor]:
    return lambda x, y: of_tensors(x, y) if isinstance(y, Tensor) else of_number(x, y)


_ON_ONE_TENSOR: dict[str, Callable[..., Tensor]] = {
    "addcdiv": lambda x, a, b, value=1: x + value * (a / b),
    "addcmul": lambda x, a, b, value=1: x + value * (a * b),
    "copy": lambda x, source, non_blocking=False: torch.ops.aten.copy(x, source),
    "maximum": _extreme(torch.maximum, torch.clamp_min),
    "minimum": _extreme(torch.minimum, torch.clamp_max),
    "norm": torch.linalg.vector_norm,
    "zero": torch.zeros_like,
}


def _for_each(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> list[Tensor]:
    count = next(len(each) for each in args if isinstance(each, list | tuple))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in args]
    return [function(*own, **kwargs) for own in zip(*columns, strict=True)]


def _foreach_ops() -> Table:
    """Optimizers use these ops on lists. The compiler fuses their single tensors' ops itself."""
    table: Table = {}
    for name in (each for each in dir(torch) if each.startswith("_foreach_") and each[-1] != "_"):
        packet, single = getattr(torch.ops.aten, name), name.removeprefix("_foreach_")
        if function := _ON_ONE_TENSOR.get(single) or getattr(torch, single, None):
            # In the `Tensor` overloads of these two, one vector holds a factor for each.
            kinds = set(packet.overloads()) - ({"Tensor"} if single.startswith("addc") else set())
            table |= {
                getattr(packet, kind): functools.partial(_for_each, function) for kind in kinds
            }
    return table


def decompositions(more: Mapping[Any, Callable[..., Any]]) -> Table:
    backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    table = {
        **torch._decomp.decomposition_table,
        **more,
        **_foreach_ops(),
        backward: _attention_backward,
    }
    return {
        op: rule
        for op, rule in table.items()
        if isinstance(op, torch._ops.OpOverload)
        and not op._schema.is_mutable
        and not is_supported(op)
    }


@functools.cache
def core_decompositions() -> Table:
    """Listing them takes longer than compiling a small graph."""
    return decompositions(dict(torch._decomp.core_aten_decompositions().items()))
