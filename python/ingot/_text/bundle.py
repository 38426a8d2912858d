"""A compiled language model with all that it needs, and the one file that holds them.

The file is a ZIP archive, with no compression, of `language-model.json`, `module.ingot` and, if the
model has one, `tokenizer.json`.
"""

import dataclasses
import io
import json
import os
import zipfile
from dataclasses import dataclass
from typing import Any, Literal

from ingot._files import PathLike, write_whole
from ingot._model import ModuleFile
from ingot._native import Error

VERSION = 1
# The positions in one page of the KV cache.
PAGE_SIZE = 32
_DESCRIPTION, _MODULE, _TOKENIZER = "language-model.json", "module.ingot", "tokenizer.json"

# `paged` has one KV cache for all texts. `cached` and `serial` have a state for one text, and the
# second takes one token in a call. `whole` rereads its text for each token. `encoder` only embeds.
Kind = Literal["paged", "cached", "serial", "whole", "encoder"]


@dataclass(frozen=True)
class Description:
    name: str
    kind: Kind
    context: int
    vocabulary: int
    targets: list[str]
    # The tokens that end a text.
    ends: list[int]
    # How a text's hidden states become its embedding.
    pooling: Literal["mean", "first", "last"]
    # The publisher's defaults for Sampling.
    sampling: dict[str, float]
    chat_template: str | None
    # Such as `bos_token`, for the template.
    named_tokens: dict[str, str]
    # Whether activations are rounded to 8 bits, which magnifies a change in a last digit.
    rounds_activations: bool = False


@dataclass(frozen=True)
class Bundle:
    description: Description
    module: ModuleFile
    tokenizer: str | None

    def save(self, path: PathLike) -> None:
        contents = io.BytesIO()
        description = {"version": VERSION, **dataclasses.asdict(self.description)}
        parts: dict[str, Any] = {
            _DESCRIPTION: json.dumps(description),
            _MODULE: self.module.contents,
            _TOKENIZER: self.tokenizer,
        }
        with zipfile.ZipFile(contents, "w") as archive:
            for name, part in parts.items():
                if part is not None:
                    archive.writestr(zipfile.ZipInfo(name), part)
        write_whole(path, contents.getbuffer())

    @classmethod
    def read(cls, path: PathLike) -> "Bundle":
        try:
            with zipfile.ZipFile(path) as archive:
                if any(each.compress_type for each in archive.infolist()):
                    raise ValueError("it has been compressed")
                fields: dict[str, Any] = json.loads(archive.read(_DESCRIPTION))
                if (version := fields.pop("version")) != VERSION:
                    raise Error(
                        f"'{os.fspath(path)}' has format version {version}, and this release reads"
                        f" version {VERSION}; upgrade Ingot"
                    )
                has_tokenizer = _TOKENIZER in archive.namelist()
                return cls(
                    Description(**fields),
                    ModuleFile.copy_of(archive.read(_MODULE)),
                    archive.read(_TOKENIZER).decode() if has_tokenizer else None,
                )
        except (zipfile.BadZipFile, EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise Error(f"'{os.fspath(path)}' is not a whole language model: {error}") from None


def is_bundle(start: bytes) -> bool:
    """Takes the first 64 bytes of a file."""
    return start.startswith(b"PK\3\4") and _DESCRIPTION.encode() in start
