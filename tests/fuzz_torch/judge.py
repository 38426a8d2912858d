"""Decides whether rounding explains a difference from eager mode, for each element by itself.

The program runs again in eager mode, with noise of the size of a rounding error on the operands and
results of each op that may round in more than one way. An element may be off by a few times the
most that this moves it. So the bound follows the element's own terms, and what comes from exact ops
alone, such as views, casts, comparisons and single products, has to be equal.
"""

import itertools

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

NOISY_RUNS = 24
# In units of the type's epsilon, and of the largest change that the noise causes.
NOISE, MARGIN = 2, 4


def _names(text):
    return frozenset(text.split())


# These round in one way only, or not at all.
COPIES = _names("""
    clone copy _to_copy _unsafe_view fill zero cat stack flip roll tril triu repeat index gather
    index_select index_fill index_put masked_fill where constant_pad_nd reflection_pad1d
    replication_pad1d sort nonzero argmax argmin any all count_nonzero isnan isinf nan_to_num
    eq ne lt le gt ge logical_and logical_xor logical_not neg abs sign floor ceil round trunc
    copysign full_like ones_like zeros_like empty_like new_zeros new_empty new_empty_strided
    threshold
    hardshrink upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d _local_scalar_dense
""")
ARITHMETIC = _names("add sub rsub mul div floor_divide reciprocal fmod remainder frac leaky_relu")
# These are exact too, but either of 0 and -0 may win.
EXTREMES = _names("""
    maximum minimum fmax amax amin max min cummax clamp clamp_min relu hardtanh softshrink
    max_pool2d_with_indices
""")
# Eager mode adds a small number to 1 in these, which loses digits even in f64. Each gives the size
# that the loss is relative to, from the first operand.
CANCELLING = {"gelu": abs, "gelu_backward": abs, "_log_softmax": torch.ones_like}
CANCELLATION = 1e-14


def _is_inexact(x):
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _widened(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64, copy=True)


class Noise(TorchDispatchMode):
    """Run 0 has no noise, and even runs compute each inexact op in f64."""

    def __init__(self, run):
        super().__init__()
        self._run = run
        self._generator = torch.Generator().manual_seed(run)
        self._exact = COPIES | ARITHMETIC

    def for_backward(self):
        """A compiled graph may add up gradients in another order, and by other formulas."""
        self._exact = COPIES
        return self

    def _uniform(self, x):
        return torch.rand(x.shape, dtype=torch.float64, generator=self._generator) * 2 - 1

    def _shaken(self, x, dtype):
        size = NOISE * torch.finfo(dtype).eps * (self._run > 0)
        if x.is_complex():
            return x + x.abs() * torch.complex(self._uniform(x), self._uniform(x)) * size
        return x * (1 + self._uniform(x) * size)

    def _operand(self, x):
        if not _is_inexact(x):
            return x.clone()
        shaken = self._shaken(_widened(x), x.dtype)
        if self._run % 2 == 0:
            return shaken
        # A strided operand takes eager mode's scalar loop, which can treat NaN unlike its vectors.
        return torch.stack([shaken.to(x.dtype)] * (1 + self._run % 4 // 2), -1)[..., 0]

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__.rstrip("_")
        tensors = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor)]
        # With `alpha` there is a product and a sum, which may be fused.
        is_compound = "alpha" in kwargs or any(x.is_complex() for x in tensors)
        is_exact = name in (COPIES if is_compound else self._exact)
        if op.is_view or is_exact or not tensors:
            return op(*args, **kwargs)
        if name not in EXTREMES:
            shaken_args, shaken_kwargs = tree_map_only(torch.Tensor, self._operand, (args, kwargs))
        results = op(*args, **kwargs)
        shaken = results if name in EXTREMES else op(*shaken_args, **shaken_kwargs)
        for result, other in zip(tree_leaves(results), tree_leaves(shaken), strict=True):
            if _is_inexact(result):
                if name not in EXTREMES:
                    other = self._shaken(_widened(other), result.dtype)
                if name == "sigmoid" and result.is_complex() and self._run % 2 == 0:
                    # Eager mode's exp(-z) overflows to NaN where the true value is exp(z).
                    z = shaken_args[0]
                    other = torch.where(z.real < -80, z.exp(), other)
                if name in CANCELLING:
                    other += self._uniform(other) * CANCELLING[name](args[0]) * CANCELLATION
                result.copy_(torch.where((other == 0) & (self._uniform(other) > 0), -other, other))
        return results


def _same(a, b):
    return (a == b) | (a.isnan() & b.isnan())


def _unexplained(actual, expected, noisy):
    """A mask of the elements of `actual` that are wrong."""
    wrong = ~_same(actual, expected)
    bound = torch.zeros(actual.shape, dtype=torch.float64)
    for other in noisy:
        wrong &= ~_same(actual, other)
        change = (_widened(other) - _widened(expected)).abs()
        bound = torch.maximum(bound, torch.where(_same(other, expected), 0, change))
    # Where rounding decides between a number, an infinity and NaN, any value can come out.
    error = (_widened(actual) - _widened(expected)).abs()
    return wrong & bound.isfinite() & ~((error <= MARGIN * bound) & (bound > 0))


def _aliases(seen):
    pairs = itertools.combinations([name for name in seen if seen[name].numel() > 0], 2)
    return {(a, b) for a, b in pairs if torch._C._is_alias_of(seen[a], seen[b])}


def find_difference(actual, expected, run_with_noise):
    """Takes tensors by name, and a function from a Noise to such tensors. None if they agree."""
    noisy = []
    for name, ours in actual.items():
        theirs = expected[name]
        if ours.dtype != theirs.dtype:
            return f"{name} is {ours.dtype}, not {theirs.dtype}"
        if ours.shape == theirs.shape and _same(ours, theirs).all():
            continue
        noisy = noisy or [run_with_noise(Noise(run)) for run in range(NOISY_RUNS)]
        others = [each[name] for each in noisy]
        if any(other.shape != theirs.shape for other in others):
            continue
        if ours.shape != theirs.shape:
            return f"{name} has the shape {list(ours.shape)}, not {list(theirs.shape)}"
        if (wrong := _unexplained(ours, theirs, others)).any():
            return (
                f"{name} is wrong in {int(wrong.sum())} of {wrong.numel()} elements, first at"
                f" {wrong.nonzero()[0].tolist()}: {ours[wrong][:4].tolist()},"
                f" not {theirs[wrong][:4].tolist()}"
            )
    if pairs := _aliases(actual) ^ _aliases(expected):
        return f"only one of the two modes shares memory between {sorted(pairs)}"
    return None


def find_repetition(draws):
    """Two of these random tensors that start with more equal numbers than chance allows."""
    for (a, x), (b, y) in itertools.combinations(draws.items(), 2):
        length = min(x.numel(), y.numel())
        x, y = (_widened(each).flatten()[:length] for each in (x, y))
        if (length >= 64 or len(x.real.unique()) >= 12) and torch.equal(x, y):
            return f"{a} and {b} are the same numbers"
    return None
