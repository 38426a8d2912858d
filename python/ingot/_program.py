"""Runs the `ingot` program, which is the compiler.

In a process of its own, its LLVM cannot clash with those of JAX and PyTorch, and its memory is
given back when it ends.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ingot import _native
from ingot._arrays import Array, as_native_bits, is_in_numpy, type_name
from ingot._native import Error


def path() -> Path:
    program = Path(_native.__file__).absolute().parent / "bin" / "ingot"
    if not program.exists():
        raise Error("this needs the compiler; install ingot-ml in the place of ingot-ml-runtime")
    return program


def run(
    arguments: Iterable[str],
    *,
    name: str = "ingot",
    folder: Path | None = None,
    timeout: float | None = None,
) -> str:
    """Returns what it prints. It runs in `folder`, or else in the current one."""
    try:
        process = subprocess.run(
            [name, *arguments],
            executable=path(),
            cwd=folder,
            # It ends when this process does, even by SIGKILL.
            env=os.environ | {"INGOT_PARENT_PID": str(os.getpid())},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Error(f"{name} did not end within {timeout} seconds") from None
    if process.returncode == 0:
        if process.stderr:
            print(process.stderr, end="", file=sys.stderr)
        return process.stdout
    message = (process.stderr or process.stdout).strip().removeprefix("error: ")
    message = message.partition("\nRun `ingot ")[0]
    raise Error(message or f"the compiler was ended by signal {-process.returncode}")


def saved_value(path: Path, array: Array) -> str:
    """Saves an array as .npy, and gives its spelling on the command line."""
    if is_in_numpy(array.dtype) or not (name := type_name(array.dtype)):
        np.save(path, array, allow_pickle=False)
        return f"@{path}"
    # The file does not record a type that NumPy lacks.
    np.save(path, as_native_bits(array).view(f"V{array.itemsize}"))
    return f"{'x'.join([*map(str, array.shape), name])}=@{path}"


def input_flags(folder: Path, arrays: Iterable[Array], named: Mapping[str, Array]) -> list[str]:
    """Saves the inputs of a call in `folder`."""
    flags = []
    prefixed = [("", array) for array in arrays] + [(f"{k}=", v) for k, v in named.items()]
    for index, (prefix, array) in enumerate(prefixed):
        flags.append(f"--input={prefix}{saved_value(folder / f'input{index}.npy', array)}")
    return flags
