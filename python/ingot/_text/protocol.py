"""The requests of OpenAI's API. A field that would change the answer is honoured or refused."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

MOST_CHOICES, MOST_INPUTS = 128, 2048

Tokens = Annotated[list[StrictInt], Field(min_length=1)]
Texts = str | Tokens | Annotated[list[str] | list[Tokens], Field(min_length=1)]

# They concern billing, storage or speed.
_IGNORED = {
    "metadata",
    "parallel_tool_calls",
    "prediction",
    "prompt_cache_key",
    "safety_identifier",
}
_IGNORED |= {"prompt_cache_retention", "service_tier", "store", "user"}
# With these values they ask for nothing.
_NEUTRAL: dict[str, Any] = {
    "best_of": [1],
    "modalities": [["text"]],
    "tool_choice": ["none", "auto"],
}


def each_text(texts: Texts) -> list[Any]:
    return [texts] if isinstance(texts, str) or isinstance(texts[0], int) else list(texts)


class Request(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    # There is one model, whatever a client calls it.
    model: str | None = None

    @model_validator(mode="after")
    def _refuse_others(self) -> "Request":
        for name, value in (self.model_extra or {}).items():
            if value and name not in _IGNORED and value not in _NEUTRAL.get(name, ()):
                raise ValueError(f"the parameter '{name[:100]}' is not supported")
        return self


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class Schema(BaseModel):
    definition: dict[str, Any] = Field(default={"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema = Schema()


class Generating(Request):
    n: int | None = Field(1, ge=1, le=MOST_CHOICES)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    max_tokens: int | None = Field(None, ge=0)
    temperature: float | None = Field(None, ge=0, le=2)
    top_k: int | None = Field(None, ge=0, le=1 << 31)
    top_p: float | None = Field(None, ge=0, le=1)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = None
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    logit_bias: dict[int, Annotated[float, Field(ge=-100, le=100)]] | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    ignore_eos: bool | None = False

    def settings(self, choice: int) -> Any:
        own = {"n", "stream", "stream_options", "response_format", "ignore_eos", "model"}
        settings = {name: getattr(self, name) for name in Generating.model_fields.keys() - own}
        if self.seed is not None:
            settings["seed"] += choice
        if self.response_format and self.response_format.type != "text":
            settings["json_schema"] = self.response_format.json_schema.definition
        return settings | {"stop": self.stop or None, "ignore_end": self.ignore_eos}


class Completion(Generating):
    prompt: Texts
    max_tokens: int | None = Field(16, ge=0)
    logprobs: int | None = Field(None, ge=0, le=20)
    echo: bool | None = False

    def settings(self, choice: int) -> Any:
        scores_prompt = self.echo and self.logprobs is not None
        return super().settings(choice) | {"logprobs": self.logprobs, "echo": scores_prompt}


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[TextPart] | None = None
    name: str | None = None
    tool_calls: Annotated[list[Any], Field(max_length=0)] | None = None

    def for_template(self) -> dict[str, str]:
        parts = self.content or ""
        content = parts if isinstance(parts, str) else "\n".join(part.text for part in parts)
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": content} | ({"name": self.name} if self.name else {})


class Chat(Generating):
    messages: list[Message] = Field(min_length=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool | None = False
    top_logprobs: int | None = Field(None, ge=0, le=20)

    def settings(self, choice: int) -> Any:
        if self.top_logprobs and not self.logprobs:
            raise ValueError("top_logprobs needs logprobs")
        return super().settings(choice) | {
            "max_tokens": self.max_completion_tokens or self.max_tokens,
            "logprobs": (self.top_logprobs or 0) if self.logprobs else None,
        }


class Embeddings(Request):
    input: Texts
    encoding_format: Literal["float", "base64"] | None = "float"
