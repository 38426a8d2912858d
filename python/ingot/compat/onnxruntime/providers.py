"""Execution providers, as names for Ingot's devices."""

from collections.abc import Mapping, Sequence
from typing import Any

from ingot._model import is_available
from ingot._native import Error

CPU = "CPUExecutionProvider"
_DEVICES = {
    "CUDAExecutionProvider": "cuda",
    "ROCMExecutionProvider": "hip",
    "MIGraphXExecutionProvider": "hip",
    "WebGpuExecutionProvider": "webgpu",
    CPU: "cpu",
}

Provider = str | tuple[str, Mapping[str, Any]]


def get_all_providers() -> list[str]:
    return list(_DEVICES)


def get_available_providers() -> list[str]:
    return [provider for provider, device in _DEVICES.items() if is_available(device)]


def get_device() -> str:
    return "GPU" if is_available("cuda") else "CPU"


def choose(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]
) -> tuple[str, dict[str, dict[str, str]]]:
    """The first device that can run here, or else the CPU, and the options of its providers."""
    for index, provider in enumerate(providers):
        given = options[index] if index < len(options) else {}
        name, chosen = (provider, given) if isinstance(provider, str) else provider
        if name not in _DEVICES:
            continue
        number = int(chosen.get("device_id", 0)) if name != CPU else 0
        device = f"{_DEVICES[name]}:{number}" if number else _DEVICES[name]
        if not is_available(device):
            continue
        if int(chosen.get("user_compute_stream", 0)):
            raise Error("Ingot cannot honour user_compute_stream")
        own = {key: str(value) for key, value in chosen.items()}
        if name == CPU:
            return device, {CPU: own}
        return device, {name: own | {"device_id": str(number)}, CPU: {}}
    return "cpu", {CPU: {}}
