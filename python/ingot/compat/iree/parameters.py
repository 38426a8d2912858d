"""IREE's index of named weights."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ingot._arrays import Array, as_array
from ingot._files import PathLike
from ingot._parameters import write_safetensors


class ParameterIndex:
    def __init__(self) -> None:
        self._files: list[str] = []
        self._buffers: dict[str, Array] = {}

    def load(self, file_path: PathLike, format: str | None = None, **options: Any) -> None:
        """Adds an IRPA, safetensors or GGUF file. The format is told by the content."""
        os.stat(file_path)
        self._files.append(os.path.abspath(file_path))

    def add_buffer(self, key: str, buffer: Any, *, metadata: Any = None) -> None:
        """Takes an array, or bytes that fit any type."""
        is_bytes = isinstance(buffer, bytes | bytearray | memoryview)
        self._buffers[key] = np.frombuffer(buffer, "V1") if is_bytes else as_array(buffer)

    def create_provider(self, scope: str = "") -> "ParameterProvider":
        return ParameterProvider(scope, self)

    def create_archive_file(self, file_path: PathLike) -> None:
        """Saves the buffers as safetensors, whatever the file is called."""
        if self._files:
            raise ValueError("only an index of buffers can be saved, and this one has files too")
        write_safetensors(file_path, self._buffers)


@dataclass(frozen=True)
class ParameterProvider:
    scope: str
    index: ParameterIndex

    def files(self, scratch: str) -> list[str]:
        """The index's files, and one in `scratch` for its buffers."""
        if not self.index._buffers:
            return self.index._files
        path = Path(tempfile.mkdtemp(dir=scratch)) / "buffers.safetensors"
        write_safetensors(path, self.index._buffers)
        return [*self.index._files, str(path)]


def save_archive_file(entries: Mapping[str, Any], file_path: PathLike) -> None:
    index = ParameterIndex()
    for key, value in entries.items():
        index.add_buffer(key, value)
    index.create_archive_file(file_path)
