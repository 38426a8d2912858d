"""Tokens for each second while a language model generates, with its cache growing from nothing."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catalog
import engines
import ingot_library
import numpy as np
import report
import timing

TOKENS = 64
FLAGS = ["--state=past_key_values.*=present.*", "--specialize=length=1", "--dim=batch=1"]
TITLES = {"gpt2-decoder": "GPT-2", "smollm2": "SmolLM2-135M", "smollm2-q4": "SmolLM2-135M, 4 bits"}
# The engines may round the activations of a 4-bit model to 8 bits, each in its own way.
FOUR_BIT_TOLERANCE = 0.1

# Gives the seconds that the tokens took, and the last one's logits.
Decode = Callable[[], tuple[float, catalog.Array]]


def steps() -> list[catalog.Inputs]:
    """The same tokens for every engine, so that their logits can be compared."""
    whole = catalog.prompt(TOKENS)
    return [
        {name: x[:, (0 if "mask" in name else i) : i + 1].copy() for name, x in whole.items()}
        for i in range(TOKENS)
    ]


def ingot(module: Path, threads: int) -> Decode:
    instance, inputs = ingot_library.Instance(module, threads), steps()

    def decode() -> tuple[float, catalog.Array]:
        instance.reset()
        start = time.perf_counter()
        for step in inputs:
            (logits,) = instance(step)
        return time.perf_counter() - start, logits

    return decode


def onnx_runtime(source: Path, threads: int) -> Decode:
    session, inputs = engines.onnx_runtime_session(source, threads), steps()
    empty = {
        port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()[3:]
    }

    def decode() -> tuple[float, catalog.Array]:
        start, past = time.perf_counter(), empty
        for step in inputs:
            logits, *present = session.run(None, step | past)
            past = dict(zip(empty, present, strict=True))
        return time.perf_counter() - start, logits

    return decode


def bytes_for_each_token(source: Path) -> int:
    """Of the weights that are read whole, which an embedding is not."""
    import onnx

    graph = onnx.load(source).graph
    used = {name for node in graph.node if "Gather" not in node.op_type for name in node.input}
    return sum(len(tensor.raw_data) for tensor in graph.initializer if tensor.name in used)


def heat(runs: dict[str, Decode], threads: int, rounds: int, tolerance: float) -> dict[str, Any]:
    names = list(runs)
    rates: dict[str, list[float]] = {name: [] for name in names}
    logits: dict[str, Any] = {}
    limits = []
    # Ingot's first call checks the weights, which is a cost of loading.
    runs["ingot"]()
    for _ in range(rounds):
        for name in names:
            timing.wait_until_idle()
            seconds, logits[name] = runs[name]()
            rates[name].append(TOKENS / seconds)
            if name == "ingot":
                limits.append(ingot_library.machine_limits(threads))
        names.append(names.pop(0))
    error = catalog.relative_error(logits["ingot"], logits["onnxruntime"])
    if error > tolerance:
        raise RuntimeError(f"the logits are off by {error:.3g} of the largest value")
    return {"tokens_per_second": rates, "error": error, "limits": limits}


def race(model: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    source = catalog.existing(options.folder / f"{model}.onnx")
    weights, heats = bytes_for_each_token(source), []
    tolerance = FOUR_BIT_TOLERANCE if model.endswith("q4") else catalog.TOLERANCE
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch) / "model.ingot"
        ingot_library.compile_model(source, module, FLAGS)
        for threads in options.threads:
            runs = {"ingot": ingot(module, threads), "onnxruntime": onnx_runtime(source, threads)}
            heats.append({"model": model, "threads": threads, "bytes_for_each_token": weights})
            heats[-1] |= heat(runs, threads, options.rounds, tolerance)
            print(" ".join(row_of(heats[-1])), file=sys.stderr)
    return heats


def row_of(heat: dict[str, Any]) -> list[str]:
    rates = heat["tokens_per_second"]
    ours, gigabytes = statistics.median(rates["ingot"]), heat["bytes_for_each_token"] / 1e9
    row = [TITLES[heat["model"]], str(heat["threads"]), f"{ours:.0f}", f"{ours * gigabytes:.1f}"]
    for kind in ("sustained_gbps", "gbps"):
        rounds = zip(rates["ingot"], heat["limits"], strict=True)
        row.append(f"{statistics.median(a * gigabytes / b[kind] for a, b in rounds):.0%}")
    ratios = [a / b for a, b in zip(rates["ingot"], rates["onnxruntime"], strict=True)]
    return [*row, f"{statistics.median(ratios):.2f}"]


def suite(options: argparse.Namespace) -> report.Results:
    heats, failures = [], []
    for model in options.models or TITLES:
        try:
            heats += race(model, options)
        except RuntimeError as error:
            failures.append(f"{model}: {error}")
    titles = ["Model", "Threads", "Tokens/s", "GB/s of weights", "Share of sustained bandwidth"]
    titles += ["Share of the best burst", "Over ONNX Runtime"]
    markdown = report.table(titles, [row_of(heat) for heat in heats])
    return report.Results(markdown, {"tokens": TOKENS, "heats": heats}, failures=failures)
