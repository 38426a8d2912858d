"""Turns whatever `ingot.compile` accepts into files for the compiler."""

import contextlib
import importlib.util
import os
import re
import zipfile
from pathlib import Path
from typing import Any

from ingot._native import Error
from ingot._source import Source

_MLIR_TEXT = re.compile(r"\n|\b(func\.func|util\.func|module)\b.*\{.*\}")


def _written(path: Path, contents: bytes | bytearray | memoryview) -> Source:
    path.write_bytes(contents)
    return Source(path)


def _is_a(value: Any, package: str, *names: str) -> bool:
    """Asks without importing the package."""
    return any(
        kind.__module__.partition(".")[0] == package and kind.__name__ in names
        for kind in type(value).__mro__
    )


def _exported_by_jax(model: Any) -> Any:
    """What `jax.export` has serialized, as bytes or in a file. Else None, also without JAX.

    It is a FlatBuffer, which starts with a small offset, and it holds portable StableHLO.
    """
    if isinstance(model, str | os.PathLike) and os.path.isfile(model):
        with contextlib.suppress(OSError), open(model, "rb") as file:
            model = Path(model).read_bytes() if file.read(4)[1:] == bytes(3) else None
    if not isinstance(model, bytes | bytearray | memoryview) or model[1:4] != bytes(3):
        return None
    if b"StableHLO_v" not in bytes(model) or not importlib.util.find_spec("jax"):
        return None
    import jax

    try:
        return jax.export.deserialize(bytearray(model))
    except Exception as error:
        raise Error(
            f"this looks like a file of jax.export, but JAX cannot read it: {error}"
        ) from None


def _is_saved_by_torch(model: Any) -> bool:
    """Whether it is the path of an archive of `torch.export.save`."""
    if not isinstance(model, str | os.PathLike) or not os.path.isfile(model):
        return False
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(model) as archive:
        return any(name.endswith("/archive_format") for name in archive.namelist())
    return False


def exported(module: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    if not _is_a(module, "torch", "Module"):
        raise TypeError("`example_inputs` and `dynamic_shapes` are for a PyTorch module")
    from ingot._torch.programs import export

    return export(module, example_inputs, dynamic_shapes)


def write_source(model: Any, folder: Path) -> Source:
    """What is not a file already is written to `folder`."""
    if isinstance(model, Source):
        return model
    model = _exported_by_jax(model) or model
    if _is_saved_by_torch(model):
        if not importlib.util.find_spec("torch"):
            raise Error(f"'{model}' needs PyTorch, whose `torch.export.load` reads it")
        from ingot._torch.programs import load

        model = load(model)
    if isinstance(model, str) and _MLIR_TEXT.search(model) and not os.path.exists(model):
        return _written(folder / "model.mlir", model.encode())
    if isinstance(model, str | os.PathLike):
        # The program would take such a name for a flag, or for standard input.
        path = Path(model)
        return Source(path.absolute() if str(path).startswith("-") else path, is_temporary=False)
    if isinstance(model, bytes | bytearray | memoryview):
        return _written(folder / "model", model)
    if type(model).__name__ == "ModelProto":
        return _written(folder / "model.onnx", model.SerializeToString())
    if _is_a(model, "torch", "ExportedProgram"):
        from ingot._torch.export import write_program

        return write_program(model, folder)
    if _is_a(model, "jax", "Lowered", "Exported"):
        from ingot._jax import text_of

        return _written(folder / "model.mlir", text_of(model).encode())
    if _is_a(model, "torch", "Module"):
        raise TypeError("a module needs examples: `ingot.compile(module, example_inputs)`")
    raise TypeError(
        f"a {type(model).__name__} cannot be compiled; give a path, MLIR text, bytes, a ModelProto,"
        " an ExportedProgram or `jax.jit(function).lower(*example_inputs)`"
    )
