"""Inputs with hard numbers in them, laid out in memory in awkward ways."""

import math
import random
from dataclasses import dataclass

import torch

FLOATS = [torch.float32] * 5 + [torch.float16, torch.bfloat16] * 2 + [torch.float64]
OTHERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
# There is no -1, since dividing the lowest integer by it crashes eager mode.
NUMBERS = [0, 1, 2, -2, 3, -7, 300, 70000, True, 0.0, 0.1, 0.3, 0.5, 1.7, -1.7, 1e-5, 70000.0]
NUMBERS += [math.inf, -math.inf]


def _sprinkle(x, values, generator, share=0.1):
    picks = torch.randint(len(values), x.shape, generator=generator)
    chosen = torch.rand(x.shape, generator=generator) < share
    return torch.where(chosen, torch.tensor(values, dtype=x.dtype)[picks], x)


# Each takes a vector of normally distributed f64, and a generator.
KINDS = {
    "normal": lambda x, g: x,
    "whole": lambda x, g: (x * 3).round(),
    "wide": lambda x, g: x * 200,
    "non-finite": lambda x, g: _sprinkle(x, [math.nan, math.inf, -math.inf], g),
    "outliers": lambda x, g: _sprinkle(x, [3e4, -1e6, 3e9, 1e-12], g),
    "offset": lambda x, g: x + 1e4,
    "zeros": lambda x, g: x * (torch.arange(len(x)) // 5 % 3 == 0),
    "cancelling": lambda x, g: x + 1e4 * (-1) ** torch.arange(len(x)),
    "the scalars": lambda x, g: _sprinkle(x, NUMBERS, g, 0.7),
}

# Each gives the shape to allocate for a shape, and the view of that which the program gets.
LAYOUTS = {
    "row-major": (lambda shape: shape, lambda x, shape: x),
    "transposed": (lambda shape: shape[::-1], lambda x, shape: x.permute([*range(x.ndim)][::-1])),
    "strided": (lambda shape: [*shape, 2], lambda x, shape: x[..., 1]),
    "offset": (lambda shape: [2, *shape], lambda x, shape: x[1]),
    "expanded": (lambda shape: shape[1:], lambda x, shape: x.expand(shape)),
    "conjugate": (lambda shape: shape, lambda x, shape: x.conj()),
}


@dataclass
class Input:
    shape: list  # None stands for the size that changes from call to call.
    dtype: torch.dtype
    kind: str
    layout: str
    seed: int

    @classmethod
    def choose(cls, dice: random.Random, sizes):
        shape = dice.choice([sizes] * 5 + [sizes[1:], sizes[-1:], [*sizes[:-1], 1], []])
        dtype = dice.choice(FLOATS * 2 + OTHERS + [torch.complex64])
        # Eager mode's own complex kernels disagree with each other about infinities.
        kind = dice.choice(["normal", "whole"] if dtype.is_complex else list(KINDS))
        layout = dice.choice(["row-major"] * 4 + list(LAYOUTS))
        return cls(shape, dtype, kind, layout, dice.getrandbits(32))

    def make(self, size):
        """The tensor that owns the memory, and the view of it."""
        shape = [size if each is None else each for each in self.shape]
        allocated, view = LAYOUTS[self.layout]
        generator = torch.Generator().manual_seed(self.seed + size)
        x = torch.randn(math.prod(allocated(shape)), dtype=torch.float64, generator=generator)
        x = KINDS[self.kind](x, generator)
        if self.dtype.is_complex:
            x = torch.complex(x, x.flip(0))
        elif not self.dtype.is_floating_point:
            x = (x * 2).nan_to_num(0, 2**31 - 1, -(2**31)).long()
        whole = x.view(allocated(shape)).to(self.dtype, copy=True)
        return whole, view(whole, shape)
