"""A 4-bit language model from one GGUF file, beside llama.cpp as built for this processor."""

import argparse
import itertools
import pydoc_data.topics
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import catalog
import ingot
import numpy as np
import report
import timing

GGUF, REPOSITORY = "smollm2-q4.gguf", "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS, NEW_TOKENS, CLIENTS = (512, 3072), 64, 8
# As llama.cpp computes: 8-bit activations, and a KV cache of 16 bits.
LIKE_THE_PEER: dict[str, Any] = {"precision": "fast", "kv_cache": "f16"}
GREEDY: dict[str, Any] = {"temperature": 0, "ignore_end": True}
# In the mean of the ten likeliest tokens' log-probabilities. Each engine rounds in its own way.
TOLERANCE = 0.5
WINDOW, WINDOWS = 512, 16

# Gives the seconds for the prompt and for the new tokens, and log-probabilities of the first one.
Run = Callable[[Sequence[int]], tuple[float, float, Any]]


def prose(lm: Any) -> list[int]:
    """Python's language reference, which comes with it."""
    return lm.encode("\n".join(pydoc_data.topics.topics.values())[:200_000])


def ours(lm: Any) -> Run:
    def run(prompt: Sequence[int]) -> tuple[float, float, Any]:
        start = time.perf_counter()
        tokens = lm.tokens(prompt, max_tokens=NEW_TOKENS + 1, **GREEDY)
        next(tokens)
        middle = time.perf_counter()
        list(tokens)
        end = time.perf_counter()
        return (
            middle - start,
            end - middle,
            dict(next(lm.tokens(prompt, max_tokens=1, logprobs=10)).top),
        )

    return run


def peer(gguf: Path, threads: int) -> Run:
    import llama_cpp

    settings = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": True}
    model = llama_cpp.Llama(str(gguf), n_ctx=4096, verbose=False, **settings)

    def logits() -> catalog.Array:
        return np.ctypeslib.as_array(
            llama_cpp.llama_get_logits_ith(model.ctx, -1), [model.n_vocab()]
        )

    def run(prompt: Sequence[int]) -> tuple[float, float, Any]:
        model.reset()
        start = time.perf_counter()
        model.eval(prompt)
        middle, first = time.perf_counter(), logits().copy()
        for _ in range(NEW_TOKENS):
            model.eval([int(logits().argmax())])
        return middle - start, time.perf_counter() - middle, first - np.logaddexp.reduce(first)

    return run


def race(runs: dict[str, Run], prompts: list[list[int]]) -> list[str]:
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for number, prompt in enumerate(prompts):
        scores = {}
        for name in list(runs)[:: -1 if number % 2 else 1]:
            timing.wait_until_idle()
            reading, writing, scores[name] = runs[name](prompt)
            rates[name].append((len(prompt) / reading, NEW_TOKENS / writing))
        for name in ("fast", "default"):
            error = np.mean([abs(x - scores["peer"][token]) for token, x in scores[name].items()])
            if error > TOLERANCE:
                raise RuntimeError(f"log-probabilities differ from llama.cpp's by {error:.2f}")
    cells = []
    for part in (0, 1):
        cells.append(f"{statistics.median(x[part] for x in rates['fast']):.0f}")
        for name in ("fast", "default"):
            pairs = zip(rates[name], rates["peer"], strict=True)
            cells.append(f"{statistics.median(a[part] / b[part] for a, b in pairs):.2f}")
    return cells


def gain_of_batching(lm: Any, text: list[int], rounds: int) -> float:
    def rate(clients: int) -> float:
        starts = (next(places) for _ in range(clients))
        streams = [lm.tokens(text[i : i + 16], max_tokens=2 * NEW_TOKENS, **GREEDY) for i in starts]
        start = time.perf_counter()
        return clients * len(list(zip(*streams, strict=True))) / (time.perf_counter() - start)

    places = itertools.count(0, 16)
    return statistics.median(rate(CLIENTS) / rate(1) for _ in range(rounds))


def perplexity(lm: Any, text: list[int]) -> float:
    logprobs = []
    for start in np.linspace(0, len(text) - WINDOW, WINDOWS, dtype=int):
        _, *rest = lm.tokens(text[start : start + WINDOW], max_tokens=0, echo=True, logprobs=0)
        logprobs += [token.logprob for token in rest]
    return float(np.exp(-np.mean(logprobs)))


def suite(options: argparse.Namespace) -> report.Results:
    gguf = catalog.existing(options.folder / GGUF)
    rows, gains = [], []
    for threads in options.threads:
        fast = ingot.LanguageModel(gguf, threads=threads, **LIKE_THE_PEER)
        default = ingot.LanguageModel(gguf, threads=threads)
        runs = {"fast": ours(fast), "default": ours(default), "peer": peer(gguf, threads)}
        text = prose(fast)
        race(runs, [text[-64:]])
        for length in PROMPTS:
            # Each starts elsewhere, so that no cache has it.
            prompts = [text[length + 100 * i :][:length] for i in range(options.rounds)]
            rows.append([str(length), str(threads), *race(runs, prompts)])
            print(" ".join(rows[-1]), file=sys.stderr)
        gains.append(
            [
                str(threads),
                *(f"{gain_of_batching(x, text, options.rounds):.1f}" for x in (fast, default)),
            ]
        )

    models = {
        "As published": ingot.LanguageModel(REPOSITORY),
        '`quantize="int8"`': ingot.LanguageModel(REPOSITORY, quantize="int8"),
        '`quantize="int4"`': ingot.LanguageModel(REPOSITORY, quantize="int4"),
        "Q4_0": default,
        "Q4_0, fast": fast,
    }
    quality = [
        [name, f"{len(lm._bundle.module.contents) / 1e6:.0f}", f"{perplexity(lm, text):.2f}"]
        for name, lm in models.items()
    ]
    against = ["Over llama.cpp", "With no options"]
    markdown = "\n".join(
        [
            report.table(
                [
                    "Prompt",
                    "Threads",
                    "Prefill, tokens/s",
                    *against,
                    "Decoding, tokens/s",
                    *against,
                ],
                rows,
            ),
            report.table(["Threads", f"{CLIENTS} texts over one", against[1]], gains),
            report.table(["Weights", "MB", "Perplexity"], quality),
        ]
    )
    return report.Results(markdown, {"races": rows, "batching": gains, "quality": quality})
