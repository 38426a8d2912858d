"""Beam search with T5 or Whisper. The KV cache is state, which the search reorders.

pip install torch transformers
python examples/encoder_decoder.py google-t5/t5-small "translate English to German: It is calm."
python examples/encoder_decoder.py openai/whisper-tiny speech.wav  # English, 16 kHz, 16-bit mono
"""

import argparse
import wave
from typing import Any

import ingot
import numpy as np
import torch
import transformers
from torch import Tensor
from torch.export import Dim, export

Pairs = list[tuple[Tensor, Tensor]]


def pairs_of(cache: Any) -> Pairs:
    return [(layer.keys, layer.values) for layer in cache.layers]


def cache_of(pairs: Pairs) -> Any:
    cache = transformers.DynamicCache()
    for index, (keys, values) in enumerate(pairs):
        cache.update(keys[:, :, :0], values[:, :, :0], index)
        cache.layers[index].keys, cache.layers[index].values = keys, values
    return cache


class Encode(torch.nn.Module):
    """Gives the keys and values of the decoder's cross-attention."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, source: Tensor) -> Pairs:
        result = self.network(source, decoder_input_ids=torch.zeros(1, 1, dtype=torch.int64))
        return pairs_of(result.past_key_values.cross_attention_cache)


class Step(Encode):
    def forward(self, token: Tensor, cross: Pairs, past: Pairs) -> Any:  # type: ignore[override]
        beams, (_, heads, length, depth) = token.size(0), cross[0][0].shape
        shared = [(k.expand(beams, -1, -1, -1), v.expand(beams, -1, -1, -1)) for k, v in cross]
        cache = transformers.EncoderDecoderCache(cache_of(past), cache_of(shared))
        cache.is_updated = dict.fromkeys(range(len(cross)), True)
        # Only its shape is used, since the cache has what is made of it.
        encoded = (torch.zeros(beams, length, heads * depth),)
        result = self.network(
            encoder_outputs=encoded, decoder_input_ids=token, past_key_values=cache
        )
        scores = result.logits[:, 0].log_softmax(-1)
        return {"scores": scores, "present": pairs_of(cache.self_attention_cache)}


def compile_parts(network: Any, source: Tensor, beams: int) -> tuple[ingot.Model, ingot.Model]:
    encode = Encode(network)
    cross = encode(source)
    past = [tuple(x.new_zeros(beams, x.size(1), 3, x.size(3)) for x in pair) for pair in cross]
    inputs = torch.zeros(beams, 1, dtype=torch.int64), cross, past
    length = {2: Dim("past", min=0, max=400)}
    sizes = None, [(None, None)] * len(cross), [(length, length)] * len(cross)
    step = export(Step(network), inputs, dynamic_shapes=sizes)
    return ingot.compile(export(encode, (source,))), ingot.compile(
        step, state={"past.*": "present.*"}
    )


def search(step: ingot.Model, cross: Any, start: list[int], end: int, beams: int) -> list[int]:
    def feed(tokens: Any) -> Any:
        return step(np.broadcast_to(tokens, beams).reshape(beams, 1), *cross)

    texts, totals = [start] * beams, np.array([0] + [-np.inf] * (beams - 1))
    for token in start:
        scores = feed(token)
    while len(texts[0]) < 200:
        for row, text in zip(scores, texts, strict=True):
            if text[-1] == end:
                row[:], row[end] = -np.inf, 0
        candidates = (totals[:, None] + scores).ravel()
        best = np.argsort(-candidates, kind="stable")[:beams]
        parents, tokens = np.divmod(best, scores.shape[1])
        texts = [
            [*texts[parent], int(token)] for parent, token in zip(parents, tokens, strict=True)
        ]
        totals = candidates[best]
        if tokens[0] == end:
            break
        step.restore({name: cache[parents] for name, cache in step.state().items()})
        scores = feed(tokens)
    return texts[0]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("name", help="on Hugging Face")
    parser.add_argument("source", help="a text, or for Whisper a WAV file")
    parser.add_argument("--beams", type=int, default=4)
    options = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(options.name)
    config = transformers.AutoConfig.from_pretrained(options.name)
    start = [config.decoder_start_token_id]
    if config.model_type == "whisper":
        kind = transformers.AutoModelForSpeechSeq2Seq
        with wave.open(options.source) as file:
            if file.getparams()[:3] != (1, 2, 16_000):
                parser.error("the file must have one channel of 16 bits at 16 kHz")
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        extractor = transformers.AutoFeatureExtractor.from_pretrained(options.name)
        source = extractor(sound, sampling_rate=16_000, return_tensors="pt").input_features
        start += tokenizer.convert_tokens_to_ids(["<|en|>", "<|transcribe|>", "<|notimestamps|>"])
    else:
        kind = transformers.AutoModelForSeq2SeqLM
        source = tokenizer(options.source, return_tensors="pt").input_ids

    network = kind.from_pretrained(options.name, dtype=torch.float32, attn_implementation="eager")
    encode, step = compile_parts(network.eval(), source, options.beams)
    tokens = search(step, encode(source), start, config.eos_token_id, options.beams)
    print(tokenizer.decode(tokens, skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
