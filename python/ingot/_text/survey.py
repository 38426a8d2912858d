"""Finds out whether a network can use a paged KV cache, by running it with its attention replaced.

It can if its tokens meet nowhere but in causal attention, and if it takes their positions from its
argument. Then a text gives the same results in pieces as it does whole.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.masking_utils import sdpa_mask

_NAME = "ingot"
PIECES = (5, 1, 3)
# As a share of the largest element. The two runs differ only in the order of their sums.
_TOLERANCE = 1e-3
# Arguments of attention that change nothing in it.
_HARMLESS = ("position_ids", "cache_position")


class Unsuitable(Exception):
    """A network cannot have some kind of cache. Its text is a reason that follows `because`."""


@dataclass(frozen=True)
class Layer:
    """One call of attention. It has `heads` of keys and values, and a `window` of 0 sees all."""

    heads: int
    depth: int
    features: int
    scale: float
    soft_cap: float
    window: int


@contextlib.contextmanager
def attending_by(
    network: Any, attend: Callable[..., Any], mask: Callable[..., Any]
) -> Iterator[None]:
    """Puts these in the place of the network's own functions."""
    transformers.AttentionInterface.register(_NAME, attend)
    transformers.AttentionMaskInterface.register(_NAME, mask)
    network.set_attn_implementation(_NAME)
    try:
        yield
    finally:
        network.set_attn_implementation("eager")


def _window_of(arguments: dict[str, Any], context: int) -> int:
    def row(position: int) -> Tensor:
        function = {name: arguments[name] for name in ("mask_function", "use_vmap")}
        return sdpa_mask(1, 1, context, position, allow_is_causal_skip=False, **function).flatten()

    window, keys = int(row(context - 1).sum()), torch.arange(context)
    for position in {0, 1, window - 1, window, window + 1, context // 3, context // 2, context - 1}:
        seen = (keys <= position) & (keys > position - window)
        if 0 <= position < context and not torch.equal(row(position), seen):
            raise Unsuitable("its mask is not causal, or a sliding window")
    return window if window < context else 0


class _Run:
    """Takes a text through the network piece by piece, with a plain KV cache."""

    def __init__(self, network: Any, context: int, pieces: list[Tensor]) -> None:
        self.layers: list[Layer] = []
        # The queries, keys and values of each layer, for the whole text so far.
        self.operands: list[list[Tensor]] = []
        self._context = context
        self._windows: dict[Tensor, int] = {}
        logits, start = [], 0
        with attending_by(network, self._attend, self._mask):
            for piece in pieces:
                self.layers = []
                positions = torch.arange(start, start := start + piece.size(1))[None]
                inputs = {"position_ids": positions, "attention_mask": torch.ones_like(piece)}
                logits.append(network(input_ids=piece, use_cache=False, **inputs).logits)
        self.logits = torch.cat(logits, 1)

    def _mask(self, **arguments: Any) -> Tensor:
        marker = torch.ones(1, 1, 1, 1, dtype=torch.bool)
        self._windows[marker] = _window_of(arguments, self._context)
        return marker

    def _attend(
        self,
        module: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Any,
        **more: Any,
    ) -> tuple[Tensor, None]:
        window = next((n for mask, n in self._windows.items() if mask is attention_mask), None)
        if window is None:
            raise Unsuitable("it makes a mask of its own")
        for name, each in more.items():
            if isinstance(each, Tensor) and name not in _HARMLESS:
                raise Unsuitable(f"its attention takes `{name}`")
        scale = more.get("scaling") or query.size(-1) ** -0.5
        sizes = key.size(1), key.size(-1), value.size(-1)
        layer = Layer(*sizes, float(scale), float(more.get("softcap") or 0), window)
        index, new = len(self.layers), [query, key, value]
        self.layers.append(layer)
        if index == len(self.operands):
            self.operands.append([x[:, :, :0] for x in new])
        self.operands[index] = [
            torch.cat(pair, 2) for pair in zip(self.operands[index], new, strict=True)
        ]

        group = query.size(1) // layer.heads
        keys, values = (x.repeat_interleave(group, 1) for x in self.operands[index][1:])
        scores = query @ keys.mT * layer.scale
        if layer.soft_cap:
            scores = torch.tanh(scores / layer.soft_cap) * layer.soft_cap
        positions = torch.arange(keys.size(2))
        age = positions[-query.size(2) :, None] - positions
        scores = scores.masked_fill((age < 0) | (age >= (window or self._context)), -torch.inf)
        return (scores.softmax(-1) @ values).transpose(1, 2).contiguous(), None


def agree(a: Tensor, b: Tensor) -> bool:
    return bool((a - b).abs().max() <= _TOLERANCE * b.abs().max())


def sample_text(network: Any) -> Tensor:
    vocabulary = network.get_input_embeddings().num_embeddings
    return torch.randint(vocabulary, (1, sum(PIECES)), generator=torch.Generator().manual_seed(0))


def predicts_from_last_token(network: Any) -> bool:
    """Some networks generate in another way, such as by filling in a blank after the text."""
    text = sample_text(network)
    inputs = {"input_ids": text, "attention_mask": torch.ones_like(text), "use_cache": False}
    generated = network.generate(
        **inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True
    )
    return agree(network(**inputs).logits[:, -1], generated.logits[0])


@torch.no_grad()
def survey(network: Any, context: int) -> list[Layer]:
    if not network.is_backend_compatible():
        raise Unsuitable("`transformers` does not let its attention be replaced")
    tokens = sample_text(network)
    expected = network(input_ids=tokens, use_cache=False).logits
    try:
        whole = _Run(network, context, [tokens])
        in_pieces = _Run(network, context, list(tokens.split(PIECES, 1)))
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise Unsuitable(f"it fails with another attention ({error})") from None
    if not whole.layers or not agree(whole.logits, expected):
        raise Unsuitable("its attention is not the usual one")
    tensors = (
        [run.logits, *(x for each in run.operands for x in each)] for run in (in_pieces, whole)
    )
    if in_pieces.layers != whole.layers or not all(map(agree, *tensors)):
        raise Unsuitable("it has other state than keys and values")
    return whole.layers
