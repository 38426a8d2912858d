"""Splits a training step into its two passes, and chooses how they hand tensors on."""

import operator
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import default_partition
from torch.utils.checkpoint import CheckpointPolicy

from ingot._torch.views import hint, is_view

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
# Fewer channels fill no vector.
_MANY_CHANNELS = 8


def _tensor_of(node: fx.Node) -> torch.Tensor | None:
    """Its result, or the first of several."""
    value = node.meta.get("val")
    first = value[0] if isinstance(value, tuple | list) and value else value
    return first if isinstance(first, torch.Tensor) else None


def _images(graph: fx.Graph) -> set[fx.Node]:
    """The results of convolutions, and what follows them with the same axes."""
    found: set[fx.Node] = set()
    for node in graph.nodes:
        example = _tensor_of(node)
        if example is None or example.dim() not in _CHANNELS_LAST or is_view(node):
            continue
        follows = not found.isdisjoint(node.all_input_nodes)
        if follows or node.target is torch.ops.aten.convolution.default:
            found.add(node)
    return found


def _save_with_channels_last(forward: fx.GraphModule, backward: fx.GraphModule, shown: int) -> None:
    """Convolutions compute images in that order, and compute their gradients from them so too.

    The first `shown` results of `forward` are the model's own, whose strides stay.
    """
    output = forward.graph.output_node()
    results = list(output.args[0])
    taken = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    images = _images(forward.graph) - set(results[:shown])
    for index, saved in enumerate(results):
        if saved not in images or saved.name not in taken:
            continue
        example, given = saved.meta["val"], taken[saved.name]
        if hint(example.shape[1]) < _MANY_CHANNELS or not example.is_contiguous():
            continue
        options = {"memory_format": _CHANNELS_LAST[example.dim()]}
        with forward.graph.inserting_before(output):
            results[index] = forward.graph.call_function(
                torch.ops.aten.clone.default, (saved,), options
            )
        results[index].meta = saved.meta | {"val": example.clone(**options)}
        # The ops of the backward pass see the strides that they were traced with.
        with backward.graph.inserting_after(list(taken.values())[-1]):
            restored = backward.graph.call_function(
                torch.ops.aten.clone.default, (), {"memory_format": torch.contiguous_format}
            )
        given.replace_all_uses_with(restored)
        restored.args, restored.meta = (given,), given.meta
        given.meta = given.meta | {"val": results[index].meta["val"]}
    output.args = (tuple(results),)
    forward.recompile()
    backward.recompile()


def partition(
    joint: fx.GraphModule, *args: Any, num_fwd_outputs: int, **kwargs: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    """A checkpointed region keeps its random numbers."""
    for node in joint.graph.nodes:
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            for kept in (node, *(x for x in node.users if x.target is operator.getitem)):
                kept.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    forward, backward = default_partition(joint, *args, num_fwd_outputs=num_fwd_outputs, **kwargs)
    _save_with_channels_last(forward, backward, num_fwd_outputs)
    return forward, backward
