"""Text to tokens and back. Only a chat template makes control tokens, and never a user's text.

A marker is put into each control token in such text. The tokenizer then does not see that token,
and its normalizer removes the marker.
"""

import datetime
import functools
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import tokenizers
from tokenizers import normalizers

from ingot._text.bundle import Description


class Tokenizer:
    def __init__(self, text: str, description: Description) -> None:
        self._description = description
        self._inner = tokenizers.Tokenizer.from_str(text)
        self._inner.no_padding()
        self._inner.no_truncation()
        template = description.chat_template or ""
        added, unknown = self._inner.get_added_tokens_decoder(), self._unknown()
        # Some models do not mark all of them as special.
        control = {
            number: token
            for number, token in added.items()
            if len(token.content) > 1
            and number != unknown
            and (token.special or (token.content[0] in "<[" and token.content in template))
        }
        self._control_ids = frozenset(control)
        self._control = _any_of([token.content for token in control.values()])
        self._special = _any_of([token.content for token in control.values() if token.special])
        self._starts = {
            x.content[:end] for x in control.values() for end in range(1, len(x.content))
        }
        self._longest = max(map(len, self._starts), default=0)

        # Code points for private use, which nobody can guess.
        self._marker = "".join(chr(0xF0000 + secrets.randbelow(0xFFFE)) for _ in range(6))
        own = [self._inner.normalizer] if self._inner.normalizer else []
        self._inner.normalizer = normalizers.Sequence([normalizers.Replace(self._marker, ""), *own])
        for token in control.values():
            if token.normalized:
                kept = {
                    key: getattr(token, key)
                    for key in ("single_word", "lstrip", "rstrip", "special")
                }
                self._inner.add_tokens(
                    [tokenizers.AddedToken(token.content, normalized=False, **kept)]
                )

    def _unknown(self) -> int | None:
        """The token for text that the vocabulary lacks, unless it has another use too."""
        named = dict(self._description.named_tokens)
        unknown = named.pop("unk_token", None)
        return (
            None if not unknown or unknown in named.values() else self._inner.token_to_id(unknown)
        )

    def encode(self, text: str, control_tokens: bool = False) -> list[int]:
        """With those that the tokenizer itself adds, such as one that starts a text."""
        return self._encode(text if control_tokens else self._as_text(text, self._control), True)

    def encode_chat(self, messages: Sequence[Mapping[str, Any]], **variables: Any) -> list[int]:
        import jinja2

        # A template may look into a model's earlier answers for tags such as `</think>`.
        guarded = [
            self._guarded(each, self._special if each.get("role") == "assistant" else self._control)
            for each in messages
        ]
        try:
            text = self._template.render(
                **self._description.named_tokens | self._guarded(variables, self._control),
                messages=guarded,
                add_generation_prompt=True,
            )
        except (jinja2.TemplateError, TypeError, OverflowError) as error:
            raise ValueError(f"the model's chat template refuses this: {error}") from None
        return self._encode(text, False)

    def decode(self, tokens: Sequence[int], control_tokens: bool = False) -> str:
        return self._inner.decode(tokens, skip_special_tokens=not control_tokens)

    def spelling(self, token: int) -> str:
        """Its text in the middle of a sentence, where it keeps a space that it starts with."""
        before = self._inner.encode("a", add_special_tokens=False).ids
        return self.decode([*before, token], True)[len(self.decode(before, True)) :]

    def _encode(self, text: str, adds_own: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(
                "the text is not valid Unicode: it has half of a surrogate pair"
            ) from None
        # The form for batches lets other threads run.
        (encoding,) = self._inner.encode_batch([text], add_special_tokens=adds_own)
        own = zip(encoding.ids, encoding.special_tokens_mask, strict=True)
        found = sum(token in self._control_ids for token, is_added in own if not is_added)
        if found > len(self._control.findall(text)):
            raise ValueError("this tokenizer would take a part of the text for a control token")
        return encoding.ids

    def _as_text(self, text: str, control: re.Pattern[str]) -> str:
        pieces, done = [], 0
        places = [match.start() for match in re.finditer(f"(?={control.pattern})", text)]
        # What the template puts after the text could complete a token.
        end = len(text.rstrip())
        places += [
            i for i in range(max(end - self._longest, 0), end) if text[i:end] in self._starts
        ]
        for place in sorted(set(places)):
            pieces.append(text[done : (done := place + 1)])
        return self._marker.join([*pieces, text[done:]])

    def _guarded(self, value: Any, control: re.Pattern[str]) -> Any:
        if isinstance(value, str):
            return self._as_text(value, control)
        if isinstance(value, Mapping):
            return {self._guarded(k, control): self._guarded(v, control) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._guarded(each, control) for each in value]
        return value

    @functools.cached_property
    def _template(self) -> Any:
        """It has what templates for `transformers` expect."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if not self._description.chat_template:
            raise ValueError(
                f"{self._description.name} has no chat template; it can continue a text"
            )
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        # These tags only mark what a model is trained on.
        source = re.sub(r"({%-?\s*)generation\b", r"\1if true", self._description.chat_template)
        return environment.from_string(re.sub(r"({%-?\s*)endgeneration\b", r"\1endif", source))


def _refuse(message: str) -> NoReturn:
    raise ValueError(f"the model's chat template refuses this: {message}")


def _any_of(texts: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


class Decoder:
    """Turns tokens into text as they come, and never splits a character."""

    # A token's text can depend on those before it, such as whether it starts with a space.
    _CONTEXT = 4

    def __init__(self, tokenizer: Tokenizer, before: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._known = list(before[-self._CONTEXT :])
        while self._known and "\ufffd" in tokenizer.decode(self._known):
            del self._known[0]
        self._pending: list[int] = []

    def add(self, tokens: Sequence[int], is_last: bool) -> str:
        self._pending += tokens
        known = self._tokenizer.decode(self._known)
        text = self._tokenizer.decode(self._known + self._pending)[len(known) :]
        if not is_last and (not text or text.endswith("\ufffd")):
            return ""
        self._known, self._pending = self._pending, []
        return text


class StopStrings:
    """Holds back the end of a text for as long as it may become one of them."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._held = stops, ""

    def add(self, text: str, is_last: bool) -> tuple[str, bool]:
        """Returns what may be shown now, and whether a stop string has been found."""
        text = self._held + text
        if found := [place for stop in self._stops if (place := text.find(stop)) >= 0]:
            return text[: min(found)], True
        starts = (i for i in range(len(text)) if any(x.startswith(text[i:]) for x in self._stops))
        shown = len(text) if is_last else next(starts, len(text))
        self._held = text[shown:]
        return text[:shown], False
