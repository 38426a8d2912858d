"""Finds the files that a model or an index of weights refers to."""

import codecs
import contextlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ingot._files import Contents, PathLike, contents_of
from ingot._native import Error
from ingot._parameters import ParameterFiles

_VALUE_IN_TEXT = re.compile(rb"""value"?\s*:\s*(["'])((?:\\.|(?!\1).){1,4096})\1""")


def _locations_in_binary(model: Contents) -> Iterable[bytes]:
    key, value = b"\x0a\x08location", b"\x12"
    start = 0
    while (start := model.find(key, start) + len(key)) >= len(key):  # type: ignore[union-attr]
        low, high = bytes(model[start + 1 : start + 3]).ljust(2, b"\0")
        size, first = (low, start + 2) if low < 128 else (low - 128 + 128 * high, start + 3)
        if model[start : start + 1] == value:
            yield bytes(model[first : first + size])


def _locations_in_text(model: Contents) -> Iterable[bytes]:
    """Every entry's value, with its escapes read as those of JSON and of protobuf's text format."""
    for _, escaped in _VALUE_IN_TEXT.findall(model):
        with contextlib.suppress(ValueError):
            yield json.loads(b'"%s"' % escaped).encode()
        if b"\\u" not in escaped:
            with contextlib.suppress(ValueError):
                yield codecs.decode(escaped, "unicode_escape").encode("latin-1")


def external_data(model: Contents) -> set[str]:
    """The locations of an ONNX model's external data. Anything that looks like one does no harm."""
    is_binary = re.search(rb"[\x00-\x08]", model[:256])
    locations = _locations_in_binary(model) if is_binary else _locations_in_text(model)
    return {os.fsdecode(each) for each in locations if b"\0" not in each}


def _shards_of(path: PathLike) -> list[Path]:
    """Empty unless the file is the index of a safetensors checkpoint."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(8)
                # The other formats of weights have zeros in their first numbers.
                index = {} if b"\0" in head else json.loads(head + file.read())
            return [Path(path).parent / name for name in sorted({*index["weight_map"].values()})]
    return []


def with_shards(weights: ParameterFiles) -> list[Path]:
    return [each for _, path in weights for each in (Path(path), *_shards_of(path))]


@dataclass(frozen=True)
class Origin:
    """The user's files that a model is made from."""

    model: Path | None = None
    weights: ParameterFiles = ()

    @classmethod
    def of(cls, source: object, weights: ParameterFiles) -> "Origin":
        is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
        return cls(Path(source).absolute() if is_file else None, weights)  # type: ignore[arg-type]

    def refuse_to_overwrite(self, path: PathLike) -> None:
        """Fails if `path` leads to one of them or to a file that they refer to, by any link."""
        if not os.path.isfile(path):
            return
        files = with_shards(self.weights)
        if self.model and os.path.isfile(self.model):
            locations = external_data(contents_of(self.model))
            files += [self.model, *(self.model.parent / each for each in locations)]
        for file in files:
            if os.path.isfile(file) and file.samefile(path):
                raise Error(
                    f"writing '{os.fspath(path)}' would destroy '{file}', which the model is made"
                    " from; choose another name"
                )
