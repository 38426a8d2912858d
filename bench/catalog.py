"""Where the benchmark models are kept, and the inputs that they are run on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ.get("INGOT_MODELS") or ROOT / "build" / "models")
# How far a result may be from ONNX Runtime's, by `relative_error`.
TOLERANCE = 1e-3

Array = NDArray[Any]
Inputs = dict[str, Array]


def picture(seed: int = 0) -> Inputs:
    random = np.random.default_rng(seed)
    return {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}


def prompt(length: int) -> Inputs:
    """Random tokens for a decoder whose cache is empty."""
    inputs = text(1, length)
    return inputs | {"position_ids": np.arange(length)[None]}


def text(batch: int = 1, length: int = 128, segments: bool = False) -> Inputs:
    """Random tokens. Every row after the first ends in padding, each more than the one before."""
    random = np.random.default_rng(0)
    lengths = np.maximum(1, length - np.arange(batch) * length // batch)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    inputs = {"input_ids": random.integers(1000, 30000, mask.shape) * mask, "attention_mask": mask}
    if segments:
        inputs["token_type_ids"] = random.integers(0, 2, mask.shape) * mask
    return inputs


def saved(file: str) -> Inputs:
    """Those that a model was exported with."""
    return dict(np.load(FOLDER / f"{file}.npz"))


@dataclass(frozen=True)
class Model:
    title: str
    # The name of its file, without `.onnx`.
    file: str
    inputs: Callable[..., Inputs]
    # For a quantized model, the f32 one that it approximates.
    original: str | None = None
    # Of its matmuls and convolutions, computed directly.
    gflop: float | None = None


sentences = partial(text, segments=True)
MODELS = {
    "resnet18": Model("ResNet-18", "resnet18", picture, gflop=3.6),
    "resnet50": Model("ResNet-50", "resnet50", picture, gflop=8.2),
    "mobilenetv2": Model("MobileNetV2", "mobilenetv2", picture, gflop=0.6),
    "minilm": Model("MiniLM-L6", "minilm", sentences, gflop=2.9),
    "bert": Model("BERT-base", "bert", text, gflop=22.3),
    "gpt2": Model("GPT-2, no head", "gpt2", text, gflop=22.3),
    "vit": Model("ViT-B/16", "vit", picture, gflop=35.1),
    "distilgpt2": Model("DistilGPT2", "distilgpt2", text),
    "efficientnet": Model("EfficientNet-B0", "efficientnet", picture),
    "convnext": Model("ConvNeXt-Atto", "convnext", picture),
    "t5": Model("T5-small's encoder", "t5", text),
    "minilm-16": Model("MiniLM-L6, batch 16", "minilm", partial(sentences, 16)),
    "resnet50-int8": Model("ResNet-50, int8", "resnet50-int8", picture, "resnet50"),
    "minilm-int8": Model("MiniLM-L6, int8", "minilm-int8", sentences, "minilm"),
}

# Every third is held out, so add new ones at the end.
WIDE = {
    "densenet": "DenseNet-121",
    "inception": "Inception v3",
    "squeezenet": "SqueezeNet 1.1",
    "shufflenet": "ShuffleNet v2",
    "resnext": "ResNeXt-50",
    "regnet": "RegNetY-800MF",
    "mobilenetv3": "MobileNetV3",
    "swin": "Swin-T",
    "mixer": "MLP-Mixer S/16",
    "mobilevit": "MobileViT-S",
    "inceptionnext": "InceptionNeXt-T",
    "poolformer": "PoolFormer-S12",
    "ssdlite": "SSDlite",
    "fcos": "FCOS",
    "yolos": "YOLOS-Ti",
    "deeplab": "DeepLabv3",
    "unet": "U-Net",
    "segformer": "SegFormer-B0",
    "espcn": "ESPCN",
    "style": "Style transfer",
    "fcn": "FCN",
    "r3d": "R3D-18",
    "whisper": "Whisper tiny's encoder",
    "r2plus1d": "R(2+1)D-18",
    "hifigan": "HiFi-GAN",
    "pythia": "Pythia-70M, 2,048 tokens",
    "wav2vec2": "wav2vec 2.0",
    "mobilebert": "MobileBERT",
    "lstm": "LSTM",
    "albert": "ALBERT",
    "gcn": "GCN",
    "diffusion": "DDPM's U-Net",
    "gru": "Bidirectional GRU",
    "llama": "Llama, 135M, 512 tokens",
    "ghostnet": "GhostNet",
    "gat": "GAT",
}
MODELS |= {name: Model(title, name, partial(saved, name)) for name, title in WIDE.items()}

SEVEN = ("resnet18", "resnet50", "mobilenetv2", "minilm", "bert", "gpt2", "vit")


def existing(path: Path) -> Path:
    if not path.exists():
        raise RuntimeError(f"{path} is missing: run `make bench-models`")
    return path


def relative_error(result: Any, expected: Array) -> float:
    """The largest difference, as a share of the largest expected value. NaN counts as infinite."""
    actual = np.asarray(result)
    if actual.shape != expected.shape:
        return float("inf")
    if np.array_equal(actual, expected):
        return 0
    wide = expected.astype(np.float64)
    error = float(np.abs(actual - wide).max() / np.abs(wide).max())
    return float("inf") if np.isnan(error) else error
