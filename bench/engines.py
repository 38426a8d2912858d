"""The engines that can be raced, each with its best settings for f32.

An engine takes an entry and a number of threads. It returns a function that runs the model once
and gives its first result. To add one, write that and give it a row in ENGINES and TITLES.
"""

import importlib.metadata
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import catalog
import compiled_peers
import ingot_library
import timing

# Gives anything that NumPy can make an array of.
Run = Callable[[], Any]


@dataclass
class Entry:
    """A model with its inputs."""

    path: Path
    inputs: catalog.Inputs
    # For what engines compile. It lasts until the model has been raced at every thread count.
    scratch: Path
    # What an engine has to say about its preparations, by the engine's name.
    notes: dict[str, dict[str, float | str]] = field(default_factory=dict)

    # In the catalog, for a model.
    name: str = ""


def bound(instance: ingot_library.Instance, entry: Entry) -> Run:
    tensors = instance.tensors_of(entry.inputs)
    return lambda: instance.call(tensors)[0]


def compiled(entry: Entry, name: str, flags: list[str], threads: int, device: str = "cpu") -> Run:
    module = entry.scratch / f"{entry.path.name}.{name}"
    if name not in entry.notes:
        entry.notes[name] = {"flags": " ".join(flags)}
        ingot_library.compile_model(entry.path, module, flags)
    return bound(ingot_library.Instance(module, threads, device), entry)


def ingot(entry: Entry, threads: int) -> Run:
    return compiled(entry, "ingot", [], threads)


def ingot_baseline(entry: Entry, threads: int) -> Run:
    """As compiled by the other build of the program that INGOT_BASELINE names."""
    if "INGOT_BASELINE" not in os.environ:
        raise RuntimeError("set INGOT_BASELINE to the `ingot` program of another build")
    module = entry.scratch / f"{entry.path.name}.baseline"
    ingot_library.compile_model(entry.path, module, [], Path(os.environ["INGOT_BASELINE"]))
    return bound(ingot_library.Instance(module, threads), entry)


def ingot_at(entry: Entry, threads: int, precision: str) -> Run:
    return compiled(entry, f"ingot-{precision}", [f"--precision={precision}"], threads)


def ingot_on_gpu(entry: Entry, threads: int, device: str) -> Run:
    return compiled(entry, f"ingot-{device}", [f"--target={device}"], threads, device)


def dynamic_sizes(entry: Entry) -> dict[str, int]:
    import onnx

    return {
        dimension.dim_param: size
        for port in onnx.load(entry.path).graph.input
        for dimension, size in zip(
            port.type.tensor_type.shape.dim, entry.inputs[port.name].shape, strict=True
        )
        if dimension.dim_param
    }


def ingot_static(entry: Entry, threads: int) -> Run:
    """With every dynamic size fixed at compile time."""
    flags = [f"--dim={name}={size}" for name, size in dynamic_sizes(entry).items()]
    return compiled(entry, "ingot-static", flags, threads)


def onnx_runtime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no base class of their own.
        raise RuntimeError(str(error)) from None


def onnx_runtime(entry: Entry, threads: int) -> Run:
    session = onnx_runtime_session(entry.path, threads)
    entry.notes["onnxruntime"] = {"version": importlib.metadata.version("onnxruntime")}
    return lambda: session.run(None, entry.inputs)[0]


def openvino(entry: Entry, threads: int) -> Run:
    # OpenVINO does without its telemetry when that cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(entry.path)
    model.reshape({name: list(array.shape) for name, array in entry.inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        # Pinning would confine the calling thread, which the other engines share.
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    entry.notes["openvino"] = {"version": openvino.__version__}
    return lambda: request.infer(entry.inputs, share_inputs=True, share_outputs=True)[0]


def torch_inductor(entry: Entry, threads: int) -> Run:
    import torch

    package, entry.notes["torch"] = compiled_peers.compiled("torch", entry.name, entry.path)
    torch.set_num_threads(threads)
    model = torch._inductor.aoti_load_package(str(package), run_single_threaded=True)
    inputs = [torch.from_numpy(x) for x in entry.inputs.values()]
    return lambda: model(*inputs).numpy()


def iree_variant(entry: Entry, threads: int, name: str) -> Run:
    from iree import runtime

    module, entry.notes[name] = compiled_peers.compiled(name, entry.name, entry.path)
    flags = f"--task_topology_group_count={threads}", "--task_worker_stack_size=2097152"
    runtime.flags.parse_flags(*flags)
    # Unlike get_driver, this makes a new one, with the threads asked for.
    driver = runtime._binding.create_hal_driver("local-task" if threads > 1 else "local-sync")
    return iree_function(module, driver, entry.inputs.values())


def iree_on_gpu(entry: Entry, threads: int, device: str) -> Run:
    from iree import runtime

    name = f"iree-{device}"
    module, entry.notes[name] = compiled_peers.compiled(name, entry.name, entry.path)
    return iree_function(module, runtime.get_driver(device), entry.inputs.values())


def iree_function(module: Path, driver: Any, arrays: Iterable[catalog.Array]) -> Run:
    from iree import runtime

    config = runtime.Config(device=driver.create_default_device())
    code = runtime.VmModule.mmap(config.vm_instance, str(module))
    main = runtime.load_vm_module(code, config)[code.function_names[0].removesuffix("$async")]
    inputs = [runtime.asdevicearray(config.device, array) for array in arrays]
    return lambda: iree_to_host(config.device, main(*inputs))


def iree_to_host(device: Any, result: Any) -> Any:
    """On Vulkan its own `to_host` hands the driver memory that is not aligned, and fails."""
    from iree import runtime

    if result._is_mappable():
        return result.to_host()
    source, semaphore = result._buffer_view.get_buffer(), device.create_semaphore(0)
    staging = device.allocator.allocate_buffer(
        memory_type=int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
        allocation_size=source.byte_length(),
    )
    before, after = (runtime.HalFence.create_at(semaphore, step) for step in (0, 1))
    device.queue_copy(source, staging, before, after)
    after.wait()
    return staging.map().asarray(result._buffer_view.shape, result.dtype)


def iree(entry: Entry, threads: int) -> Run:
    """With data tiling or without, whichever compiles and is faster."""
    runs, failures = {}, []
    for name in compiled_peers.IREE_VARIANTS:
        try:
            runs[name] = iree_variant(entry, threads, name)
        except RuntimeError as error:
            failures.append(str(error))
    if not runs:
        raise RuntimeError("; ".join(failures))
    best = timing.fastest(runs)
    entry.notes["iree"] = entry.notes[best] | {f"choice_for_{threads}_threads": best}
    return runs[best]


ENGINES: dict[str, Callable[[Entry, int], Run]] = {
    "ingot": ingot,
    "ingot-static": ingot_static,
    "ingot-baseline": ingot_baseline,
    "ingot-fast": partial(ingot_at, precision="fast"),
    "ingot-bf16": partial(ingot_at, precision="bf16"),
    "onnxruntime": onnx_runtime,
    "openvino": openvino,
    "torch": torch_inductor,
    "iree": iree,
}
TITLES = {
    "ingot": "Ingot",
    "ingot-static": "Ingot, static",
    "ingot-baseline": "the baseline",
    "ingot-fast": "Ingot, fast",
    "ingot-bf16": "Ingot, bf16",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "torch": "torch.compile",
    "iree": "IREE",
}

# For each GPU API, the engines that have it. IREE has no WebGPU driver.
ON_GPU: dict[str, list[str]] = {}
for gpu in ("vulkan", "webgpu", "metal", "cuda", "hip"):
    for brand, engine in [("ingot", ingot_on_gpu), ("iree", iree_on_gpu)]:
        if (brand, gpu) != ("iree", "webgpu"):
            ENGINES[f"{brand}-{gpu}"] = partial(engine, device=gpu)
            TITLES[f"{brand}-{gpu}"] = TITLES[brand]
            ON_GPU.setdefault(gpu, []).append(f"{brand}-{gpu}")
