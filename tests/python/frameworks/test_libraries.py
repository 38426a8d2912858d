"""Published libraries give the same results on Ingot as on ONNX Runtime, with their code unchanged.

As a script, it runs one of them on one engine and saves its results.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SENTENCES = ["Knead the dough.", "The tide comes in twice a day, and the boats rise with it."]
MINILM = "Xenova/all-MiniLM-L6-v2"


def minilm():
    from huggingface_hub import snapshot_download

    return snapshot_download(MINILM, allow_patterns=["*.json", "*.txt", "onnx/model.onnx"])


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    source = ModelSource(hf=MINILM)
    TextEmbedding.add_custom_model("own", PoolingType.MEAN, True, source, 384, "onnx/model.onnx")
    model = TextEmbedding("own", specific_model_path=minilm())
    return [*model.embed(SENTENCES), *model.query_embed("bread")]


def optimum():
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(minilm())(SENTENCES, padding=True, return_tensors="pt")
    results = []
    for binds in (False, True):
        model = ORTModelForFeatureExtraction.from_pretrained(
            minilm(), subfolder="onnx", file_name="model.onnx", use_io_binding=binds
        )
        results.append(model(**inputs).last_hidden_state.numpy())
    return results


def speech():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")]
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = PiperVoice.load(*files).synthesize(" ".join(SENTENCES), quiet)
    return [chunk.audio_float_array for chunk in chunks]


def rapidocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (900, 200), "white")
    ImageDraw.Draw(page).text((20, 30), "\n\n".join(SENTENCES), "black", ImageFont.load_default(28))
    read = RapidOCR()(np.asarray(page))
    assert "dough" in read.txts[0]
    return [read.txts, read.boxes, read.scores]


def magika():
    from magika import Magika

    root = Path(__file__).parents[3]
    files = [root / name for name in ("README.md", "Makefile", "examples/classify.c")]
    found = Magika().identify_paths(files)
    return [[str(each.output.label) for each in found], [each.score for each in found]]


def silero():
    import torch
    from silero_vad import load_silero_vad

    model = load_silero_vad(onnx=True)
    times = torch.arange(16_000) / 16_000
    sound = torch.sin(900 * times + 40 * torch.sin(20 * times)) * torch.sin(9 * times)
    return [model.audio_forward(sound[None, ::step], 16_000 // step).numpy() for step in (1, 2)]


@pytest.mark.parametrize("use", [fastembed, optimum, speech, rapidocr, magika, silero])
def test_a_library_gives_the_same_results(use, tmp_path):
    results = []
    for engine in ("ingot", "onnxruntime"):
        command = [sys.executable, __file__, use.__name__, engine, tmp_path / engine]
        subprocess.run(command, check=True)
        results.append(pickle.loads((tmp_path / engine).read_bytes()))
    for ours, theirs in zip(*results, strict=True):
        if np.asarray(theirs).dtype.kind == "U":
            assert ours == theirs
        else:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())


if __name__ == "__main__":
    name, engine, file = sys.argv[1:]
    if engine == "ingot":
        import ingot.compat.onnxruntime

        ingot.compat.onnxruntime.install()
    Path(file).write_bytes(pickle.dumps(globals()[name]()))
    is_peer_loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert is_peer_loaded == (engine == "onnxruntime")
