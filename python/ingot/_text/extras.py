"""The packages that only language models need."""

import importlib.util

from ingot._native import Error

_PACKAGES = {
    "generate": ("jinja2", "tokenizers"),
    "schema": ("llguidance",),
    "serve": ("llguidance", "prometheus_client", "pydantic", "starlette", "uvicorn"),
    "download": ("huggingface_hub",),
    "convert": ("torch", "transformers"),
    "gguf": ("accelerate", "gguf"),
}
_EXTRAS = {"generate": "generate", "schema": "generate", "serve": "serve"}


def require(purpose: str) -> None:
    missing = [name for name in _PACKAGES[purpose] if not importlib.util.find_spec(name)]
    if missing:
        extra = _EXTRAS.get(purpose, "text")
        command = f"pip install {' '.join(missing)}"
        raise Error(f"this needs Ingot's extra `{extra}`; install that, or run `{command}`")
