"""Runs the Python examples, and checks their answers."""

import subprocess
import sys
from pathlib import Path

import catalog
import pytest
import skimage
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(name, *arguments):
    text = subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)
    print(f"\n{name}:\n{text}")
    return text.splitlines()


def test_a_cat_is_a_cat():
    assert "cat" in run("classify_picture.py", Path(skimage.data_dir) / "chelsea.png")[0]


def test_baking_is_nearest_to_baking():
    assert "Knead the dough" in run("embed_sentences.py")[1]


@pytest.mark.parametrize(
    ("file", "repository", "flags"),
    [
        ("gpt2-decoder.onnx", "openai-community/gpt2", []),
        ("smollm2.onnx", "HuggingFaceTB/SmolLM2-135M-Instruct", ["--chat"]),
    ],
)
def test_generated_text_is_that_of_transformers(file, repository, flags):
    prompt = "Why is the sky blue?"
    lines = run(
        "generate_text.py", catalog.FOLDER / file, repository, prompt, "--tokens=24", *flags
    )

    tokenizer = AutoTokenizer.from_pretrained(repository)
    chat = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    inputs = tokenizer(chat if flags else prompt, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(repository, dtype="float32")
    tokens = model.generate(**inputs, max_new_tokens=24, do_sample=False)
    expected = tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    assert "\n".join(lines) == expected


def test_beam_search_finds_the_translation_of_transformers():
    repository, prompt = "google-t5/t5-small", "translate English to German: The sea is calm today."
    tokenizer = AutoTokenizer.from_pretrained(repository)
    model = AutoModelForSeq2SeqLM.from_pretrained(repository)
    tokens = model.generate(**tokenizer(prompt, return_tensors="pt"), num_beams=4, max_length=40)
    expected = tokenizer.decode(tokens[0], skip_special_tokens=True)
    assert run("encoder_decoder.py", repository, prompt) == [expected]


def test_whisper_hears_a_synthetic_voice(tmp_path):
    spoken, sound = tmp_path / "spoken.wav", tmp_path / "sound.wav"
    subprocess.run(
        ["espeak-ng", "-s", "130", "-w", spoken, "Good morning, how are you?"], check=True
    )
    subprocess.run(["sox", spoken, "-r", "16000", sound], check=True)
    assert "how are you" in run("encoder_decoder.py", "openai/whisper-tiny", sound)[0].lower()
