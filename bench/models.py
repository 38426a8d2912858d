"""Exports or downloads the benchmark models, once each.

    python bench/models.py [FILE...]

This needs PyTorch. The files go to the folder that `catalog.py` names.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import catalog
import decoders
import networks
import numpy as np
import onnxruntime
import quantizers
import torch
import wide_networks
from huggingface_hub import hf_hub_download


def export_onnx(make: Callable[[], networks.Network], path: Path) -> None:
    torch.manual_seed(0)
    network = make()
    # Folding batch norms, the exporter names a missing bias after the convolution's input, so that
    # two convolutions of one input get the same one. A negligible bias keeps them apart.
    for module in network.module.modules():
        if isinstance(module, torch.nn.modules.conv._ConvNd) and module.bias is None:
            module.bias = torch.nn.Parameter(torch.full((module.out_channels,), 1e-30))
    torch.onnx.export(
        network.module,
        tuple(network.inputs.values()),
        path,
        input_names=list(network.inputs),
        output_names=["output"],
        dynamic_shapes=network.dynamic_shapes,
        external_data=False,
        verbose=False,
    )
    # The engines are compared with each other, and would agree on a file that is wrong.
    inputs = {name: tensor.numpy() for name, tensor in network.inputs.items()}
    exported = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    results = network.module(*network.inputs.values())
    expected = results[0] if isinstance(results, tuple) else results
    if catalog.relative_error(exported, expected.detach().numpy()) > catalog.TOLERANCE:
        raise RuntimeError(f"{path.name} as exported differs from its network")
    np.savez(catalog.FOLDER / f"{path.stem}.npz", allow_pickle=False, **inputs)


def export_torch(make: Callable[[], networks.Network], path: Path) -> None:
    from iree.turbine import aot

    network = make()
    inputs = tuple(network.inputs.values())
    exported = aot.export(network.module, args=inputs, dynamic_shapes=network.dynamic_shapes)
    exported.save_mlir(path)


def download(repository: str, name: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, name), path)


def derive(convert: Callable[[Path, Path], None], source: str, path: Path) -> None:
    convert(made(source), path)


SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAKERS: dict[str, Callable[[Path], Any]] = {
    **{f"{name}.onnx": partial(export_onnx, make) for name, make in networks.BY_FILE.items()},
    "minilm.onnx": partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "resnet50-int8.onnx": partial(derive, quantizers.static_int8, "resnet50.onnx"),
    "minilm-int8.onnx": partial(derive, quantizers.dynamic_int8, "minilm.onnx"),
    "gpt2-decoder.onnx": partial(decoders.export, "openai-community/gpt2"),
    "smollm2.onnx": partial(decoders.export, SMOLLM2),
    "smollm2-q4.onnx": partial(derive, quantizers.four_bit, "smollm2.onnx"),
    "smollm2-q4.gguf": partial(decoders.write_gguf, SMOLLM2),
    "resnet18.torch.mlir": partial(export_torch, networks.resnet18),
}
WIDE = {f"{name}.onnx": partial(export_onnx, make) for name, make in wide_networks.BY_FILE.items()}


def made(name: str) -> Path:
    path = catalog.FOLDER / name
    if not path.exists():
        print(f"making {path}", flush=True)
        catalog.FOLDER.mkdir(parents=True, exist_ok=True)
        # An interrupted export must not leave a file that the next run takes for finished.
        with tempfile.TemporaryDirectory(dir=catalog.FOLDER) as scratch:
            unfinished = Path(scratch) / path.name
            (MAKERS | WIDE)[name](unfinished)
            unfinished.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MAKERS)}; all by default")
    parser.add_argument("--wide", action="store_true", help="those of the `wide` suite instead")
    options = parser.parse_args()
    names = options.names or list(WIDE if options.wide else MAKERS)
    if unknown := set(names) - set(MAKERS | WIDE):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    for name in names:
        made(name)


if __name__ == "__main__":
    main()
