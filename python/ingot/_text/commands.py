"""`ingot chat` and `ingot serve`."""

import argparse
import contextlib
import os
import re
import socket
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import ingot
from ingot._text.extras import require

_KEY_VARIABLE = "INGOT_API_KEY"
_MODEL_FLAGS = ("cpu", "device", "kv_cache", "precision", "quantize", "threads", "cache_tokens")
_SAMPLING_FLAGS = {"temperature": float, "top_k": int, "top_p": float, "min_p": float}
_SAMPLING_FLAGS |= {"repetition_penalty": float, "seed": int, "max_tokens": int}
# For a model whose publisher has chosen none.
_CHAT_SAMPLING = {"temperature": 0.7, "min_p": 0.05}
# A model's text must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ingot")
    commands = parser.add_subparsers(dest="command", required=True)
    chat = commands.add_parser("chat", description="Talks with a language model.")
    serve = commands.add_parser("serve", description="Serves a language model with OpenAI's API.")
    for command in (chat, serve):
        add = command.add_argument
        add("source", help="a name on Hugging Face, a folder, a GGUF file or a saved model")
        add("--device", help="see `ingot devices`")
        add("--threads", type=_count, default=0, help="by default one for each usable core")
        add("--quantize", choices=["int8", "int4", "w8a8"], help="rounds the weights")
        add("--precision", choices=["model", "fast", "bf16"], help="as for `ingot compile`")
        add("--cpu", help="as for `ingot compile`")
        add("--kv-cache", choices=["f32", "f16", "int8"], help="the type of keys and values")
        add("--cache-tokens", type=_count, help="the most tokens that the KV cache holds")
        add("--save", metavar="FILE", help="also saves the compiled model")
    chat.add_argument("--system", help="the system's message")
    chat.add_argument("-p", "--prompt", help="answers this one message, and ends")
    for name, kind in _SAMPLING_FLAGS.items():
        chat.add_argument(f"--{name.replace('_', '-')}", type=kind)
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs an API key")
    add("--port", type=_count, default=8000, help="0 takes a free one")
    add("--api-key", help=f"that clients must send; other users cannot see it in {_KEY_VARIABLE}")
    add("--max-batch", type=_count, default=32, help="the most texts in one step")
    add("--max-queue", type=_count, default=128, help="the most texts that wait beside those")
    return parser


def _load(flags: argparse.Namespace, **more: Any) -> Any:
    options = {name: getattr(flags, name) for name in _MODEL_FLAGS}
    model = ingot.LanguageModel(flags.source, **options, **more)
    if flags.save:
        model.save(flags.save)
    return model


def _lines(flags: argparse.Namespace) -> Iterator[str]:
    if flags.prompt is not None:
        yield flags.prompt
        return
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401

        print("Ctrl-C ends an answer, /clear forgets the chat, and Ctrl-D leaves.", file=sys.stderr)
    with contextlib.suppress(EOFError):
        while True:
            yield input("> " if sys.stdin.isatty() else "").removeprefix("\ufeff").rstrip("\r")


def _show(pieces: Iterable[str]) -> str:
    text = ""
    try:
        for piece in pieces:
            text += piece
            print(_CONTROL.sub("", piece) if sys.stdout.isatty() else piece, end="", flush=True)
    except KeyboardInterrupt:
        if not sys.stdin.isatty():
            raise
    print(flush=True)
    return text


def _answer(model: Any, messages: list[dict[str, str]], first: int, settings: Any) -> str:
    """When the context is full, it forgets the oldest turns from `first` on."""
    from ingot._text.language_model import TooLong

    if not model._description.chat_template:
        return _show(model.generate(messages[-1]["content"], **settings))
    while True:
        try:
            return _show(model.chat(messages, **settings))
        except TooLong:
            model._checked(
                model.encode_chat(messages[:first] + messages[-1:]), settings["max_tokens"] or 1
            )
            print("The context is full, so the oldest turn is forgotten.", file=sys.stderr)
            del messages[first : first + 2]


def _chat(flags: argparse.Namespace) -> None:
    from ingot._text.sampling import Sampling

    given = {name: x for name in _SAMPLING_FLAGS if (x := getattr(flags, name)) is not None}
    Sampling(**{name: x for name, x in given.items() if name != "max_tokens"})
    model = _load(flags)
    settings = (
        {"max_tokens": None} | ({} if model._description.sampling else _CHAT_SAMPLING) | given
    )
    if not model._description.chat_template:
        if flags.system:
            raise ValueError(f"{model.name} has no chat template, so --system cannot apply")
        print(f"{model.name} has no chat template, so it continues each line.", file=sys.stderr)
    start = [{"role": "system", "content": flags.system}] if flags.system else []
    messages = start.copy()
    for line in filter(str.strip, _lines(flags)):
        if line.strip() == "/clear":
            messages = start.copy()
            continue
        messages.append({"role": "user", "content": line})
        try:
            answer = _answer(model, messages, len(start), settings)
            messages.append({"role": "assistant", "content": answer})
        except (ingot.Error, ValueError) as error:
            if flags.prompt is not None or not sys.stdin.isatty():
                raise
            print(f"error: {error}", file=sys.stderr)
            messages.pop()


def _serve(flags: argparse.Namespace) -> None:
    require("serve")
    import uvicorn

    from ingot._text.server import is_loopback

    key = flags.api_key or os.environ.get(_KEY_VARIABLE)
    if not key and not is_loopback(flags.host):
        raise ValueError(f"to listen on '{flags.host}', set {_KEY_VARIABLE} or give --api-key")
    # The port is taken before the model is compiled, which can take minutes.
    family = socket.AF_INET6 if ":" in flags.host else socket.AF_INET
    try:
        listener = socket.create_server((flags.host, flags.port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise ValueError(f"cannot listen on {flags.host}, port {flags.port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    model = _load(flags, max_batch=flags.max_batch)
    app = model.app(api_key=key, max_queue=flags.max_queue)
    host = f"[{flags.host}]" if ":" in flags.host else flags.host
    print(f"Serving {model.name} at http://{host}:{listener.getsockname()[1]}/v1", flush=True)
    config = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])


def run(arguments: Sequence[str]) -> int:
    flags = _parser().parse_args(arguments)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        require("generate")
        (_chat if flags.command == "chat" else _serve)(flags)
    except (ingot.Error, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (BrokenPipeError, KeyboardInterrupt) as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return int(isinstance(error, BrokenPipeError) or flags.command == "chat")
    return 0
