"""Races `torch.compile(backend="ingot")` against Inductor, both with their default options.

It needs the `ingot` package. A training step is the two passes, with no optimizer.
"""

import argparse
import copy
import statistics
from collections.abc import Callable

import catalog
import networks
import report
import timing
import torch

BACKENDS = ("ingot", "inductor")
MODELS: dict[str, Callable[[], networks.Network]] = {
    "resnet18": networks.resnet18,
    "minilm": networks.minilm,
}
TRAINING_BATCH = 8


def step_of(network: networks.Network, backend: str, trains: bool) -> Callable[[], torch.Tensor]:
    """Gives the result, or the gradient of the last weight matrix."""
    module = copy.deepcopy(network.module).train(trains)
    for layer in module.modules():
        # The two draw different random numbers, and their results could not be compared.
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
    compiled = torch.compile(module, backend=backend, dynamic=False)
    inputs = [torch.cat([x] * (TRAINING_BATCH if trains else 1)) for x in network.inputs.values()]
    weight = [each for each in module.parameters() if each.dim() > 1][-2]

    def train() -> torch.Tensor:
        module.zero_grad()
        compiled(*inputs).sin().mean().backward()
        assert weight.grad is not None
        return weight.grad

    return train if trains else torch.no_grad()(lambda: compiled(*inputs))


def suite(options: argparse.Namespace) -> report.Results:
    rows, data, failures = [], [], []
    for name in options.models or MODELS:
        network = MODELS[name]()
        for trains in (False, True):
            for threads in options.threads:
                torch.set_num_threads(threads)
                torch.compiler.reset()
                runs = {backend: step_of(network, backend, trains) for backend in BACKENDS}
                error = catalog.relative_error(*(run().numpy() for run in runs.values()))
                if error > catalog.TOLERANCE:
                    failures.append(f"{name} is off by {error:.3g} of the largest value")
                    continue
                ours, theirs = timing.interleave(runs, options.rounds, options.seconds).values()
                lead = statistics.median(b / a for a, b in zip(ours, theirs, strict=False))
                work = f"Training, batch {TRAINING_BATCH}" if trains else "Inference"
                figures = [str(threads), f"{statistics.median(ours):.1f}", f"{lead:.2f}"]
                rows.append([catalog.MODELS[name].title, work, *figures])
                data.append({"model": name, "work": work, "threads": threads, "ms": [ours, theirs]})
    titles = ["Model", "Work", "Threads", "Ingot, ms", "Over torch.compile's Inductor"]
    return report.Results(report.table(titles, rows), {"heats": data}, failures=failures)
