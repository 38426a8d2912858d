"""PyTorch ops for a KV cache in pages, which compile to Ingot's own.

Keys are [pages, heads, depth, slots], and values [pages, heads, slots, features]. Position `p` of
a text is slot `p % slots` of the page `table[text, p // slots]`. `lengths` count the positions of
each text, the new ones included. Eager mode runs the plain definitions below.
"""

import torch
from torch import Tensor


@torch.library.custom_op("ingot::write_pages", mutates_args=())
def write_pages(
    pool: Tensor, slot_axis: int, rows: Tensor, table: Tensor, lengths: Tensor
) -> Tensor:
    """`pool` with `rows` [texts, heads, count, width] at the last positions of each text."""
    result, slots, count = pool.clone(), pool.size(slot_axis), rows.size(2)
    positions = lengths[:, None] - count + torch.arange(count, device=pool.device)
    places = table.gather(1, positions // slots), positions % slots
    result.movedim(slot_axis, 1)[places] = rows.transpose(1, 2).to(pool.dtype)
    return result


@torch.library.custom_op("ingot::paged_attention", mutates_args=())
def paged_attention(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    lengths: Tensor,
    scale: float,
    soft_cap: float = 0.0,
    window: int = 0,
    key_scales: Tensor | None = None,
    value_scales: Tensor | None = None,
) -> Tensor:
    """Causal attention of `query` [texts, heads, count, depth], the last positions of each text.

    With a `window`, a query sees only so many keys. Pools of int8 have scales, as [pages, heads,
    slots, 1].
    """

    def gathered(pool: Tensor, scales: Tensor | None, text: int) -> Tensor:
        wide = pool.float() if scales is None else pool.float() * scales
        pages = wide[table[text, : -(-int(lengths[text]) // pool.size(2))]]
        rows = pages.transpose(0, 1).flatten(1, 2)[:, : lengths[text]]
        return rows.repeat_interleave(query.size(1) // pool.size(1), 0)

    results = []
    for text, own in enumerate(query.float()):
        scores = own @ gathered(keys.mT, key_scales, text).mT * scale
        scores = torch.tanh(scores / soft_cap) * soft_cap if soft_cap > 0 else scores
        positions = torch.arange(scores.size(-1), device=query.device)
        age = positions[scores.size(-1) - own.size(1) :, None] - positions
        scores = scores.masked_fill((age < 0) | (age >= (window or len(positions))), -torch.inf)
        results.append(scores.softmax(-1) @ gathered(values, value_scales, text))
    return torch.stack(results).to(query.dtype)


@write_pages.register_fake
def _(pool: Tensor, *_: object) -> Tensor:
    return torch.empty_like(pool)


@paged_attention.register_fake
def _(query: Tensor, keys: Tensor, values: Tensor, *_: object) -> Tensor:
    return query.new_empty(*query.shape[:-1], values.size(-1))
