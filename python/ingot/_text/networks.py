"""Exports a network of `transformers` in the form that the engine calls.

It takes `tokens` [texts, count], and `rows`, which are positions in the flattened tokens. It gives
the `logits` of those rows, and the last `hidden` states of all. A paged network also takes the
`table` and `lengths` of its texts, and a vector whose length is the number of pages to be `added`.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from ingot._text.bundle import PAGE_SIZE, Kind
from ingot._text.survey import Layer, attending_by
from ingot.torch_ops import paged_attention, write_pages


class Exported(NamedTuple):
    kind: Kind
    program: ExportedProgram
    context: int


def predict(network: Any, rows: Tensor, **inputs: Any) -> dict[str, Tensor]:
    results = {}

    def pick_rows(_: Any, arguments: tuple[Tensor, ...]) -> Tensor:
        states = arguments[0]
        # Any streams that predict later tokens follow the one that predicts the next.
        results["hidden"] = states.flatten(0, -3)
        return states.flatten(0, -2)[rows][(None,) * (states.dim() - 2)]

    with network.get_output_embeddings().register_forward_pre_hook(pick_rows):
        logits = network(**{"use_cache": False} | inputs).logits
    return {"logits": logits[0], **results}


class _Whole(torch.nn.Module):
    def __init__(self, network: Any, generates: bool) -> None:
        super().__init__()
        self.network, self.generates = network, generates

    def forward(self, tokens: Tensor, rows: Tensor) -> dict[str, Tensor]:
        if self.generates:
            return predict(self.network, rows, input_ids=tokens)
        return {"hidden": self.network(input_ids=tokens).last_hidden_state}


def _as_bytes(x: Tensor) -> tuple[Tensor, Tensor]:
    """The codes, and a scale for each position of each head."""
    scales = x.abs().amax(-1, keepdim=True) / 127
    return (x / scales.clamp_min(torch.finfo(x.dtype).tiny)).round().to(torch.int8), scales


class _Paged(torch.nn.Module):
    def __init__(self, network: Any, layers: list[Layer]) -> None:
        super().__init__()
        self.network, self.layers = network, layers

    def forward(
        self,
        tokens: Tensor,
        rows: Tensor,
        table: Tensor,
        lengths: Tensor,
        added: Tensor,
        pools: dict[str, Tensor],
    ) -> dict[str, Any]:
        pools = {
            name: torch.cat([pool, pool.new_zeros(added.size(0), *pool.shape[1:])])
            for name, pool in pools.items()
        }
        layers = enumerate(self.layers)

        def write(name: str, slot_axis: int, x: Tensor) -> Tensor:
            pools[name] = write_pages(pools[name], slot_axis, x, table, lengths)
            return pools[name]

        def attend(_: Any, query: Tensor, key: Tensor, value: Tensor, *__: Any, **___: Any) -> Any:
            index, layer = next(layers)
            stored, scales = [], []
            for name, slot_axis, x in ((f"{index}.keys", 3, key), (f"{index}.values", 2, value)):
                if pools[name].dtype == torch.int8:
                    x, own = _as_bytes(x)
                    scales.append(write(f"{name}.scales", 2, own))
                elif pools[name].dtype == torch.float16:
                    x = x.clamp(-torch.finfo(torch.float16).max, torch.finfo(torch.float16).max)
                stored.append(write(name, slot_axis, x))
            settings = layer.scale, layer.soft_cap, layer.window
            mixed = paged_attention(query, *stored, table, lengths, *settings, *scales)
            return mixed.transpose(1, 2).contiguous(), None

        count = tokens.size(1)
        inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        inputs["position_ids"] = lengths[:, None] - count + torch.arange(count)
        with attending_by(self.network, attend, lambda **_: None):
            return predict(self.network, rows, **inputs) | {"pools": pools}


def _integers(*shape: int) -> Tensor:
    return torch.ones(shape, dtype=torch.int64)


def export_whole(network: Any, context: int, generates: bool) -> ExportedProgram:
    sizes = {1: Dim.DYNAMIC(max=context)}, {0: Dim.DYNAMIC}
    examples = _integers(1, 7), _integers(3)
    return torch.export.export(_Whole(network, generates), examples, dynamic_shapes=sizes)


def export_paged(network: Any, layers: list[Layer], dtype: torch.dtype) -> ExportedProgram:
    pools = {}
    for index, layer in enumerate(layers):
        shapes = {"keys": (layer.depth, PAGE_SIZE), "values": (PAGE_SIZE, layer.features)}
        for name, shape in shapes.items():
            pools[f"{index}.{name}"] = torch.zeros(6, layer.heads, *shape, dtype=dtype)
            if dtype == torch.int8:
                pools[f"{index}.{name}.scales"] = torch.zeros(6, layer.heads, PAGE_SIZE, 1)
    texts, pages = Dim.DYNAMIC, Dim("pages", min=0)
    inputs = [
        (_integers(2, 7), {0: texts, 1: Dim.DYNAMIC}),
        (_integers(3), {0: Dim.DYNAMIC}),
        (_integers(2, 4), {0: texts, 1: Dim.DYNAMIC}),
        (_integers(2), {0: texts}),
        (torch.zeros(5, dtype=torch.bool), {0: Dim("added", min=0)}),
        (pools, {name: {0: pages} for name in pools}),
    ]
    examples, sizes = zip(*inputs, strict=True)
    return torch.export.export(_Paged(network, layers), examples, dynamic_shapes=sizes)
