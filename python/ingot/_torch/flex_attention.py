"""Writes `flex_attention` out as ATen ops, from which the compiler raises its own attention."""

from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._guards import detect_fake_mode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from ingot._torch.decompositions import core_decompositions


def _for_each_score(
    function: Any, scores: tuple[Tensor, ...], indices: list[Tensor], captured: Any
) -> Tensor:
    for axis in reversed(range(len(indices))):
        own = [0 if index == axis else None for index in range(len(indices))]
        function = torch.vmap(function, (*[0] * len(scores), *own, *[None] * len(captured)))
    with TransformGetItemToIndex():
        return function(*scores, *indices, *captured)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Any,
    block_mask: tuple[Any, ...],
    scale: float,
    kernel_options: Any,
    score_buffers: Any = (),
    mask_buffers: Any = (),
) -> tuple[Tensor, ...]:
    """The result, and each row's log-sum-exp and largest score, both to the base 2."""
    wide = torch.promote_types(query.dtype, torch.float32)
    group = query.size(1) // key.size(1)
    key, value = (x.to(wide).repeat_interleave(group, 1) for x in (key, value))
    scores = query.to(wide) @ key.mT * scale
    indices = [torch.arange(size, device=query.device) for size in scores.shape]
    kept = _for_each_score(block_mask[-1], (), indices, mask_buffers)
    scores = torch.where(
        kept, _for_each_score(score_mod, (scores,), indices, score_buffers), -torch.inf
    )
    result = torch.ops.aten._safe_softmax(scores, -1) @ value
    to_base_two = 1.4426950408889634
    return result.to(query.dtype), scores.logsumexp(-1) * to_base_two, scores.amax(-1) * to_base_two


def written_out(module: fx.GraphModule, node: fx.Node) -> tuple[fx.GraphModule, list[fx.Node]]:
    """A graph that computes `node`, and the nodes that it takes."""
    inputs = [
        x
        for x in node.all_input_nodes
        if not isinstance(getattr(module, str(x.target), None), fx.GraphModule)
    ]
    examples = [x.meta["val"] for x in inputs]

    def attend(*values: Any) -> tuple[Tensor, ...]:
        given = dict(zip(inputs, values, strict=True))
        arguments = tree_map_only(
            fx.Node, lambda x: given[x] if x in given else getattr(module, x.target), node.args
        )
        return _attend(*arguments)[: len(tree_leaves(node.meta["val"]))]

    with detect_fake_mode(examples), torch.no_grad():
        return make_fx(torch.func.functionalize(attend), core_decompositions())(*examples), inputs
