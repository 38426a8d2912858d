"""Exports or downloads the models of test_onnx_models.py, once each."""

import tempfile
from functools import partial
from pathlib import Path

import catalog
import models
import networks
import torch
from torch.export import Dim


def whisper():
    from transformers import WhisperForConditionalGeneration

    return WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder():
    return networks.wrap(whisper().model.encoder, {"input_features": torch.randn(1, 80, 3000)})


class WhisperDecoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        whole = whisper()
        self.decoder, self.head = whole.model.decoder, whole.proj_out

    def forward(self, input_ids, encoder_hidden_states):
        options = {"encoder_hidden_states": encoder_hidden_states, "use_cache": False}
        return self.head(self.decoder(input_ids, **options)[0])


def whisper_decoder():
    inputs = {
        "input_ids": torch.randint(1000, (1, 5)),
        "encoder_hidden_states": torch.randn(1, 1500, 384),
    }
    return networks.Network(WhisperDecoder().eval(), inputs, ({1: Dim("length", max=448)}, None))


def t5():
    from transformers import T5ForConditionalGeneration

    model = T5ForConditionalGeneration.from_pretrained(
        "google-t5/t5-small", attn_implementation="eager"
    )
    inputs = networks.text(2, 16) | {"decoder_input_ids": torch.randint(1000, (2, 5))}
    network = networks.wrap(model, inputs, use_cache=False)
    source = {0: Dim("batch"), 1: Dim("length", max=512)}
    network.dynamic_shapes = ((source, source, source | {1: Dim("target", max=512)}),)
    return network


class Detector(torch.nn.Module):
    def __init__(self):
        from transformers import DetrForObjectDetection

        super().__init__()
        self.model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pixel_values):
        found = self.model(pixel_values)
        return found.logits, found.pred_boxes


def detr():
    return networks.Network(Detector().eval(), {"pixel_values": torch.randn(1, 3, 480, 600)})


PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MAKERS = {
    "vit": models.MAKERS["vit.onnx"],
    "whisper-encoder": partial(models.export_onnx, whisper_encoder),
    "whisper-decoder": partial(models.export_onnx, whisper_decoder),
    "t5": partial(models.export_onnx, t5),
    "detr": partial(models.export_onnx, detr),
    "piper": partial(models.download, "rhasspy/piper-voices", PIPER_VOICE),
    "minilm-int8": partial(models.download, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}


def model_file(name):
    # The benchmark has other models of the same names.
    path = catalog.FOLDER / "onnx-tests" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            MAKERS[name](Path(scratch) / path.name)
            (Path(scratch) / path.name).rename(path)
    return path
