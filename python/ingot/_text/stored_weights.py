"""Hands weights to the compiler as small as their files have them.

`transformers` loads them as f32, renamed, and with rows in its own order. So a weight is recognized
by its contents, which leaves no way to get a wrong one.
"""

from pathlib import Path

import numpy as np
import torch

from ingot import _native
from ingot._torch.text import Encoder, Text, Value, type_of

# Those that the compiler reads. Weights in any other become floats.
_GGUF_FORMATS = {"q2_k", "q3_k", "q4_0", "q4_1", "q4_k", "q5_0", "q5_1", "q5_k", "q6_k", "q8_0"}
_GGUF_FORMATS |= {"iq4_nl", "iq4_xs", "mxfp4", "tq2_0"}


def _in_sixteen_bits(text: Text, weight: torch.Tensor) -> Value | None:
    for dtype in (torch.bfloat16, torch.float16):
        if torch.equal((narrow := weight.to(dtype)).float(), weight):
            return text.apply("aten._to_copy", type_of(weight), narrow, torch.float32)
    return None


class _GgufRows:
    def __init__(self, path: Path) -> None:
        import gguf

        # By the hash of a row's floats, in each format.
        self._blocks: dict[str, dict[bytes, np.ndarray]] = {}
        for tensor in gguf.GGUFReader(path).tensors:
            if (name := tensor.tensor_type.name.lower()) in _GGUF_FORMATS:
                rows = np.asarray(tensor.data).reshape(-1, tensor.data.shape[-1])
                floats = gguf.dequantize(rows, tensor.tensor_type)
                self._blocks.setdefault(name, {}).update(zip(_hashes(floats), rows, strict=True))

    def encode(self, text: Text, weight: torch.Tensor) -> Value | None:
        for axes in (weight, weight.mT):
            hashes = _hashes(axes.flatten(0, -2).contiguous().numpy())
            for name, rows in self._blocks.items():
                if all(each in rows for each in hashes):
                    data = torch.from_numpy(np.stack([rows[each] for each in hashes]))
                    x = text.apply("ingot.gguf_blocks", type_of(axes), data, name, list(axes.shape))
                    return x if axes is weight else text.apply("aten.mT", type_of(weight), x)
        return None


def _hashes(rows: np.ndarray) -> list[bytes]:
    return [_native.digest(row, 0) for row in rows]


def encoder_for(path: Path) -> Encoder:
    """`path` is a folder or a GGUF file."""
    blocks = None if path.is_dir() else _GgufRows(path)

    def encode(text: Text, weight: torch.Tensor) -> Value | None:
        if weight.dim() < 2 or weight.dtype != torch.float32:
            return None
        weight = weight.detach()
        return (blocks and blocks.encode(text, weight)) or _in_sixteen_bits(text, weight)

    return encode
