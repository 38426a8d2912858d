"""Compares torch.compile(backend="ingot") with eager mode on random programs."""

import argparse
import collections
import logging
import os
import sys
import time
import warnings

import ingot
import torch
from judge import find_difference, find_repetition
from program import Program


def find_fault(program, backend, replays=False):
    """Eager mode gets the random numbers that the compiled program drew, and must agree."""
    torch.compiler.reset()
    dynamic = program.sizing == "dynamic"
    compiled = torch.compile(program.function(replays), backend=backend, dynamic=dynamic)
    eager = program.function(replays=True)
    for call in program.calls:
        given = program.run(program.function(), call) if replays else {}
        given = [given[name] for name in program.draws * replays]
        state = torch.manual_seed(program.seed).get_state()
        actual = program.run(compiled, call, given)
        draws = [actual[name].clone() for name in program.draws]

        def run_with_noise(noise, call=call, draws=draws):
            return program.run(eager, call, draws, noise)

        fault = find_difference(actual, program.run(eager, call, draws), run_with_noise)
        if not fault and not replays:
            fault = find_fault_of_seeding(program, compiled, call, actual, state)
        if fault:
            return f"{call}: {fault}"
    return None


def find_fault_of_seeding(program, compiled, call, first, state):
    if not program.draws:
        is_untouched = torch.equal(torch.get_rng_state(), state)
        return None if is_untouched else "it advances PyTorch's generator, but draws nothing"
    second = program.run(compiled, call)
    torch.set_rng_state(state)
    again = program.run(compiled, call)
    if not all(torch.equal(first[name], again[name]) for name in program.draws):
        return "the same seed gives other numbers"
    draws = {name: first[name] for name in program.draws}
    return find_repetition(draws | {f"the next call's {name}": second[name] for name in draws})


def ingots_error(error):
    while error and not isinstance(error, ingot.Error):
        error = error.__cause__ or error.__context__
    return error


def examine(program):
    """The verdict, and the reason for it."""
    try:
        fault = find_fault(program, "ingot")
    except torch._dynamo.exc.TorchRuntimeError as error:
        return "unjudged", f"Dynamo fails before any back end is called: {error}"
    except Exception as error:
        own = ingots_error(error)
        if own and "not supported" in str(own):
            return "refused", str(own)
        fault = f"{type(error).__name__}: {own or error}"
    if not fault:
        return "clean", ""
    # The back end `aot_eager` runs the graph that Ingot is given with PyTorch's own kernels.
    try:
        theirs = find_fault(program, "aot_eager", replays=True)
    except Exception as error:
        theirs = f"{type(error).__name__}: {error}"
    return (
        ("unjudged", f"PyTorch's tracing fails by itself: {theirs}") if theirs else ("wrong", fault)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--verbose", action="store_true", help="also show what was not judged")
    options = parser.parse_args()

    os.environ["INGOT_CACHE_MB"] = "0"
    warnings.simplefilter("ignore")
    logging.disable()
    torch.set_num_threads(1)
    torch._dynamo.config.capture_dynamic_output_shape_ops = True

    start, verdicts = time.monotonic(), collections.Counter()
    for seed in range(options.seed, options.seed + options.count):
        torch.manual_seed(seed)
        program = Program(seed)
        verdict, reason = examine(program)
        verdicts[verdict] += 1
        if verdict == "wrong" or (options.verbose and reason):
            print(f"{verdict}: make fuzz-torch SEED={seed} COUNT=1", program, sep="\n")
            print(reason[:600], end="\n\n", flush=True)
    counts = (f"{verdicts[each]} {each}" for each in ("clean", "wrong", "refused", "unjudged"))
    print(f"{', '.join(counts)}, from seed {options.seed}, in {time.monotonic() - start:.0f} s")
    return 1 if verdicts["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
