"""Exports a network that cannot be paged, with the cache that `transformers` gives it as state.

It takes the next `tokens` of one text and `rows`, as in networks.py. Each export is tested against
the plain network.
"""

from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from ingot._text.memory import Memory
from ingot._text.networks import Exported, predict
from ingot._text.survey import PIECES, Unsuitable, agree, sample_text

_LONG_PAST = 5000
# Of a cache that cannot grow. Each token goes through all of it.
_MOST_CAPACITY = 4096


class _Step(torch.nn.Module):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.network, self.reading = memory.network, memory.reading

    def forward(self, tokens: Tensor, rows: Tensor, cache: dict[str, Tensor]) -> dict[str, Any]:
        cache = dict(cache)
        with self.reading(tokens, cache) as inputs:
            results = predict(self.network, rows, **inputs)
        return results | {"cache": cache}


def _export(memory: Memory, context: int, is_serial: bool) -> ExportedProgram:
    cache = {name: x.clone() for name, x in memory.tensors.items()}
    past, count = Dim("past", min=0, max=context - 1), Dim("count", min=1, max=context)
    lengths = {name: {x.dim() - 2: past} if memory.grows(name) else {} for name, x in cache.items()}
    inputs = [
        (torch.ones(1, 1 if is_serial else 7, dtype=torch.int64), {} if is_serial else {1: count}),
        (torch.zeros(3, dtype=torch.int64), {0: Dim("rows", min=0, max=3 if is_serial else None)}),
        (cache, lengths),
    ]
    examples, sizes = zip(*inputs, strict=True)
    # PyTorch cannot prove some of its own conditions on strides, which then become assertions.
    return torch.export.export(
        _Step(memory),
        examples,
        dynamic_shapes=sizes,
        prefer_deferred_runtime_asserts_over_guards=True,
    )


def _in_pieces(
    program: ExportedProgram, memory: Memory, pieces: tuple[Tensor, ...], past: int = 0
) -> Tensor:
    """The logits of a text, after `past` keys and values of zeros."""
    cache = {
        name: x.new_zeros((*x.shape[:-2], past, x.size(-1)) if memory.grows(name) else x.shape)
        for name, x in memory.tensors.items()
    }
    cache["length"] += past
    run, logits = program.module(), []
    for piece in pieces:
        results = run(piece, torch.arange(piece.size(1)), cache)
        cache = results["cache"]
        logits.append(results["logits"])
    return torch.cat(logits)


@torch.no_grad()
def export_with_own_cache(network: Any, context: int) -> Exported:
    text = sample_text(network)
    expected = network(input_ids=text, use_cache=False).logits[0]

    def attempt(is_serial: bool, capacity: int | None = None) -> Exported:
        memory = Memory(network, text, capacity)
        # A recurrence over several tokens is a loop in Python, which exporting would write out.
        if memory.is_recurrent and not is_serial:
            raise Unsuitable("it is recurrent")
        program = _export(memory, context, is_serial)
        pieces = text.split(1 if is_serial else PIECES, 1)
        if not agree(_in_pieces(program, memory, pieces), expected):
            raise Unsuitable("it has other state than its cache")
        # Its assertions must hold beyond any window too.
        if not capacity:
            _in_pieces(program, memory, pieces[:1], min(context - text.size(1), _LONG_PAST))
        return Exported("serial" if is_serial else "cached", program, capacity or context)

    # The fastest first. With fixed sizes, a network's branches on lengths always go the same way.
    for is_serial, capacity in (False, None), (True, None), (True, min(context, _MOST_CAPACITY)):
        try:
            return attempt(is_serial, capacity)
        except Unsuitable as error:
            reason = str(error)
        except Exception as error:  # PyTorch's refusals have no base class of their own.
            reason = f"it does not export with its cache ({' '.join(str(error).split())[:200]})"
    raise Unsuitable(reason)
