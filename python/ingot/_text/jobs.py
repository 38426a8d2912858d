"""The work that the engine does on one text: continuing it, scoring it or embedding it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ingot._arrays import Array
from ingot._model import Model
from ingot._text.pages import Page
from ingot._text.sampling import Sampler, log_softmax, most_likely
from ingot._text.tokens import Decoder, StopStrings


@dataclass(frozen=True)
class Token:
    id: int
    # The text that is complete with it. That can be none, or include that of earlier tokens.
    text: str = ""
    # From the model's own distribution, if they were asked for. `top` has tokens and theirs.
    logprob: float | None = None
    top: tuple[tuple[int, float], ...] = ()
    # For the last token: `stop`, or `length` if it has reached a limit.
    finish: Literal["stop", "length"] | None = None


def _scored(token: int, logits: Array, count: int | None) -> dict[str, Any]:
    if count is None:
        return {}
    logprobs = log_softmax(logits)
    top = tuple((int(each), float(logprobs[each])) for each in most_likely(logprobs, count))
    return {"logprob": float(logprobs[token]), "top": top}


class Job:
    """The engine's thread calls `emit` with each result, or an exception, and at last with None."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self.tokens = list(tokens)
        self.prompt_length = len(tokens)
        self.emit: Callable[[Any], None] = lambda _: None
        # Any thread may set it, to cancel the job.
        self.is_over = False
        # The tokens that are in the cache, their pages, and how many of them were found there.
        self.read = 0
        self.pages: list[Page] = []
        self.reused: int | None = None
        # In place of pages: a copy of the model, whose state has read those tokens.
        self.model: Model | None = None

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read

    @property
    def reusable(self) -> int:
        """The tokens at its start that it needs no results for."""
        raise NotImplementedError

    def wanted_rows(self, count: int) -> range:
        """The positions, among the next `count`, whose logits it needs."""
        return range(max(self.read, self.reusable), self.read + count)

    def take(self, logits: Array, hidden: Array) -> None:
        """Gets those logits, and the hidden states of all the positions."""
        raise NotImplementedError

    def finish(self) -> None:
        self.is_over = True
        self.emit(None)

    def fail(self, error: Exception) -> None:
        self.emit(error)
        self.finish()


class Generation(Job):
    """Emits Tokens. With `echo` those of the prompt come first, with no text."""

    def __init__(
        self,
        prompt: Sequence[int],
        sampler: Sampler,
        decoder: Decoder | None,
        stops: StopStrings,
        *,
        ends: Collection[int],
        max_tokens: int,
        logprobs: int | None,
        echo: bool,
    ) -> None:
        super().__init__(prompt)
        self._sampler, self._decoder, self._stops = sampler, decoder, stops
        self._ends, self._logprobs = ends, logprobs
        self._limit = len(prompt) + max_tokens
        # The first position whose logits it has yet to see.
        self._next = 0 if echo else len(prompt) - 1
        self._echoes = echo
        self.is_scored = logprobs is not None

    @property
    def reusable(self) -> int:
        return self._next

    def take(self, logits: Array, hidden: Array) -> None:
        if self._echoes and self._next == 0:
            self.emit(Token(self.tokens[0]))
        for row in logits:
            self._next += 1
            if self._next < self.prompt_length:
                token = self.tokens[self._next]
                self.emit(Token(token, **_scored(token, row, self._logprobs)))
            elif len(self.tokens) < self._limit:
                self._extend(row)
            else:
                self.finish()

    def _extend(self, logits: Array) -> None:
        token = self._sampler.sample(logits)
        self.tokens.append(token)
        is_end = token in self._ends
        is_complete = is_end or self._sampler.is_complete()
        is_last = is_complete or len(self.tokens) == self._limit
        text = self._decoder.add([] if is_end else [token], is_last) if self._decoder else ""
        text, is_stopped = self._stops.add(text, is_last)
        finish: Any = "stop" if is_complete or is_stopped else "length" if is_last else None
        self.emit(Token(token, text, finish=finish, **_scored(token, logits, self._logprobs)))
        if finish:
            self.finish()


class Embedding(Job):
    """Emits one vector of length 1."""

    def __init__(self, tokens: Sequence[int], pooling: str) -> None:
        super().__init__(tokens)
        last = len(tokens) - 1
        self._pooled = {"first": range(1), "last": range(last, last + 1)}.get(
            pooling, range(last + 1)
        )
        self._next = 0
        self._sum: Any = 0.0

    @property
    def reusable(self) -> int:
        return max(self._next, self._pooled.start)

    def wanted_rows(self, count: int) -> range:
        return range(0)

    def take(self, logits: Array, hidden: Array) -> None:
        own = hidden[max(self.reusable - self.read, 0) : max(self._pooled.stop - self.read, 0)]
        self._sum = self._sum + own.sum(0, np.float64)
        self._next = max(self._next, self.read + len(hidden))
        if self._next == len(self.tokens):
            self.emit((self._sum / (np.linalg.norm(self._sum) or 1)).astype(np.float32))
            self.finish()
