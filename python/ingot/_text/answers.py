"""The answers of OpenAI's API, whole or in chunks."""

import itertools
import secrets
import time
from collections.abc import Sequence
from typing import Any

from ingot._text.jobs import Generation, Token
from ingot._text.language_model import LanguageModel

# JSON has no infinity.
_LEAST_LOGPROB = -9999.0


class Answer:
    """For `/v1/completions`."""

    _PREFIX, _WHOLE, _CHUNK = "cmpl", "text_completion", "text_completion"

    def __init__(self, model: LanguageModel, jobs: Sequence[Generation], choices: int) -> None:
        """There are `choices` jobs in a row for each prompt."""
        self.jobs = jobs
        # What each choice's text starts with.
        self.starts = [""] * len(jobs)
        self._model, self._choices = model, choices
        self._offsets = [0] * len(jobs)
        self._head = {"id": f"{self._PREFIX}-{secrets.token_hex(12)}", "created": int(time.time())}
        self._head["model"] = model.name

    def whole(self, tokens: Sequence[Sequence[Token]]) -> dict[str, Any]:
        choices = [self._choice(index, own, False) for index, own in enumerate(tokens)]
        return self._head | {"object": self._WHOLE, "choices": choices, "usage": self._usage()}

    def chunk(self, index: int, token: Token) -> dict[str, Any]:
        return self._head | {"object": self._CHUNK, "choices": [self._choice(index, [token], True)]}

    def usage_chunk(self) -> dict[str, Any]:
        return self._head | {"object": self._CHUNK, "choices": [], "usage": self._usage()}

    def _usage(self) -> dict[str, Any]:
        prompts = self.jobs[:: self._choices]
        read = sum(job.prompt_length for job in prompts)
        written = sum(len(job.tokens) - job.prompt_length for job in self.jobs)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(job.reused or 0 for job in prompts)},
        }

    def _choice(self, index: int, tokens: Sequence[Token], is_chunk: bool) -> dict[str, Any]:
        text = self.starts[index] + "".join(token.text for token in tokens)
        self.starts[index] = ""
        finish = tokens[-1].finish if tokens else None
        return self._content(index, text, is_chunk) | {
            "index": index,
            "logprobs": self._logprobs(index, tokens) if self.jobs[index].is_scored else None,
            "finish_reason": finish or (None if is_chunk else "length"),
        }

    def _content(self, index: int, text: str, is_chunk: bool) -> dict[str, Any]:
        return {"text": text}

    def _spelling(self, token: int) -> str:
        return self._model._tokenizer.spelling(token)

    def _logprobs(self, index: int, tokens: Sequence[Token]) -> dict[str, Any]:
        spellings = [self._spelling(token.id) for token in tokens]
        *offsets, self._offsets[index] = itertools.accumulate(
            map(len, spellings), initial=self._offsets[index]
        )
        return {
            "tokens": spellings,
            "text_offset": offsets,
            "token_logprobs": [_finite(token.logprob) for token in tokens],
            "top_logprobs": [
                None if x.logprob is None else {self._spelling(n): _finite(p) for n, p in x.top}
                for x in tokens
            ],
        }


class ChatAnswer(Answer):
    _PREFIX, _WHOLE, _CHUNK = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def _content(self, index: int, text: str, is_chunk: bool) -> dict[str, Any]:
        is_first, self._offsets[index] = self._offsets[index] == 0, 1
        message = {"role": "assistant", "content": text} if is_first else {"content": text}
        return {"delta" if is_chunk else "message": message}

    def _logprobs(self, index: int, tokens: Sequence[Token]) -> dict[str, Any]:
        def entry(token: int, logprob: float | None) -> dict[str, Any]:
            text = self._spelling(token)
            data = None if "\ufffd" in text else list(text.encode())
            return {"token": text, "logprob": _finite(logprob), "bytes": data}

        return {
            "content": [
                entry(x.id, x.logprob) | {"top_logprobs": [entry(*each) for each in x.top]}
                for x in tokens
            ]
        }


def _finite(logprob: float | None) -> float | None:
    return logprob if logprob is None or logprob > _LEAST_LOGPROB else _LEAST_LOGPROB
