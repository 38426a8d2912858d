"""Exports a network that cannot be paged, with the cache that `transformers` gives it as state.

It takes the next `tokens` of one text and `rows`, as in networks.py. A cache of zeros, with no keys
in it, stands for the start of a text. Whether that holds for a network is tested.
"""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from transformers import cache_utils

from ingot._text.bundle import Kind
from ingot._text.networks import predict
from ingot._text.survey import PIECES, Unsuitable, agree, sample_text

# The layers of a cache that have no other state than tensors.
_PLAIN = (
    "DummyLayer",
    "DynamicLayer",
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
)
_GROWING = ("keys", "values")
_LONG_PAST = 5000


def _slots(cache: Any) -> Iterator[tuple[str, dict[Any, Any], Any]]:
    """For each tensor: a name, and the dict and key that hold it."""
    for index, layer in enumerate(cache.layers):
        for name, held in vars(layer).items():
            if isinstance(held, Tensor):
                yield f"{index}.{name}", vars(layer), name
            elif type(held) is dict:
                keys = [key for key, each in held.items() if isinstance(each, Tensor)]
                yield from ((f"{index}.{name}.{key}", held, key) for key in keys)


def _tensors(cache: Any) -> dict[str, Tensor]:
    return {name: holder[key] for name, holder, key in _slots(cache)}


def _with_tensors(template: Any, tensors: dict[str, Tensor]) -> Any:
    cache = copy.copy(template)
    cache.layers = [copy.copy(layer) for layer in template.layers]
    for layer in cache.layers:
        vars(layer).update({name: dict(x) for name, x in vars(layer).items() if type(x) is dict})
    for name, holder, key in list(_slots(cache)):
        # The others are changed in place.
        holder[key] = tensors[name] if key in _GROWING else tensors[name].clone()
    return cache


def _grows(name: str) -> bool:
    return name.endswith(_GROWING)


class _Step(torch.nn.Module):
    def __init__(self, network: Any, text: Tensor) -> None:
        super().__init__()
        self.network = network
        self.template = cache_utils.DynamicCache(config=network.config)
        for index, layer in enumerate(self.template.layers):
            # A window's mask hides the old keys that this layer would drop.
            if type(layer) is cache_utils.DynamicSlidingWindowLayer:
                self.template.layers[index] = cache_utils.DynamicLayer()
            elif type(layer).__name__ not in _PLAIN:
                raise Unsuitable(f"its cache has a {type(layer).__name__}")
        network(input_ids=text, use_cache=True, cache=self.template)

    def forward(self, tokens: Tensor, rows: Tensor, cache: dict[str, Tensor]) -> dict[str, Any]:
        own = _with_tensors(self.template, cache)
        inputs = {"input_ids": tokens, "use_cache": True, "cache": own}
        if "position_ids" in inspect.signature(self.network.forward).parameters:
            inputs["position_ids"] = torch.arange(tokens.size(1))[None] + own.get_seq_length()
        return predict(self.network, rows, **inputs) | {"cache": _tensors(own)}


def _export(step: _Step, context: int, is_serial: bool) -> ExportedProgram:
    cache = {name: x.clone() for name, x in _tensors(step.template).items()}
    past, count = Dim("past", min=0, max=context - 1), Dim("count", min=1, max=context)
    inputs = [
        (torch.ones(1, 1 if is_serial else 7, dtype=torch.int64), {} if is_serial else {1: count}),
        (torch.zeros(3, dtype=torch.int64), {0: Dim("rows", min=0)}),
        (cache, {name: {x.dim() - 2: past} if _grows(name) else {} for name, x in cache.items()}),
    ]
    examples, sizes = zip(*inputs, strict=True)
    # PyTorch cannot prove some of its own conditions on strides, which then become assertions.
    return torch.export.export(
        step, examples, dynamic_shapes=sizes, prefer_deferred_runtime_asserts_over_guards=True
    )


def _in_pieces(
    program: ExportedProgram, template: Any, pieces: tuple[Tensor, ...], past: int = 0
) -> Tensor:
    """The logits of a text, after `past` keys and values of zeros."""
    cache = {
        name: x.new_zeros((*x.shape[:-2], past, x.size(-1)) if _grows(name) else x.shape)
        for name, x in _tensors(template).items()
    }
    run, logits = program.module(), []
    for piece in pieces:
        results = run(piece, torch.arange(piece.size(1)), cache)
        cache = results["cache"]
        logits.append(results["logits"])
    return torch.cat(logits)


@torch.no_grad()
def export_with_own_cache(network: Any, context: int) -> tuple[Kind, ExportedProgram]:
    text = sample_text(network)
    expected = network(input_ids=text, use_cache=False).logits[0]

    def attempt(step: _Step, is_serial: bool) -> tuple[Kind, ExportedProgram]:
        program = _export(step, context, is_serial)
        pieces = text.split(1 if is_serial else PIECES, 1)
        if not agree(_in_pieces(program, step.template, pieces), expected):
            raise Unsuitable("it has other state than its cache")
        # Its assertions must hold beyond any window too.
        _in_pieces(program, step.template, pieces[:1], min(context - text.size(1), _LONG_PAST))
        return "serial" if is_serial else "cached", program

    try:
        step = _Step(network, text)
        # A recurrence over several tokens is a loop in Python, which exporting would write out.
        if not any(".recurrent_states" in name for name in _tensors(step.template)):
            # PyTorch's refusals have no base class of their own.
            with contextlib.suppress(Exception):
                return attempt(step, False)
        return attempt(step, True)
    except Unsuitable:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise Unsuitable(f"it does not export with its cache ({reason})") from None
