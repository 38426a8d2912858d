"""`iree.compiler`: compiles with IREE's flags, into an Ingot module."""

import enum
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ingot import _program
from ingot._files import PathLike
from ingot._native import Error

# `iree.compiler.tools` has the same functions.
tools = sys.modules[f"{__name__}.tools"] = sys.modules[__name__]

DEFAULT_TESTING_BACKENDS = ["llvm-cpu"]
DEFAULT_TESTING_DRIVER = "local-task"


class CompilerToolError(Error):
    """The compiler failed."""


class InputType(enum.Enum):
    NONE = "none"
    AUTO = "auto"
    STABLEHLO = "stablehlo"
    STABLEHLO_XLA = "stablehlo_xla"
    TOSA = "tosa"
    TORCH = "torch"
    TM_TENSOR = "tm_tensor"
    ONNX = "onnx"


def compile_file(
    input_file: PathLike,
    *,
    target_backends: Sequence[str] = (),
    input_type: InputType | str = InputType.AUTO,
    extra_args: Sequence[str] = (),
    output_file: PathLike | None = None,
    optimize: bool = True,
    strip_debug_ops: bool = False,
    strip_source_map: bool = False,
    extended_diagnostics: bool = False,
) -> bytes | None:
    """Returns the module, unless it goes to `output_file`. The last four options have no effect."""
    kind = input_type.value if isinstance(input_type, InputType) else input_type.lower()
    flags = [f"--iree-input-type={kind}", *extra_args]
    flags += [f"--iree-hal-target-backends={backend}" for backend in target_backends]
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        output = Path(output_file or Path(folder) / "module")
        try:
            _program.run([os.fspath(input_file), "-o", str(output), *flags], name="iree-compile")
        except Error as error:
            raise CompilerToolError(str(error)) from None
        return None if output_file else output.read_bytes()


def compile_str(input_str: str | bytes, **options: Any) -> bytes | None:
    """Takes the options of `compile_file`."""
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        path = Path(folder) / "model.mlir"
        path.write_bytes(input_str.encode() if isinstance(input_str, str) else input_str)
        try:
            return compile_file(path, **options)
        except CompilerToolError as error:
            raise CompilerToolError(str(error).replace(f"{folder}/", "")) from None


def query_available_targets() -> list[str]:
    return ["cuda", "llvm-cpu", "metal-spirv", "rocm", "vmvx", "vulkan-spirv", "webgpu-spirv"]
