"""Ingot as a program and a C library, called with ctypes."""

import ctypes
import json
import os
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import catalog
import numpy as np
import timing

BUILD = Path(os.environ.get("INGOT_BUILD") or catalog.ROOT / "build")
# The `ingot_type` of each NumPy type that the models use.
TYPES = {0: "?", 2: "i1", 4: "i4", 5: "i8", 7: "u1", 11: "f2", 13: "f4", 14: "f8"}
CODES = {np.dtype(kind): code for code, kind in TYPES.items()}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int32),
        ("rank", c_uint32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("size", c_size_t),
    )


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_uint32),
        ("shape", POINTER(c_int64)),
        ("dimension_names", POINTER(c_char_p)),
    )


class Signature(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("input_count", c_size_t),
        ("inputs", POINTER(Port)),
        ("result_count", c_size_t),
        ("results", POINTER(Port)),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(BUILD / "lib" / "libingot.so"))
    handle = c_void_p
    prototypes: dict[str, tuple[Any, ...]] = {
        "error_message": (c_char_p, handle),
        "error_free": (None, handle),
        "module_load": (handle, c_char_p, handle),
        "module_free": (None, handle),
        "module_signature": (POINTER(Signature), handle, c_size_t),
        "instance_create": (handle, handle, c_char_p, c_uint32, handle, handle),
        "instance_free": (None, handle),
        "call": (handle, handle, c_size_t, handle, c_size_t, handle, c_size_t),
        "result_tensor": (POINTER(Tensor), handle),
        "result_free": (None, handle),
    }
    for name, (result, *arguments) in prototypes.items():
        function = getattr(loaded, f"ingot_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def check(error: int | None) -> None:
    if error:
        message = library().ingot_error_message(error).decode()
        library().ingot_error_free(error)
        raise RuntimeError(message)


@dataclass
class Compilation:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def compile_model(
    model: Path, module: Path, flags: Sequence[str] = (), program: Path = BUILD / "bin" / "ingot"
) -> Compilation:
    start, cpu_start = time.perf_counter(), timing.children_seconds()
    command: list[str | Path] = [program, "compile", model, "-o", module, *flags]
    with tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(command, stderr=messages)
        peak_bytes = 0
        while process.poll() is None:
            peak_bytes = max(peak_bytes, peak_memory(process.pid))
            time.sleep(0.005)
        if process.returncode != 0:
            messages.seek(0)
            raise RuntimeError(messages.read().decode() or f"exit status {process.returncode}")
    return Compilation(
        time.perf_counter() - start, timing.children_seconds() - cpu_start, peak_bytes
    )


def machine_limits(threads: int) -> dict[str, float]:
    """`gflops`, `gbps` and `sustained_gbps`, as `ingot bench --profile` measures them."""
    command: list[str | Path] = [BUILD / "bin" / "ingot", "bench", f"--threads={threads}"]
    command += [catalog.ROOT / "examples" / "digits.onnx", "--runs=1", "--profile", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["limits"]


def peak_memory(process: int) -> int:
    """So far, of a child that has not been waited for. `wait4` would count its parent's too."""
    for line in Path(f"/proc/{process}/status").read_text().splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    return 0


class Result:
    """Becomes an array, which shares its memory, only when NumPy asks. Through ctypes that takes
    longer than a small op."""

    def __init__(self, handle: int) -> None:
        self.handle, self.free = handle, library().ingot_result_free

    def __del__(self) -> None:
        self.free(self.handle)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        tensor = library().ingot_result_tensor(self.handle).contents
        shape, kind = tuple(tensor.shape[: tensor.rank]), np.dtype(TYPES[tensor.type]).str
        return {"version": 3, "shape": shape, "typestr": kind, "data": (tensor.data, False)}


class Instance:
    """A compiled module on a device. Calls go to its first function."""

    def __init__(self, path: Path, threads: int, device: str = "cpu") -> None:
        module, self.instance = c_void_p(), c_void_p()
        check(library().ingot_module_load(bytes(path), byref(module)))
        weakref.finalize(self, library().ingot_module_free, module)
        create = library().ingot_instance_create
        check(create(module, device.encode(), threads, None, byref(self.instance)))
        weakref.finalize(self, library().ingot_instance_free, self.instance)
        signature = library().ingot_module_signature(module, 0).contents
        self.names = [port.name.decode() for port in signature.inputs[: signature.input_count]]
        self.result_count = signature.result_count

    def reset(self) -> None:
        """For a module that was compiled with `--state`."""
        check(library().ingot_call(self.instance, 1, None, 0, None, 0))

    def tensors_of(self, inputs: catalog.Inputs) -> Any:
        """Takes the inputs by name if the module has those names, and otherwise in order."""
        named = set(self.names) == set(inputs)
        given = [inputs[name] for name in self.names] if named else inputs.values()
        arrays = [np.require(x, requirements="C") for x in given]
        tensors = (Tensor * len(arrays))()
        for index, x in enumerate(arrays):
            shape = (c_int64 * x.ndim)(*x.shape)
            tensors[index] = Tensor(CODES[x.dtype], x.ndim, shape, x.ctypes.data, x.nbytes)
        tensors.arrays = arrays  # type: ignore[attr-defined]
        return tensors

    def call(self, tensors: Any) -> list["Result"]:
        results = (c_void_p * self.result_count)()
        check(library().ingot_call(self.instance, 0, tensors, len(tensors), results, len(results)))
        return [Result(handle) for handle in results]

    def __call__(self, inputs: catalog.Inputs) -> list[catalog.Array]:
        return [np.asarray(result) for result in self.call(self.tensors_of(inputs))]
