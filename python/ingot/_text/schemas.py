"""Keeps generated text within a JSON schema, with llguidance."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import llguidance
import numpy as np

from ingot._arrays import Array
from ingot._native import Error

_LONGEST_SCHEMA = 100_000
# A small model can go on with white space for ever.
_FORMAT: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class SchemaConstraint:
    def __init__(self, matcher: llguidance.LLMatcher) -> None:
        self._matcher = matcher

    def allowed(self) -> Array:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        return np.unpackbits(bits, bitorder="little").view(bool)

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def is_complete(self) -> bool:
        return self._matcher.is_stopped()

    def _check(self) -> None:
        if self._matcher.is_error():
            raise Error(f"the JSON schema cannot be followed: {self._matcher.get_error()[:300]}")


class Schemas:
    def __init__(self, tokenizer: str, ends: Sequence[int]) -> None:
        try:
            self._tokenizer = llguidance.LLTokenizer(tokenizer, eos_token=list(ends) or None)
        except ValueError as error:
            raise ValueError(f"this model's tokenizer cannot follow a schema: {error}") from None

    def constraint(self, schema: Mapping[str, Any]) -> SchemaConstraint:
        text = json.dumps(schema)
        if len(text) > _LONGEST_SCHEMA:
            raise ValueError(f"a JSON schema may have at most {_LONGEST_SCHEMA} characters")
        grammar = llguidance.LLMatcher.grammar_from_json_schema(text, overrides=_FORMAT)
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(f"the JSON schema cannot be used: {matcher.get_error()[:300]}")
        return SchemaConstraint(matcher)
