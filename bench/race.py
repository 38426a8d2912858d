"""Races Ingot against other engines on the benchmark models, which models.py makes.

The engines take turns, with equal threads, and every result is checked. Each suite writes its
results to the output folder as JSON and as Markdown, and a race also as a chart.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import breadth
import catalog
import chart
import costs
import decoding
import engines
import heats
import ingot_library
import report

PAIR = ("ingot", "onnxruntime")


def peak_gflops(threads: int) -> float:
    return max(ingot_library.machine_limits(threads)["gflops"] for _ in range(3))


def race(
    models: Sequence[str], entrants: Sequence[str], options: argparse.Namespace
) -> report.Results:
    finished, failures = [], []
    for model in options.models or models:
        try:
            finished += heats.race(model, options.engines or entrants, options)
        except RuntimeError as error:
            failures.append(f"{model}: {error}")
    if not finished:
        return report.Results("", {}, failures=failures)
    with_peak = entrants[0] == "ingot" and all(catalog.MODELS[h.model].gflop for h in finished)
    peaks = {threads: peak_gflops(threads) for threads in options.threads if with_peak}
    results = report.of_heats(finished, peaks)
    results.svg, results.failures = chart.svg(finished), failures
    return results


def bf16(options: argparse.Namespace) -> report.Results:
    if not {"avx512_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
        return report.Results("This processor has no bf16 instructions.\n", {})
    return race(["bert"], ["ingot-bf16", "ingot"], options)


def pytorch(options: argparse.Namespace) -> report.Results:
    import torch_backend

    return torch_backend.suite(options)


def language(options: argparse.Namespace) -> report.Results:
    import language_models

    return language_models.suite(options)


def forests(options: argparse.Namespace) -> report.Results:
    import trees

    return trees.suite(options)


def on_gpu(entrants: Sequence[str], options: argparse.Namespace) -> report.Results:
    """Threads mean nothing there, so it races once. Those of IREE's driver may never go idle."""
    once = argparse.Namespace(**vars(options) | {"threads": [1], "waits": False})
    return race(["resnet18", "minilm"], entrants, once)


SUITES: dict[str, Callable[[argparse.Namespace], report.Results]] = {
    "f32": partial(race, catalog.SEVEN, [*PAIR, "openvino", "torch", "iree"]),
    "fast": partial(race, ["resnet18", "resnet50"], ["ingot-fast", *PAIR]),
    "wide": breadth.wide,
    "ops": breadth.ops,
    "dynamic": partial(race, ["minilm", "distilgpt2"], ["ingot", "ingot-static"]),
    "int8": partial(race, ["resnet50-int8", "minilm-int8"], PAIR),
    "bf16": bf16,
    "pytorch": pytorch,
    "decoding": decoding.suite,
    "language": language,
    "trees": forests,
    "costs": costs.suite,
}
# These run only when they are named.
GPU_SUITES: dict[str, Callable[[argparse.Namespace], report.Results]] = {
    gpu: partial(on_gpu, entrants) for gpu, entrants in engines.ON_GPU.items()
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES | GPU_SUITES, default=list(SUITES))
    models = [*catalog.MODELS, *decoding.TITLES]
    parser.add_argument("--models", nargs="+", choices=models, help="in place of one suite's")
    parser.add_argument("--engines", nargs="+", choices=engines.ENGINES, help="likewise")
    parser.add_argument("--only", default="", help="a pattern for the cases of `wide` and `ops`")
    parser.add_argument("--tuning", action="store_true", help="leave out their held-out third")
    parser.add_argument("--publish", action="store_true", help="update docs/performance.md")
    heats.add_options(parser)
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.publish and (options.models or options.only or options.tuning):
        parser.error("--publish takes whole suites")
    if options.models and options.suites == list(SUITES):
        options.suites = ["decoding" if options.models[0] in decoding.TITLES else "f32"]
    for suite in options.suites:
        known = decoding.TITLES if suite == "decoding" else catalog.MODELS
        if foreign := set(options.models or ()) - set(known):
            parser.error(f"the suite {suite} cannot run {', '.join(sorted(foreign))}")

    failed = False
    for suite in options.suites:
        try:
            results = (SUITES | GPU_SUITES)[suite](options)
        except RuntimeError as error:
            results = report.Results("", {}, failures=[str(error)])
        report.write(results, options.output / suite)
        if options.publish and results.data and not results.failures:
            report.publish(results, suite, options.rounds)
        print(f"## {suite}\n\n{results.markdown}", flush=True)
        for failure in results.failures:
            print(f"failed, and left out: {failure}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
