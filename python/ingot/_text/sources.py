"""Finds a language model by its name or path, and compiles it unless the cache has it."""

import importlib.metadata
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ingot._cache import open_cache
from ingot._files import PathLike
from ingot._native import Error
from ingot._text.bundle import Bundle, is_bundle
from ingot._text.extras import require

# A repository on Hugging Face, which a GGUF file in it may follow.
_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(/(?P<file>.+\.gguf))?", re.ASCII)
_SETTINGS = ["*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken"]
# Other copies of the same weights.
_UNWANTED = ["onnx/*", "openvino/*", "original/*", "coreml/*", "consolidated*", "*/*.safetensors"]


def _download(repository: str, file: str | None) -> Path:
    require("download")
    import huggingface_hub

    def fetch(*weights: str) -> Path:
        return Path(
            huggingface_hub.snapshot_download(
                repository, allow_patterns=[*_SETTINGS, *weights], ignore_patterns=_UNWANTED
            )
        )

    try:
        if file:
            return Path(huggingface_hub.hf_hub_download(repository, file))
        folder = fetch("*.safetensors")
        return folder if any(folder.glob("*.safetensors")) else fetch("pytorch_model*.bin")
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise Error(
            f"'{repository}' is no file or folder, and cannot be had from Hugging Face: {reason}"
        ) from None


def locate(source: PathLike) -> Path:
    path = Path(source).expanduser()
    if os.path.exists(path):
        return path
    name = _NAME.fullmatch(source) if isinstance(source, str) else None
    if not name or name["repository"].endswith((".gguf", ".ingot")):
        raise Error(f"there is no file or folder '{os.fspath(source)}'")
    return _download(name["repository"], name["file"])


def files_of(path: Path) -> list[Path]:
    """Those that the model may be read from."""
    return sorted(filter(Path.is_file, [*path.glob("*"), *path.glob("*/config.json"), path]))


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(64)
    except OSError as error:
        raise Error(f"cannot open '{path}': {error.strerror}") from None


def is_saved(path: Path) -> bool:
    return path.is_file() and is_bundle(_start_of(path))


def compiled(path: Path, name: str, options: Mapping[str, Any], cache: bool) -> Bundle:
    """`path` is a folder or a GGUF file, and `options` are those of `convert`."""
    if path.is_dir() and not (path / "config.json").is_file():
        raise Error(f"'{name}' has no config.json. If it has a GGUF file, name that file.")
    if not path.is_dir() and not (start := _start_of(path)).startswith(b"GGUF"):
        what = "only a pointer of Git LFS" if b"git-lfs" in start else "not a language model"
        raise Error(
            f"'{path}' is {what}. Give a name on Hugging Face, a folder, a GGUF file, or a file"
            " from `LanguageModel.save`."
        )
    require("convert")
    opened = open_cache() if cache and not options.get("dump_to") else None
    versions = [importlib.metadata.version(each) for each in ("torch", "transformers")]
    settings = name, sorted(options.items()), versions
    files = files_of(path) + [Path(options[key]) for key in ["schedules"] if options.get(key)]
    entry = opened.entry_for(files, settings) if opened else None
    if entry and entry.exists():
        try:
            os.utime(entry)
            return Bundle.read(entry)
        except (Error, OSError):
            pass

    from ingot._text.convert import convert

    bundle = convert(path, name, **options)
    try:
        if opened and entry == opened.entry_for(files, settings):
            opened.keep(entry, len(bundle.module.contents), bundle.save)
    except (Error, OSError) as error:
        warnings.warn(f"Ingot cannot keep the compiled model: {error}", stacklevel=2)
    return bundle
