"""The peers that compile ahead of time. That takes minutes, so what they make is kept.

    python bench/compiled_peers.py ENGINE MODEL SOURCE OUTPUT

is one compilation, in a process of its own so that its cost can be measured.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import catalog
from timing import children_seconds

Notes = dict[str, float | str]


def timed(work: Callable[[], object]) -> Notes:
    start, cpu_start = time.perf_counter(), time.process_time() + children_seconds()
    work()
    return {
        "compile_seconds": time.perf_counter() - start,
        "compile_cpu_seconds": time.process_time() + children_seconds() - cpu_start,
    }


def compile_with_iree(model: catalog.Model, source: Path, output: Path, flags: list[str]) -> Notes:
    """The cost is that of `iree-compile` alone, without the conversion from ONNX."""
    import onnx
    from iree.compiler import compile_file, ir
    from iree.compiler.extras import onnx_importer

    proto, inputs = onnx.load(source), model.inputs()
    for port in proto.graph.input:
        sizes = inputs[port.name].shape
        for dimension, size in zip(port.type.tensor_type.shape.dim, sizes, strict=True):
            dimension.dim_value = size
    for port in proto.graph.output:
        port.type.tensor_type.ClearField("shape")
    proto.graph.ClearField("value_info")
    if proto.opset_import[0].version < 17:
        proto = onnx.version_converter.convert_version(proto, 17)
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(proto, data_prop=True))
    module = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    imported = output.with_suffix(".mlirbc")
    with imported.open("wb") as file:
        module.write_bytecode(file)
    flags = [*flags, "--iree-opt-level=O3"]
    return timed(lambda: compile_file(str(imported), output_file=str(output), extra_args=flags))


def compile_with_torch(model: catalog.Model, source: Path, output: Path) -> Notes:
    """By `torch.compile`'s Inductor, run ahead of time, with the weights frozen and prepacked."""
    import networks
    import torch

    network = networks.BY_FILE[model.file]()
    inputs = tuple(torch.from_numpy(x) for x in model.inputs().values())
    settings = {"freezing": True, "cpp.dynamic_threads": True, "compile_threads": 1}
    with torch.no_grad():
        return timed(
            lambda: torch._inductor.aoti_compile_and_package(
                torch.export.export(network.module, inputs),
                package_path=str(output),
                inductor_configs=settings,
            )
        )


IREE_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    # With AVX-512 its layer norms need more than its own limit.
    "--iree-llvmcpu-stack-allocation-limit=1048576",
]
# MiniLM does not compile for Vulkan with i64. IREE_GPU_FLAGS can name the GPU to tune for.
IREE_GPU = ["--iree-input-demote-i64-to-i32", *os.environ.get("IREE_GPU_FLAGS", "").split()]
IREE_FLAGS = {
    "iree-plain": [*IREE_CPU, "--iree-opt-data-tiling=false"],
    "iree-tiled": [*IREE_CPU, "--iree-opt-data-tiling=true"],
    "iree-vulkan": ["--iree-hal-target-device=vulkan", *IREE_GPU],
    "iree-metal": ["--iree-hal-target-device=metal", *IREE_GPU],
    "iree-cuda": ["--iree-hal-target-device=cuda", *IREE_GPU],
}
# The package whose version matters, the suffix of what it makes, and how.
COMPILERS: dict[str, tuple[str, str, Callable[[catalog.Model, Path, Path], Notes]]] = {
    **{
        name: ("iree-base-compiler", "vmfb", partial(compile_with_iree, flags=flags))
        for name, flags in IREE_FLAGS.items()
    },
    "torch": ("torch", "pt2", compile_with_torch),
}
IREE_VARIANTS = ("iree-tiled", "iree-plain")


def compiled(engine: str, name: str, source: Path) -> tuple[Path, Notes]:
    """The engine's file for a model, and what it cost. A failure is kept too, and raised again."""
    package, suffix, _ = COMPILERS[engine]
    version = importlib.metadata.version(package)
    path = source.parent / "compiled" / f"{name}.{engine}-{version}.{suffix}"
    record = Path(f"{path}.json")
    if not record.exists() or record.stat().st_mtime < source.stat().st_mtime:
        print(f"compiling {name} with {engine}", file=sys.stderr, flush=True)
        path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            unfinished = Path(scratch) / path.name
            process = subprocess.run(
                [sys.executable, __file__, engine, name, source, unfinished],
                env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": scratch},
                capture_output=True,
                text=True,
            )
            if process.returncode < 0:
                raise RuntimeError(f"{engine} was stopped by signal {-process.returncode}")
            if process.returncode == 0:
                unfinished.rename(path)
                Path(f"{unfinished}.json").rename(record)
            else:
                lines = [line[:300] for line in process.stderr.splitlines()]
                record.write_text(json.dumps({"error": lines[-100:]}, indent=2))
    notes = json.loads(record.read_text())
    if "error" in notes:
        raise RuntimeError(f"{engine} cannot compile it: see {record}, and delete that to retry")
    return path, notes | {"version": version}


if __name__ == "__main__":
    engine_name, model_name, source_name, output_name = sys.argv[1:]
    cost = COMPILERS[engine_name][2](
        catalog.MODELS[model_name], Path(source_name), Path(output_name)
    )
    Path(f"{output_name}.json").write_text(json.dumps(cost))
