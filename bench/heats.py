"""One model on several engines in turns, with their results checked."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import catalog
import engines
import timing

BF16_TOLERANCE = 5e-2
# How many times ONNX Runtime's loss of accuracy a quantized model may have.
QUANTIZED_SLACK = 2


@dataclass
class Heat:
    """One model at one number of threads. Each field that is a dict goes by engine."""

    model: str
    threads: int
    # The median call of each round. The first engine has the most rounds.
    milliseconds: dict[str, list[float]]
    # The largest difference from ONNX Runtime's f32 result, as a share of its largest value.
    errors: dict[str, float]
    notes: dict[str, dict[str, float | str]]

    def median(self, engine: str) -> float:
        return statistics.median(self.milliseconds[engine])

    def speedups(self, peer: str) -> list[float]:
        """Of the first engine. Round by round, so that a slow spell affects both sides alike."""
        rounds = zip(next(iter(self.milliseconds.values())), self.milliseconds[peer], strict=False)
        return [theirs / ours for ours, theirs in rounds]

    def speedup(self, peer: str) -> float:
        return statistics.median(self.speedups(peer))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="for each turn of an engine")
    parser.add_argument("--folder", type=Path, default=catalog.FOLDER, help="where the models are")
    parser.add_argument("--output", type=Path, default=catalog.ROOT / "build" / "bench")
    # Whether a turn waits for the last engine's threads to go idle.
    parser.set_defaults(waits=True)


class Checked:
    """A run that remembers the worse of the errors of its first result and its latest."""

    def __init__(self, run: engines.Run, expected: catalog.Array) -> None:
        self.run, self.expected = run, expected
        self.latest = run()
        self.first_error = catalog.relative_error(self.latest, expected)

    def __call__(self) -> None:
        # Every engine may then write over its last result, as OpenVINO does in any case.
        del self.latest
        self.latest = self.run()

    def error(self) -> float:
        # A warm call may take another path than the first.
        return max(self.first_error, catalog.relative_error(self.latest, self.expected))


def is_peer(engine: str) -> bool:
    return engine in engines.ENGINES and not engine.startswith("ingot")


def run_heat(
    model: str,
    threads: int,
    runs: Mapping[str, engines.Run],
    expected: catalog.Array,
    options: argparse.Namespace,
    tolerance: float = catalog.TOLERANCE,
) -> Heat:
    checked = {name: Checked(run, expected) for name, run in runs.items()}
    times = timing.interleave(checked, options.rounds, options.seconds, options.waits)
    heat = Heat(model, threads, times, {name: run.error() for name, run in checked.items()}, {})
    for name, error in heat.errors.items():
        if error > (BF16_TOLERANCE if name == "ingot-bf16" else tolerance):
            message = f"{name} is off by {error:.3g} of the largest value"
            if not is_peer(name) or name == next(iter(runs)):
                raise RuntimeError(message)
            print(f"{model}: {message}, and is left out", file=sys.stderr)
            del times[name]
    progress = ", ".join(f"{name} {heat.median(name):.3g} ms" for name in times)
    print(f"{model}, threads={threads}: {progress}", file=sys.stderr)
    return heat


def race(name: str, entrants: Sequence[str], options: argparse.Namespace) -> list[Heat]:
    model = catalog.MODELS[name]
    with tempfile.TemporaryDirectory() as scratch:

        def entry_of(file: str) -> engines.Entry:
            path = catalog.existing(options.folder / f"{file}.onnx")
            return engines.Entry(path, model.inputs(), Path(scratch), name=name)

        entry, tolerance = entry_of(model.file), catalog.TOLERANCE
        expected = engines.onnx_runtime(entry_of(model.original or model.file), 1)()
        if not expected.any():
            raise RuntimeError("its result is all zeros, which checks nothing; export it again")
        if model.original:
            loss = catalog.relative_error(engines.onnx_runtime(entry, 1)(), expected)
            tolerance += QUANTIZED_SLACK * loss
        return race_entry(entry, entrants, expected, options, tolerance)


def race_entry(
    entry: engines.Entry,
    entrants: Sequence[str],
    expected: catalog.Array,
    options: argparse.Namespace,
    tolerance: float,
) -> list[Heat]:
    """A peer that cannot run the model is left out, with a note."""
    heats = []
    for threads in options.threads:
        runs = {}
        for engine in entrants:
            try:
                runs[engine] = engines.ENGINES[engine](entry, threads)
            except RuntimeError as error:
                if not is_peer(engine) or not runs:
                    raise
                print(f"{entry.name}: {error}", file=sys.stderr)
                entry.notes[engine] = {"error": str(error)}
        heats.append(run_heat(entry.name, threads, runs, expected, options, tolerance))
        heats[-1].notes = dict(entry.notes)
    return heats
