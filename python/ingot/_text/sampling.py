"""Chooses the next token from a model's logits."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ingot._arrays import Array
from ingot._native import Error

_LIMITS = {
    "temperature": (0, math.inf),
    "top_k": (0, math.inf),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "repetition_penalty": (1e-3, 1e3),
    "presence_penalty": (-100, 100),
    "frequency_penalty": (-100, 100),
}


@dataclass(frozen=True)
class Sampling:
    """They apply in this order. A `temperature` of 0 takes the likeliest token."""

    logit_bias: Mapping[int, float] = field(default_factory=dict)
    # For tokens of the prompt too, as in `transformers`.
    repetition_penalty: float = 1
    # For generated tokens, as in OpenAI's API.
    presence_penalty: float = 0
    frequency_penalty: float = 0
    temperature: float = 1
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            if not (low <= (value := getattr(self, name)) <= high and value < math.inf):
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise ValueError(f"{name} must be {bounds}, not {value}")


class Constraint(Protocol):
    def allowed(self) -> Array: ...
    def advance(self, token: int) -> None: ...
    def is_complete(self) -> bool: ...


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max()
    return shifted - np.float32(np.log(np.exp(shifted).sum(dtype=np.float64)))


def most_likely(scores: Array, count: int) -> Array:
    """Their indices, from the highest score down."""
    count = min(count, len(scores))
    best = np.argpartition(scores, -count)[len(scores) - count :]
    return best[np.lexsort((best, -scores[best]))]


class Sampler:
    def __init__(
        self, settings: Sampling, prompt: Sequence[int], constraint: Constraint | None = None
    ) -> None:
        self._settings, self._constraint = settings, constraint
        seed = settings.seed
        self._random = np.random.default_rng(None if seed is None else seed % (1 << 64))
        self._seen = set(prompt)
        self._generated: Counter[int] = Counter()

    def is_complete(self) -> bool:
        return self._constraint is not None and self._constraint.is_complete()

    def sample(self, logits: Array) -> int:
        scores = self._adjusted(logits)
        token = int(scores.argmax())
        if not np.isfinite(scores[token]):
            raise Error("no token can follow: the model's logits are not finite, or all are barred")
        if self._settings.temperature > 0:
            token = self._draw(scores, scores[token])
        self._seen.add(token)
        self._generated[token] += 1
        if self._constraint:
            self._constraint.advance(token)
        return token

    def _adjusted(self, logits: Array) -> Array:
        s, scores = self._settings, logits.copy()
        if s.logit_bias:
            scores[list(s.logit_bias)] += list(s.logit_bias.values())
        if s.repetition_penalty != 1:
            seen = [token for token in self._seen if token < len(scores)]
            own = scores[seen]
            scores[seen] = np.where(own < 0, own * s.repetition_penalty, own / s.repetition_penalty)
        if self._generated and (s.presence_penalty or s.frequency_penalty):
            counts = np.array(list(self._generated.values()))
            scores[list(self._generated)] -= s.presence_penalty + s.frequency_penalty * counts
        if self._constraint:
            allowed = np.zeros(len(scores), bool)
            known = self._constraint.allowed()[: len(scores)]
            allowed[: len(known)] = known
            scores[~allowed] = -np.inf
        return scores

    def _draw(self, scores: Array, highest: Any) -> int:
        s = self._settings
        tokens = most_likely(scores, int(s.top_k)) if s.top_k else np.arange(len(scores))
        with np.errstate(over="ignore"):
            weights = np.exp((scores[tokens] - highest).astype(np.float64) / s.temperature)
        if s.top_p < 1:
            # Those below this bound are together less than what is cut off, so they need no sort.
            total = weights.sum()
            order = np.flatnonzero(weights >= min((1 - s.top_p) * total / len(weights), 1))
            order = order[np.argsort(-weights[order], kind="stable")]
            order = order[: np.searchsorted(weights[order].cumsum(), s.top_p * total) + 1]
            tokens, weights = tokens[order], weights[order]
        sums = np.where(weights >= s.min_p, weights, 0).cumsum()
        return int(tokens[np.searchsorted(sums, self._random.random() * sums[-1], side="right")])
