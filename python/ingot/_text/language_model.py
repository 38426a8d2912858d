"""`ingot.LanguageModel`."""

import functools
import operator
import os
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from ingot._arrays import Array
from ingot._compiler import Options
from ingot._files import PathLike
from ingot._model import Model, Placement
from ingot._native import Error
from ingot._text import sources
from ingot._text.bundle import Bundle
from ingot._text.engine import Engine
from ingot._text.extras import require
from ingot._text.jobs import Embedding, Generation, Job, Token
from ingot._text.sampling import Sampler, Sampling
from ingot._text.tokens import Decoder, StopStrings, Tokenizer

Prompt = str | Sequence[int]
Messages = Sequence[Mapping[str, Any]]

_MOST_STOPS, _LONGEST_STOP = 16, 256
# No tokenizer makes so many characters of one token on average, so longer text is refused unread.
_CHARACTERS_PER_TOKEN = 64


class Settings(TypedDict, total=False):
    """How to generate. None means the default, which for sampling is the model's own."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    json_schema: Mapping[str, Any] | None
    logprobs: int | None
    echo: bool | None
    ignore_end: bool | None


class TooLong(Error):
    """A text does not fit the model's context."""


class LanguageModel:
    """A model that continues text. Calls from several threads share each step of it."""

    def __init__(
        self,
        source: PathLike,
        *,
        device: str | None = None,
        threads: int = 0,
        target: str | Sequence[str] | None = None,
        kv_cache: str | None = None,
        cache_tokens: int | None = None,
        max_batch: int = 32,
        cache: bool = True,
        **options: Unpack[Options],
    ) -> None:
        """`source` is a name on Hugging Face, a folder, a GGUF file or a file from `save`.

        `options`, such as `quantize`, are those of `ingot.compile`. `kv_cache` is `f32`, `f16` or
        `int8`. It holds at most `cache_tokens`, and at most `max_batch` texts share a step.
        """
        if kv_cache not in (None, "f32", "f16", "int8"):
            raise ValueError(f"kv_cache must be 'f32', 'f16' or 'int8', not {kv_cache!r}")
        if max_batch < 1 or (cache_tokens is not None and cache_tokens < 1):
            raise ValueError("max_batch and cache_tokens must be at least 1")
        chosen = {name: value for name, value in options.items() if value}
        if unusable := chosen.keys() & {"calibration", "dims", "specialize", "state", "typical"}:
            raise TypeError(f"a language model takes no option '{min(unusable)}'")
        self._path = sources.locate(source)
        if not sources.is_saved(self._path):
            targets = target.split(",") if isinstance(target, str) else list(target or ())
            chosen |= {"targets": targets or [(device or "cpu").partition(":")[0]]}
            name = Path(source).resolve().name if os.path.exists(source) else os.fspath(source)
            self._bundle = sources.compiled(
                self._path, name, chosen | {"kv_cache": kv_cache}, cache
            )
        elif chosen or kv_cache or target:
            raise Error(
                f"'{self._path}' is compiled already, so options for that cannot apply to it"
            )
        else:
            self._bundle = Bundle.read(self._path)
        self._description = self._bundle.description
        self.name: str = self._description.name
        self.device: str = device or self._description.targets[0]
        self._model = Model(self._bundle.module, Placement(self.device, threads))
        self._new_engine = functools.cache(
            functools.partial(Engine, self._model, self._description, max_batch, cache_tokens)
        )
        self._turn = threading.Condition()
        self._is_stepping = False

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its continuation may have together."""
        return self._engine.context

    def generate(self, prompt: Prompt, **settings: Unpack[Settings]) -> Iterator[str]:
        """The continuation, piece by piece. Closing the iterator ends the work."""
        self._tokenizer  # noqa: B018
        return _texts(self.tokens(prompt, **settings))

    def chat(self, messages: Messages, **settings: Unpack[Settings]) -> Iterator[str]:
        """The answer, piece by piece. Each message has a `role` and a `content`."""
        job = self._generation(self.encode_chat(messages), settings, is_answer=True)
        return _texts(self._results(job))

    def tokens(self, prompt: Prompt, **settings: Unpack[Settings]) -> Iterator[Token]:
        """As `generate`, with each token's number, log-probability and reason to finish."""
        return self._results(self._generation(prompt, settings))

    def embed(self, text: Prompt) -> Array:
        """A vector of length 1, from the model's last hidden states."""
        (vector,) = self._results(self._embedding(text))
        return vector

    def encode(self, text: str, *, control_tokens: bool = False) -> list[int]:
        """Text such as `<|im_start|>` stays text, unless `control_tokens` is set."""
        self._refuse_huge(len(text))
        return self._tokenizer.encode(text, control_tokens)

    def encode_chat(self, messages: Messages, **variables: Any) -> list[int]:
        """The prompt for an answer. `variables` go to the model's chat template."""
        if not messages or not all(
            isinstance(each, Mapping) and "role" in each for each in messages
        ):
            raise ValueError("a chat needs a list of messages, each with a role and a content")
        if not all(str(each["role"]).isidentifier() for each in messages):
            raise ValueError("a role must be a word, such as 'user'")
        self._refuse_huge(sum(len(str(each.get("content"))) for each in messages))
        return self._tokenizer.encode_chat(messages, **variables)

    def decode(self, tokens: Sequence[int], *, control_tokens: bool = False) -> str:
        return self._tokenizer.decode([*map(operator.index, tokens)], control_tokens)

    def save(self, path: PathLike) -> None:
        """Writes one file, which needs neither PyTorch nor the compiler to be loaded."""
        if os.path.exists(path) and any(
            os.path.samefile(path, each) and not sources.is_saved(each)
            for each in sources.files_of(self._path)
        ):
            raise Error(f"'{os.fspath(path)}' is a file of the source model; save to another")
        self._bundle.save(path)

    def app(self, *, api_key: str | None = None, max_queue: int = 128) -> Any:
        """What `ingot serve` serves, as an ASGI application. Use the model in no other way then."""
        require("serve")
        from ingot._text.server import create_app

        return create_app(self, api_key, max_queue)

    def __repr__(self) -> str:
        return f"<ingot.LanguageModel {self.name} on {self.device}>"

    @property
    def _engine(self) -> Engine:
        """The first use opens the device, so a model for another machine can be saved."""
        with self._turn:
            return self._new_engine()

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        if self._bundle.tokenizer is None:
            raise Error(f"{self.name} has no tokenizer, so it takes and gives only tokens")
        return Tokenizer(self._bundle.tokenizer, self._description)

    @functools.cached_property
    def _schemas(self) -> Any:
        require("schema")
        from ingot._text.schemas import Schemas

        self._tokenizer  # noqa: B018
        return Schemas(self._bundle.tokenizer or "", self._description.ends)

    def _refuse_huge(self, characters: int) -> None:
        if characters > self._description.context * _CHARACTERS_PER_TOKEN:
            raise TooLong(
                f"the text has {characters} characters, far beyond the model's context of"
                f" {self._description.context} tokens"
            )

    def _checked(self, prompt: Prompt, more: int) -> list[int]:
        """Its tokens, which must leave room for `more`."""
        tokens = self.encode(prompt) if isinstance(prompt, str) else [*map(operator.index, prompt)]
        if not tokens:
            raise ValueError("the text is empty")
        if len(tokens) + more > self.context:
            asked = f", and {more} more are to follow" if more else ""
            raise TooLong(
                f"the model's context is {self.context} tokens, "
                f"but the text has {len(tokens)}{asked}"
            )
        self._check_tokens(tokens)
        return tokens

    def _check_tokens(self, tokens: Sequence[int]) -> None:
        if tokens and not 0 <= min(tokens) <= max(tokens) < self._description.vocabulary:
            raise ValueError(f"tokens must be from 0 to {self._description.vocabulary - 1}")

    def _embedding(self, text: Prompt) -> Embedding:
        return Embedding(self._checked(text, 0), self._description.pooling)

    def _generation(
        self, prompt: Prompt, settings: Settings, is_answer: bool = False
    ) -> Generation:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            known = ", ".join(Settings.__annotations__)
            raise TypeError(f"there is no setting '{min(unknown)}'; there are: {known}")
        if self._description.kind == "encoder":
            raise ValueError(f"{self.name} only embeds text, and cannot generate")
        given: dict[str, Any] = {name: x for name, x in settings.items() if x is not None}
        limit, logprobs = given.pop("max_tokens", None), given.pop("logprobs", None)
        if operator.index(limit or 0) < 0 or operator.index(logprobs or 0) < 0:
            raise ValueError("max_tokens and logprobs must not be negative")
        stops = given.pop("stop", [])
        stops = [stops] if isinstance(stops, str) else list(stops)
        if len(stops) > _MOST_STOPS or not all(0 < len(each) <= _LONGEST_STOP for each in stops):
            raise ValueError(
                f"give at most {_MOST_STOPS} stop strings, of 1 to {_LONGEST_STOP} characters"
            )
        echo, ignores_end = given.pop("echo", False), given.pop("ignore_end", False)
        schema = given.pop("json_schema", None)
        chosen: dict[str, Any] = self._description.sampling | given
        sampling = Sampling(**chosen)
        self._check_tokens(list(sampling.logit_bias))
        if np.isnan(list(sampling.logit_bias.values())).any():
            raise ValueError("a logit_bias is not a number")

        tokens = self._checked(prompt, 1 if limit is None else limit)
        constraint = None if schema is None else self._schemas.constraint(schema)
        has_text = self._bundle.tokenizer is not None
        return Generation(
            tokens,
            Sampler(sampling, tokens, constraint),
            Decoder(self._tokenizer, [] if is_answer else tokens) if has_text else None,
            StopStrings(stops),
            ends=() if ignores_end else self._description.ends,
            max_tokens=self.context - len(tokens) if limit is None else limit,
            logprobs=logprobs,
            echo=echo,
        )

    def _results(self, job: Job) -> Iterator[Any]:
        """There is no thread of its own: whoever waits for a result takes the next step for all."""
        events: deque[Any] = deque()
        job.emit = events.append
        try:
            self._engine.add(job)
            while True:
                while not events:
                    self._step_unless(events)
                if isinstance(event := events.popleft(), Exception):
                    raise event
                if event is None:
                    return
                yield event
        finally:
            job.is_over = True

    def _step_unless(self, events: deque[Any]) -> None:
        with self._turn:
            self._turn.wait_for(lambda: events or not self._is_stepping)
            if events:
                return
            self._is_stepping = True
        try:
            self._engine.step()
        finally:
            with self._turn:
                self._is_stepping = False
                self._turn.notify_all()


def _texts(tokens: Iterator[Token]) -> Iterator[str]:
    return (token.text for token in tokens if token.text)
