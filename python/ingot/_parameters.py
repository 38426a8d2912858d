"""Named weights that are kept apart from a model's program."""

import itertools
import json
import os
import struct
from collections.abc import Iterable, Mapping

import numpy as np

from ingot._arrays import Array, as_native_bits
from ingot._files import PathLike, write_whole

Parameters = PathLike | Iterable[PathLike] | Mapping[str, PathLike | Iterable[PathLike]]
# Each is a scope, which may be empty, and an absolute path.
ParameterFiles = tuple[tuple[str, str], ...]

_SAFETENSORS_TYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
}


def parameter_files(parameters: Parameters) -> ParameterFiles:
    scopes = parameters if isinstance(parameters, Mapping) else {"": parameters}
    return tuple(
        (scope, os.path.abspath(path))
        for scope, paths in scopes.items()
        for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    )


def parameter_flags(files: ParameterFiles) -> list[str]:
    return [f"--parameters={scope}={path}" for scope, path in files]


def write_safetensors(path: PathLike, arrays: Mapping[str, Array]) -> None:
    """An array of a type that the format lacks is written as bytes that fit any type."""
    # The widest come first, so that every one is aligned.
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)
    table = {}
    end = 0
    for key, array in ordered:
        kind = _SAFETENSORS_TYPES.get(array.dtype.name)
        table[key] = {
            "dtype": kind or "BYTES",
            "shape": array.shape if kind else [array.nbytes],
            "data_offsets": [end, end := end + array.nbytes],
        }
    header = json.dumps(table).encode()
    header += b" " * (-(len(header) + 8) % 64)
    data = (as_native_bits(array).reshape(-1).view(np.uint8).data for _, array in ordered)
    write_whole(path, itertools.chain([struct.pack("<Q", len(header)), header], data))
